//! `mapier watch`, against the sandbox's dual-mode route.

use std::time::{Duration, Instant};

use axum::Router;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use mapier_sandbox::dual::{Delivery, DualSandbox, Faults};
use mapier_sandbox::{Frame, Listen, Server, SseStream};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::run::{LIMIT, Running, User};

const TICK: Duration = Duration::from_millis(20);

async fn sandbox(faults: impl FnOnce(&mut Faults)) -> (DualSandbox, User) {
    let sandbox = DualSandbox::start(Listen::default()).await.unwrap();
    sandbox.set_faults(faults);
    let user = User::of(sandbox.server().url());
    (sandbox, user)
}

fn start(sandbox: &DualSandbox, user: &User, options: &[&str]) -> Running {
    user.start(&[&["watch", &sandbox.url(), "--version", "/version"], options].concat())
}

/// Running, with the first snapshot read.
async fn watching(sandbox: &DualSandbox, user: &User, options: &[&str]) -> Running {
    let mut watch = start(sandbox, user, options);
    let first = json!({ "event": "snapshot", "data": { "version": 0 }, "via": "poll" });
    assert_eq!(watch.line().await, first);
    watch
}

fn summary(line: &Value) -> (u64, &str) {
    let version = line["data"]["version"].as_u64().unwrap();
    (version, line["via"].as_str().unwrap())
}

async fn until(condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            sleep(TICK).await;
        }
    };
    timeout(LIMIT, met).await.unwrap();
}

#[tokio::test]
async fn a_pushed_change_is_a_line_and_an_interrupt_ends_it_cleanly() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let mut watch = watching(&sandbox, &user, &[]).await;
    sandbox.change("status", "running", Delivery::Prompt);
    let data = json!({ "status": "running", "version": 1 });
    assert_eq!(
        watch.line().await,
        json!({ "event": "update", "data": data, "via": "stream" })
    );
    watch.signal("INT");
    assert!(watch.finish().await.exits(0).is_empty());
}

#[tokio::test]
async fn a_dropped_change_is_shown_even_while_heartbeats_and_duplicates_flow() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let mut watch = watching(&sandbox, &user, &["--deadman", "500ms"]).await;
    sandbox.change("n", 1, Delivery::Prompt);
    assert_eq!(summary(&watch.line().await).0, 1);
    let polls = sandbox.polls();
    sandbox.change("n", 2, Delivery::Lost);
    let noise = async {
        loop {
            sandbox.repeat_last_event();
            sandbox.streams()[0].comment("ping");
            sleep(TICK).await;
        }
    };
    tokio::select! {
        line = watch.line() => assert_eq!(summary(&line), (2, "poll")),
        () = noise => {}
    }
    assert!(sandbox.polls() > polls);
}

#[tokio::test]
async fn an_older_version_never_follows_a_newer_one() {
    use Delivery::{Late, Lost, Prompt, Repeated};

    for omit_ids in [false, true] {
        let slow_polls =
            |faults: &mut Faults| (faults.poll_delay_ms, faults.omit_ids) = (60, omit_ids);
        let (sandbox, user) = sandbox(slow_polls).await;
        let mut watch = watching(&sandbox, &user, &["--deadman", "30ms"]).await;
        let mut last = 0;
        for delivery in [Late, Prompt, Lost, Late, Repeated, Lost].repeat(8) {
            last = sandbox.change("n", last, delivery);
            sleep(TICK).await;
        }
        let mut shown = 0;
        while shown < last {
            let line = watch.line().await;
            assert!(summary(&line).0 > shown, "{line} after {shown}");
            shown = summary(&line).0;
        }
    }
}

#[tokio::test]
async fn polls_follow_while_the_stream_answers_503_and_then_hand_back() {
    let (sandbox, user) = sandbox(|faults| faults.stream_status = Some(503)).await;
    let mut watch = watching(&sandbox, &user, &["--deadman", "500ms"]).await;
    watch.note("HTTP 503").await;
    for version in 1..=2 {
        sandbox.change("n", version, Delivery::Prompt);
        assert_eq!(summary(&watch.line().await), (version, "poll"));
    }
    sandbox.set_faults(|faults| faults.stream_status = None);
    until(|| !sandbox.streams().is_empty()).await;
    let pushed = async {
        loop {
            sandbox.change("n", 0, Delivery::Prompt);
            if watch.line().await["via"] == "stream" {
                break;
            }
        }
    };
    timeout(LIMIT, pushed).await.unwrap();
}

#[tokio::test]
async fn retry_after_holds_back_polls() {
    let (sandbox, user) = sandbox(|faults| {
        (faults.poll_status, faults.retry_after) = (Some(429), Some("3".into()));
    })
    .await;
    let started = Instant::now();
    let mut watch = start(&sandbox, &user, &["--deadman", "100ms"]);
    watch.note("no polls for 3s").await;
    sandbox.set_faults(|faults| faults.poll_status = None);
    assert_eq!(summary(&watch.line().await), (0, "poll"));
    assert!(started.elapsed() >= Duration::from_secs(3));
}

