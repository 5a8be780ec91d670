//! `mapier tail`.

mod client_certificate;

use axum::http::{HeaderValue, StatusCode};
use axum::response::AppendHeaders;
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
async fn include_prints_the_head_of_every_response_without_its_secrets() {
    let options = ["-i", "-H", "X-Auth: hunter2-sent"];
    let (mut endpoint, _user, tail) = tail(&options).await;
    let headers = AppendHeaders([
        ("content-type", "text/event-stream"),
        ("set-cookie", "node=hunter2; Path=/"),
        ("set-cookie", "hunter2"),
        ("x-refresh-token", "hunter2"),
        ("x-echo", "you sent hunter2-sent"),
        ("x-ratelimit-remaining-tokens", "9"),
    ]);
    let body = axum::body::Body::from("retry: 1\ndata: a\n\n");
    endpoint.next().await.answer((headers, body));
    let busy = (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "0")]);
    endpoint.next().await.answer(busy);
    endpoint.next().await.answer(StatusCode::FORBIDDEN);

    let finished = tail.finish().await;
    let [first, event, busy, last] = &finished.exits(1)[..] else {
        panic!("{finished:?}");
    };
    assert_eq!(
        [first, busy, last].map(|line| &line["status"]),
        [200, 503, 403]
    );
    assert_eq!(event["data"], "a");
    assert_eq!(busy["headers"]["retry-after"], "0");
    let headers = &first["headers"];
    assert_eq!(headers["set-cookie"], "node=[secret]; Path=/, [secret]");
    assert_eq!(headers["x-echo"], "you sent [secret]");
    assert_eq!(headers["x-ratelimit-remaining-tokens"], "9");
    assert!(!format!("{finished:?}").contains("hunter2"), "{finished:?}");
}

#[tokio::test]
async fn a_header_that_is_not_utf_8_is_printed_with_replacements() {
    let (mut endpoint, _user, tail) = tail(&["-i"]).await;
    let odd = HeaderValue::from_bytes(b"a\t\x9b\"").unwrap();
    endpoint.next().await.answer(([("x-odd", odd)], "<html>"));
    let lines = tail.finish().await.says("not an event stream").exits(1);
    assert_eq!(lines[0]["headers"]["x-odd"], "a\t\u{fffd}\"");
}

#[tokio::test]
async fn a_json_answer_to_a_post_is_an_event_unless_the_user_accepts_only_a_stream() {
    let answer = || ([("content-type", "application/json")], r#"{"result":7}"#);
    let (mut endpoint, _user, accepting) = tail(&["-d", "{}"]).await;
    endpoint.next().await.answer(answer());
    assert_eq!(
        accepting.finish().await.exits(0),
        [json!({ "event": "message", "data": r#"{"result":7}"#, "id": "" })]
    );

    let (mut endpoint, _user, strict) =
        tail(&["-d", "{}", "-H", "Accept: text/event-stream"]).await;
    endpoint.next().await.answer(answer());
    let finished = strict.finish().await;
    finished.says(r#"{"result":7}"#).exits(1);
}

#[tokio::test]
async fn an_empty_answer_to_a_post_is_a_clean_end_that_is_reported() {
    for status in [StatusCode::ACCEPTED, StatusCode::NO_CONTENT] {
        let (mut endpoint, _user, tail) = tail(&["-d", "{}"]).await;
        endpoint.next().await.answer(status);
        let lines = tail.finish().await.says(&status.to_string()).exits(0);
        assert!(lines.is_empty());
    }
}

#[tokio::test]
async fn an_error_in_place_of_events_is_shown_and_fails() {
    let (mut endpoint, _user, tail) = tail(&["-i", "-d", "{}"]).await;
    let stream = endpoint.next().await.stream();
    stream.send_raw(r#"{"error":"overloaded"}"#);
    stream.end();
    let finished = tail.finish().await;
    assert_eq!(finished.says(r#"{"error":"overloaded"}"#).exits(1).len(), 1);
}

#[tokio::test]
async fn comments_are_printed_only_on_request() {
    let body = ":Hello\n\ndata: a\n\n";
    let (mut endpoint, user, tail) = tail(&["--once", "--comments"]).await;
    let stream = endpoint.next().await.stream();
    stream.send_raw(body);
    stream.end();
    let lines = tail.finish().await.exits(0);
    assert_eq!(
        (&lines[0], lines.len()),
        (&json!({ "comment": "Hello" }), 2)
    );

    user.file("saved.sse", body);
    assert_eq!(
        user.run(&["tail", "saved.sse", "--comments"])
            .await
            .exits(0),
        lines
    );
    assert_eq!(user.run(&["tail", "saved.sse"]).await.exits(0), lines[1..]);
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
