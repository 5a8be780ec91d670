//! Endless and hostile input, met under a cap on the process's memory.
#![cfg(target_os = "linux")]

use mapier_sandbox::{CONVERSATION, Plan, SseStream};
use serde_json::json;

use crate::endpoint::Endpoint;
use crate::run::{Running, User, sandbox};

/// Twice the cap, so that a process that kept its input would die.
const FLOOD_BYTES: usize = 256 << 20;
const ENDLESS: [&str; 2] = [
    "x",
    "data: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\n",
];

/// Starts `mapier` with 128 MiB for its heap and stacks.
fn capped(user: &User, args: &[&str]) -> Running {
    let mut shell = user.program("sh");
    shell.args(["-c", r#"ulimit -d 131072 && exec "$@""#, "sh"]);
    Running::start(shell.arg(env!("CARGO_BIN_EXE_mapier")).args(args))
}

/// Writes `piece` over and over, as fast as it is read, until the flood or the stream ends.
async fn flood(stream: &SseStream, piece: &str) {
    let chunk = piece.repeat((1 << 20) / piece.len());
    for _ in 0..FLOOD_BYTES >> 20 {
        stream.ready().await;
        stream.send_raw(&chunk);
    }
}

#[tokio::test]
async fn tail_stops_at_an_endless_line_or_endless_data_lines() {
    for piece in ENDLESS {
        let mut endpoint = Endpoint::start().await;
        let user = User::of(endpoint.server.url());
        let tail = capped(&user, &["tail", &endpoint.server.url()]);
        let stream = endpoint.next().await.stream();
        stream.send_raw("data: ");
        flood(&stream, piece).await;
        tail.finish()
            .await
            .says("16777216")
            .says("--max-event-size")
            .exits(1);
    }
}

#[tokio::test]
async fn listen_skips_an_endless_event_and_goes_on() {
    let (sandbox, user) = sandbox().await;
    let mut listen = capped(&user, &["listen", "--lanes", "1"]);
    listen.note("Ready").await;
    sandbox.emit_raw("data: ");
    flood(&sandbox.streams()[0], ENDLESS[0]).await;
    listen.note("an event was skipped").await;
    sandbox.emit_raw("\n\n");
    sandbox.inbound(CONVERSATION, "after");
    assert_eq!(listen.line().await["data"]["text"], "after");
}

#[tokio::test]
async fn deeply_nested_json_is_passed_on_as_a_string_and_refused_in_a_batch() {
    let (sandbox, user) = sandbox().await;
    let deep = format!(
        r#"{{"text":{}{}}}"#,
        "[".repeat(400_000),
        "]".repeat(400_000)
    );
    let mut listen = capped(&user, &["listen"]);
    listen.note("Ready").await;
    for name in ["message", "command"] {
        sandbox.emit(name, &deep);
        assert!(listen.line().await["data"] == deep);
        listen.note("more than 100 levels").await;
    }

    user.file("deep.jsonl", &deep);
    let batch = capped(&user, &["send", "--batch", "deep.jsonl"]);
    batch.finish().await.says("row 1").exits(1);
}

#[tokio::test]
async fn a_flood_of_settlements_for_unknown_commands_costs_no_verdict() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold()]);
    let send = capped(
        &user,
        &["send", "--conversation", "c", "--key", "k", "Hello"],
    );
    sandbox.wait_until(|stats| stats.queued == 1).await;
    let padding = "x".repeat(4096);
    for number in 0..FLOOD_BYTES / padding.len() {
        let frame = format!(r#"{{"commandId":"{number}","status":"failed","x":"{padding}"}}"#);
        sandbox.emit("command", &frame);
        sandbox.readers_ready().await;
    }
    sandbox.settle("k", &Plan::succeed());
    assert_eq!(send.finish().await.exits(0)[0]["verdict"], json!("done"));
}

#[tokio::test]
async fn a_consumer_that_never_reads_pauses_the_stream_and_a_signal_still_stops_it() {
    for command in ["tail", "listen"] {
        let mut endpoint = Endpoint::start().await;
        let url = endpoint.server.url();
        let user = User::of(&url);
        let args = if command == "tail" {
            &[command, &url][..]
        } else {
            &[command]
        };
        let mut running = capped(&user, args);
        let stream = endpoint.next().await.stream();
        let event = format!("event: note\ndata: \"{}\"\n\n", "x".repeat(4096));
        tokio::select! {
            () = flood(&stream, &event) => panic!("{command} took the whole flood"),
            _ = running.note("standard output is not being read") => {}
        }
        running.signal("TERM");
        let ended = tokio::time::timeout(crate::run::LIMIT, running.child.wait()).await;
        assert_eq!(ended.unwrap().unwrap().code(), Some(0));
    }
}