#[tokio::test]
async fn while_events_flow_it_polls_only_for_hydration_and_at_the_ceiling() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let started = Instant::now();
    let options = ["--deadman", "3s", "--ceiling", "7s"];
    let mut watch = watching(&sandbox, &user, &options).await;
    while sandbox.polls() == 1 {
        let version = sandbox.change("n", 0, Delivery::Prompt);
        assert_eq!(summary(&watch.line().await).0, version);
        assert!(started.elapsed() < LIMIT, "no poll came at the ceiling");
        sleep(TICK).await;
    }
    assert!(started.elapsed() >= Duration::from_secs(7));
}

#[tokio::test]
async fn a_frame_that_is_no_json_is_not_shown_and_is_made_up_for() {
    let (sandbox, user) = sandbox(|faults| faults.poll_delay_ms = 100).await;
    let mut watch = watching(&sandbox, &user, &["--deadman", "1h"]).await;
    sandbox.change("n", 1, Delivery::Lost);
    sandbox.change("n", 2, Delivery::Lost);
    sandbox.streams()[0].send_raw("id: 1\ndata: {\n\nid: 2\ndata: {\"version\":2}\n\n");
    assert_eq!(summary(&watch.line().await), (2, "stream"));
    let line = watch.line().await;
    assert_eq!(
        (summary(&line), &line["repair"]),
        ((2, "poll"), &json!(true))
    );
    watch.note("could not be read").await;
}

#[tokio::test]
async fn heartbeats_are_not_shown_and_hide_no_lost_change() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let mut watch = watching(&sandbox, &user, &["--deadman", "1s", "--ignore", "hb"]).await;
    sandbox.streams()[0].send_raw(concat!(
        "event: ping\ndata: {}\n\nevent: tick\ndata: still here\n\nevent: hb\ndata: {}\n\n",
        "event: heartbeat\ndata: {\"version\":1}\n\n"
    ));
    sandbox.change("n", 1, Delivery::Lost);
    assert_eq!(summary(&watch.line().await), (1, "poll"));
    watch.signal("INT");
    assert_eq!(watch.finish().await.stderr, "");
}

#[tokio::test]
async fn an_id_that_is_a_version_outranks_the_pointer() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let mut watch = watching(&sandbox, &user, &[]).await;
    for id in [1, 2] {
        sandbox.streams()[0].send_raw(format!("id: {id}\ndata: {{\"version\":0}}\n\n"));
        assert_eq!(summary(&watch.line().await), (0, "stream"));
    }
}

#[tokio::test]
async fn ignored_ids_hide_no_snapshot() {
    for id in ["1041", "1754838000000-1"] {
        let (sandbox, user) = sandbox(|_| ()).await;
        let mut watch = watching(&sandbox, &user, &["--deadman", "200ms", "--ignore-ids"]).await;
        sandbox.streams()[0].send_raw(format!("id: {id}\ndata: {{\"version\":1}}\n\n"));
        assert_eq!(summary(&watch.line().await), (1, "stream"));
        sandbox.change("n", 1, Delivery::Lost);
        sandbox.change("n", 2, Delivery::Lost);
        assert_eq!(summary(&watch.line().await), (2, "poll"));
    }
}

#[tokio::test]
async fn a_lost_delta_is_repaired_and_a_whole_resource_is_not_shown_twice() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let mut watch = watching(&sandbox, &user, &["--deadman", "200ms"]).await;
    sandbox.streams()[0].send_raw("id: 2\ndata: {\"b\":1}\n\n");
    assert_eq!(watch.line().await["data"], json!({ "b": 1 }));
    sandbox.change("a", 1, Delivery::Lost);
    sandbox.change("b", 1, Delivery::Lost);
    let line = watch.line().await;
    let whole = json!({ "a": 1, "b": 1, "version": 2 });
    assert_eq!((&line["data"], &line["repair"]), (&whole, &json!(true)));

    sandbox.change("a", 2, Delivery::Lost);
    sandbox.change("b", 2, Delivery::Prompt);
    while summary(&watch.line().await).0 < 4 {}
    let polls = sandbox.polls();
    until(|| sandbox.polls() > polls + 1).await;
    sandbox.change("a", 3, Delivery::Prompt);
    assert_eq!(summary(&watch.line().await).0, 5);
}

#[tokio::test]
async fn a_pipe_that_is_read_late_loses_no_line() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let mut watch = watching(&sandbox, &user, &[]).await;
    let frame = |version| format!("id: {version}\ndata: {{\"version\":{version}}}\n\n");
    sandbox.streams()[0].send_raw((1..=50_000).map(frame).collect::<Vec<_>>().concat());
    watch.note("pausing").await;
    for version in 1..=50_000 {
        assert_eq!(summary(&watch.line().await), (version, "stream"));
    }
}

#[tokio::test]
async fn a_mistake_ends_it_with_the_cause() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let url = sandbox.url();
    for (url, pointer, status, words) in [
        (&*url, "meta.version", 2, "as in /meta/version"),
        (&*url, "/revision", 1, "no version at \"/revision\""),
        (&*format!("{url}-missing"), "/version", 1, "HTTP 404"),
        ("resource", "/version", 2, "URL is not valid"),
    ] {
        let finished = user.run(&["watch", url, "--version", pointer]).await;
        assert!(finished.says(words).exits(status).is_empty());
    }
}

