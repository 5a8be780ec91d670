//! `mapier listen`.

use mapier_sandbox::{CONVERSATION, Refusal};
use serde_json::json;

use crate::run::sandbox;

#[tokio::test]
async fn every_frame_gives_one_valid_line() {
    let (sandbox, user) = sandbox().await;
    let mut listen = user.start(&["listen"]);
    listen.note("Ready").await;
    sandbox.emit_raw(concat!(
        "id: 1\nevent: message\ndata: {\ndata: \"externalId\": \"m\"}\n\n",
        "event: command\ndata: {\"broken\n\n",
        "event: typing\ndata: [1]\n\n",
    ));
    for expected in [
        json!({ "event": "message", "id": "1", "data": { "externalId": "m" } }),
        json!({ "event": "command", "id": "", "data": "{\"broken" }),
        json!({ "event": "typing", "id": "", "data": [1] }),
    ] {
        assert_eq!(listen.line().await, expected);
    }
    listen.signal("TERM");
    assert!(listen.finish().await.exits(0).is_empty());
    assert!(!user.home().join("data").exists());
}

#[tokio::test]
async fn a_filter_passes_only_the_named_events() {
    let (sandbox, user) = sandbox().await;
    let mut listen = user.start(&["listen", "--events", "receipt, message"]);
    listen.note("Ready").await;
    sandbox.emit("command", "{}");
    sandbox.inbound(CONVERSATION, "hi");
    assert_eq!(listen.line().await["data"]["text"], "hi");
}

#[tokio::test]
async fn a_401_ends_it_with_a_remedy() {
    let (sandbox, user) = sandbox().await;
    sandbox.refuse_next_streams([Refusal::new(401)]);
    let finished = user.run(&["listen"]).await;
    finished.says("check MAPIER_API_KEY").exits(1);
    assert_eq!(sandbox.stats().stream_requests, 1);
}

#[tokio::test]
async fn a_404_says_that_the_connector_is_away_and_it_keeps_trying() {
    let (sandbox, user) = sandbox().await;
    sandbox.refuse_next_streams([Refusal::new(404)]);
    let mut listen = user.start(&["listen"]);
    listen.note("connector is away").await;
    listen.note("Ready").await;
}

#[tokio::test]
async fn a_403_after_it_was_ready_is_a_warning_and_it_comes_back() {
    let (sandbox, user) = sandbox().await;
    let mut listen = user.start(&["listen"]);
    listen.note("Ready").await;
    sandbox.refuse_next_streams([Refusal::new(403)]);
    sandbox.drop_streams();
    assert!(listen.note("HTTP 403").await.starts_with("warning: "));
    listen.note("Ready").await;
    sandbox.inbound(CONVERSATION, "back");
    assert_eq!(listen.line().await["data"]["text"], "back");
}

#[tokio::test]
async fn a_time_without_a_lane_is_reported_as_a_gap() {
    let (sandbox, user) = sandbox().await;
    let mut listen = user.start(&["listen"]);
    listen.note("Ready").await;
    sandbox.drop_streams();
    listen.note("a gap of").await;
}
