//! `mapier tail`.

use axum::http::StatusCode;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::endpoint::Endpoint;
use crate::run::{Running, User};

async fn tail(options: &[&str]) -> (Endpoint, User, Running) {
    let endpoint = Endpoint::start().await;
    let url = endpoint.server.url();
    let user = User::of(&url);
    user.file(
        "headers",
        "X-One: 1\r\n\r\nAuthorization: Bearer secret\r\n",
    );
    user.file("body", r#"{"stream":true}"#);
    let running = user.start(&[&["tail", &url], options].concat());
    (endpoint, user, running)
}

#[tokio::test]
async fn it_prints_each_event_at_once_resumes_and_ends_at_a_204() {
    let (mut endpoint, _user, mut tail) = tail(&[]).await;
    let stream = endpoint.next().await.stream();
    stream.send_raw("retry: 1\ndata: a\n\nid: 7\nevent: x\ndata: \"b\"\ndata: \x1b\n\ndata: c\n\n");
    for expected in [
        json!({ "event": "message", "data": "a", "id": "" }),
        json!({ "event": "x", "data": "\"b\"\n\u{1b}", "id": "7" }),
        json!({ "event": "message", "data": "c", "id": "7" }),
    ] {
        assert_eq!(tail.line().await, expected);
    }
    stream.send_raw("id: 8\ndata: half");
    stream.cut();

    let again = endpoint.next().await;
    assert_eq!(again.headers()["last-event-id"], "7");
    again.answer(StatusCode::NO_CONTENT);
    assert!(tail.finish().await.says("reconnecting").exits(0).is_empty());
}

#[tokio::test]
async fn a_post_goes_once_with_the_headers_and_body_of_its_files() {
    let options = ["-H", "@headers", "-H", "X-Two: a:b", "-d", "@body"];
    let (mut endpoint, _user, tail) = tail(&options).await;
    let call = endpoint.next().await;
    assert_eq!(
        (call.head.method.as_str(), &*call.body),
        ("POST", r#"{"stream":true}"#)
    );
    let names = ["x-one", "x-two", "authorization", "content-type"];
    assert_eq!(
        names.map(|name| &call.headers()[name]),
        ["1", "a:b", "Bearer secret", "application/json"]
    );
    let stream = call.stream();
    stream.send_raw("data: [DONE]\n\n");
    stream.end();
    assert_eq!(tail.finish().await.exits(0).len(), 1);
}

#[tokio::test]
async fn a_cut_answer_never_passes_for_a_whole_one() {
    for (is_orderly, status, words) in [(true, 0, "middle of an event"), (false, 1, "broke off")] {
        let (mut endpoint, _user, mut tail) = tail(&["--once"]).await;
        let stream = endpoint.next().await.stream();
        stream.send_raw("data: a\n\ndata: b");
        assert_eq!(tail.line().await["data"], "a");
        if is_orderly {
            stream.end();
        } else {
            stream.cut();
        }
        assert!(tail.finish().await.says(words).exits(status).is_empty());
    }
}

#[tokio::test]
async fn silence_ends_a_connection_at_the_idle_timeout() {
    let (mut endpoint, _user, tail) = tail(&["--once", "--idle-timeout", "200ms"]).await;
    let _silent = endpoint.next().await.stream();
    tail.finish().await.says("silent").exits(1);
}

#[tokio::test]
async fn a_stalled_handshake_is_given_up_at_the_connect_timeout() {
    // The system accepts connections for it, and nothing answers them.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let user = User::of(&url);
    for timeout in ["0.2", "200ms"] {
        let mut tail = user.start(&["tail", &url, "--connect-timeout", timeout]);
        let note = tail.note("the connect timeout").await;
        assert!(
            note.contains("200") && note.contains("reconnecting"),
            "{note}"
        );
    }
    let zero = user.run(&["tail", &url, "--connect-timeout", "0"]).await;
    zero.says("more than zero").exits(2);
}

#[cfg(unix)]
#[tokio::test]
async fn a_unix_socket_is_waited_for_and_replaces_the_host_and_any_proxy() {
    let mut endpoint = Endpoint::start().await;
    let (_port, proxy) = crate::run::closed_port();
    let user = User::of(&proxy);
    let url = "http://daemon.invalid/events";
    let mut command = user.command(&["tail", url, "--unix-socket", "api.sock"]);
    command.args(["-H", "Authorization: Bearer secret"]);
    let mut tail = Running::start(command.env("HTTP_PROXY", &proxy));
    tail.note("api.sock: No such file").await;

    let listener = tokio::net::UnixListener::bind(user.home().join("api.sock")).unwrap();
    let address = endpoint.server.address();
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await.unwrap();
        let mut server = tokio::net::TcpStream::connect(address).await.unwrap();
        _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    });
    let call = endpoint.next().await;
    assert_eq!(call.head.uri, "/events");
    assert_eq!(call.headers()["host"], "daemon.invalid");
    assert_eq!(call.headers()["authorization"], "Bearer secret");
    let stream = call.stream();
    stream.send_raw("data: a\n\n");
    assert_eq!(tail.line().await["data"], "a");
}

#[tokio::test]
async fn a_refusal_is_shown_without_control_characters_or_secrets() {
    let (mut endpoint, _user, tail) = tail(&["-H", "@headers"]).await;
    let refusal = (StatusCode::FORBIDDEN, "\x1b]0;title\x07 bad token secret");
    endpoint.next().await.answer(refusal);
    let finished = tail.finish().await;
    finished.says("403").says("bad token").exits(1);
    assert!(!finished.stderr.contains("token secret") && !finished.stderr.contains('\x1b'));
}

#[tokio::test]
async fn a_closed_pipe_or_a_signal_ends_it_quietly() {
    for signal in [None, Some("INT"), Some("TERM")] {
        let (mut endpoint, _user, mut tail) = tail(&[]).await;
        let stream = endpoint.next().await.stream();
        stream.send_raw("data: a\n\n");
        tail.line().await;
        match signal {
            Some(signal) => tail.signal(signal),
            None => tail.close_stdout(),
        }
        stream.send_raw("data: b\n\n");
        let finished = tail.finish().await;
        assert_eq!((finished.status, finished.stderr.as_str()), (Some(0), ""));
    }
}

#[tokio::test]
async fn a_recording_is_read_from_a_file_or_as_it_comes_through_a_pipe() {
    let (_port, url) = crate::run::closed_port();
    let user = User::of(url);
    user.file("long.sse", "data: é\r\n\r\n".repeat(100_000) + "data: half");
    let finished = user.run(&["tail", "long.sse"]).await;
    let lines = finished.says("middle of an event").exits(0);
    assert!(lines.len() == 100_000 && lines.iter().all(|line| line["data"] == "é"));

    let mut command = user.command(&["tail", "-"]);
    let mut tail = Running::start(command.stdin(std::process::Stdio::piped()));
    let mut pipe = tail.child.stdin.take().unwrap();
    pipe.write_all(b"data: a\n\n").await.unwrap();
    assert_eq!(tail.line().await["data"], "a");
    tail.signal("INT");
    tail.finish().await.exits(0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_an_error_and_no_quiet_end() {
    let (_port, url) = crate::run::closed_port();
    let user = User::of(url);
    user.file("short.sse", "data: a\n\n");
    let full = std::fs::File::options().write(true).open("/dev/full");
    let mut command = user.command(&["tail", "short.sse"]);
    let finished = Running::start(command.stdout(full.unwrap())).finish().await;
    finished.says("cannot write to standard output").exits(1);
}