#[tokio::test]
async fn until_a_value_ends_at_a_change_from_either_channel() {
    for (delivery, value, until) in [
        (Delivery::Prompt, json!("done"), "/status=done"),
        (Delivery::Lost, json!("a=b"), "/status=a=b"),
        (Delivery::Lost, json!({ "ok": true }), "/status/ok=true"),
        (Delivery::Prompt, json!(100), "/status=100"),
    ] {
        let (sandbox, user) = sandbox(|_| ()).await;
        let options = ["--deadman", "200ms", "--until", "/x=1", "--until", until];
        let mut watch = watching(&sandbox, &user, &options).await;
        sandbox.change("status", "running", Delivery::Prompt);
        assert_eq!(summary(&watch.line().await).0, 1);
        sandbox.change("status", value.clone(), delivery);
        let lines = watch.finish().await.exits(0);
        assert_eq!((lines.len(), &lines[0]["data"]["status"]), (1, &value));
    }
}

#[tokio::test]
async fn until_an_event_ends_even_if_a_snapshot_came_first_or_it_is_no_json() {
    for (frame, shown) in [
        ("id: 1\ndata: {}", 1),
        ("id: 0\ndata: {}", 0),
        ("data: [DONE]", 0),
        ("data: bye", 0),
        ("id: 1\ndata:", 0),
    ] {
        let (sandbox, user) = sandbox(|_| ()).await;
        let watch = watching(&sandbox, &user, &["--until", "done"]).await;
        sandbox.streams()[0].send_raw(format!("event: done\n{frame}\n\n"));
        assert_eq!(watch.finish().await.exits(0).len(), shown, "{frame}");
    }
}

#[tokio::test]
async fn an_unmet_until_never_ends_with_success() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let timed = start(&sandbox, &user, &["--until", "done", "--timeout", "1"]);
    timed.finish().await.says("not met within 1s").exits(4);
    let interrupted = watching(&sandbox, &user, &["--until", "done"]).await;
    interrupted.signal("INT");
    interrupted.finish().await.exits(1);
}

#[tokio::test]
async fn a_timeout_alone_is_a_success_only_if_something_was_shown() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let answered = start(&sandbox, &user, &["--timeout", "5s"]);
    assert_eq!(answered.finish().await.exits(0).len(), 1);
    sandbox.set_faults(|faults| faults.poll_status = Some(500));
    let failing = start(&sandbox, &user, &["--timeout", "500ms"]);
    failing.finish().await.says("no snapshot or event").exits(1);
}

#[tokio::test]
async fn poll_only_opens_no_stream() {
    let (sandbox, user) = sandbox(|_| ()).await;
    let mut watch = watching(&sandbox, &user, &["--poll-only", "--deadman", "100ms"]).await;
    sandbox.change("n", 1, Delivery::Prompt);
    assert_eq!(summary(&watch.line().await), (1, "poll"));
    assert_eq!(sandbox.connects(), 0);
}

#[tokio::test]
async fn a_body_goes_to_the_route_and_a_poll_url_is_fetched_without_it() {
    let query = async |headers: HeaderMap, body: String| {
        assert_eq!(headers["content-type"], "application/json");
        if headers["accept"] == "application/json" {
            return format!(r#"{{"version":1,"asked":{body}}}"#).into_response();
        }
        let (stream, response) = SseStream::open();
        stream.send(Frame::new(&body).name("echo").id("5"));
        response
    };
    let state = async |headers: HeaderMap| {
        assert_eq!(headers["accept"], "application/json");
        format!(r#"{{"version":2,"asked":{:?}}}"#, headers["x-team"])
    };
    let router = Router::new()
        .route("/query", post(query))
        .route("/state", get(state));
    let server = Server::start(router, Listen::default()).await.unwrap();
    let (url, user) = (server.url(), User::of(server.url()));
    let common = format!("watch {url}/query --version /version -d [7] -H x-team:a --until echo");
    for (options, asked) in [
        (String::new(), json!([7])),
        (format!("--poll-url {url}/state"), json!("a")),
    ] {
        let command = format!("{common} {options}");
        let words: Vec<_> = command.split_whitespace().collect();
        let lines = user.run(&words).await.exits(0);
        assert_eq!(lines[0]["data"]["asked"], asked);
        assert_eq!(lines[1]["data"], json!([7]));
    }
}

#[tokio::test]
async fn an_option_that_cannot_work_is_refused_with_the_remedy() {
    let (sandbox, user) = sandbox(|_| ()).await;
    for (options, words) in [
        (&["--until", "/status"][..], "/status=done"),
        (&["--until", "status=done"], "as in /status"),
        (&["--until", "done", "--poll-only"], "POINTER=VALUE"),
        (&["--poll-url", "state"], "--poll-url"),
    ] {
        let finished = start(&sandbox, &user, options).finish().await;
        finished.says(words).exits(2);
    }
    assert_eq!(sandbox.polls(), 0);
}
