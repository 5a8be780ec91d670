//! `mapier listen --forward-to`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use mapier_sandbox::{CONVERSATION, Listen, Plan, Refusal, Sandbox, Settings};
use serde_json::{Value, json};
use standardwebhooks::Webhook;
use tokio::time::{Instant, sleep_until};

use crate::endpoint::{Call, Endpoint};
use crate::run::{Running, User, closed_port, sandbox};

pub(crate) const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

async fn forward(user: &User, options: &[&str]) -> Running {
    let mut command = user.command(&[&["listen", "--forward-to"], options].concat());
    let mut listen = Running::start(command.env("MAPIER_WEBHOOK_SECRET", SECRET));
    listen.note("Ready").await;
    listen
}

/// Verifies a webhook as a receiver would, and returns its id and its body.
fn verified(call: &Call) -> (String, Value) {
    let verifier = Webhook::new(SECRET).unwrap();
    verifier
        .verify(call.body.as_bytes(), call.headers())
        .unwrap();
    let id = call.headers()["webhook-id"].to_str().unwrap();
    (id.to_owned(), serde_json::from_str(&call.body).unwrap())
}

#[tokio::test]
async fn a_webhook_verifies_and_is_the_line_that_is_printed() {
    let ((sandbox, user), mut receiver) = (sandbox().await, Endpoint::start().await);
    let target = format!("{}/hook", receiver.server.address());
    let mut listen = forward(
        &user,
        &[&target, "-v", "--events", "message", "-H", "X-App: 1"],
    )
    .await;
    sandbox.emit("receipt", "{}");
    sandbox.inbound(CONVERSATION, "héllo");

    let call = receiver.next().await;
    let (_, body) = verified(&call);
    assert_eq!(body["data"]["text"], "héllo");
    assert_eq!(body, listen.line().await);
    assert_eq!(
        (call.head.uri.path(), &call.headers()["x-app"]),
        ("/hook", &1.into())
    );
    assert!(!call.headers().contains_key("authorization"));
    call.answer(StatusCode::NO_CONTENT);

    listen.note("204 No Content").await;
    listen.signal("INT");
    let finished = listen.finish().await;
    assert!(finished.exits(0).is_empty() && !finished.stderr.contains(&SECRET[6..]));
}

#[tokio::test]
async fn a_frame_that_does_not_decode_is_printed_and_forwarded() {
    let ((sandbox, user), mut receiver) = (sandbox().await, Endpoint::start().await);
    let mut listen = forward(&user, &[&receiver.server.url()]).await;
    for (name, data, expected) in [
        ("message", "not json", json!("not json")),
        ("command", "{}", json!({})),
    ] {
        sandbox.emit(name, data);
        let call = receiver.next().await;
        let (_, body) = verified(&call);
        assert_eq!([&body["event"], &body["data"]], [&json!(name), &expected]);
        assert_eq!(body, listen.line().await);
        call.answer(StatusCode::OK);
    }
}

#[tokio::test]
async fn an_event_is_not_printed_before_it_is_stored() {
    let ((sandbox, user), (_port, url)) = (sandbox().await, closed_port());
    let mut listen = forward(&user, &[&url, "--ledger", "ledger.db"]).await;
    let lock = rusqlite::Connection::open(user.home().join("ledger.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    sandbox.inbound(CONVERSATION, "hi");
    listen.note("is locked").await;
    listen.signal("KILL");
    assert_eq!(listen.finish().await.stdout, "");
}

#[tokio::test]
async fn an_event_that_the_receiver_fails_on_holds_up_only_its_conversation_and_keeps_its_id() {
    let ((sandbox, user), mut receiver) = (sandbox().await, Endpoint::start().await);
    let _listen = forward(&user, &[&receiver.server.url()]).await;
    sandbox.inbound(CONVERSATION, "poison");
    let first = receiver.next().await;
    let poison = verified(&first);
    sandbox.inbound(CONVERSATION, "behind it");
    sandbox.inbound("another", "fine");
    first.answer(StatusCode::INTERNAL_SERVER_ERROR);

    let (mut has_passed, mut was_retried) = (false, false);
    while !(has_passed && was_retried) {
        let call = receiver.next().await;
        if verified(&call) == poison {
            was_retried = true;
            call.answer(StatusCode::INTERNAL_SERVER_ERROR);
        } else {
            assert_eq!(verified(&call).1["data"]["text"], "fine");
            has_passed = true;
            call.answer(StatusCode::OK);
        }
    }
}

#[tokio::test]
async fn conversations_go_at_once_and_each_in_order() {
    let ((sandbox, user), mut receiver) = (sandbox().await, Endpoint::start().await);
    let _listen = forward(&user, &[&receiver.server.url()]).await;
    for text in ["1", "2", "3"] {
        for conversation in ["ann", "bob", "cat"] {
            sandbox.inbound(conversation, text);
        }
    }
    for text in ["1", "2", "3"] {
        let calls = [
            receiver.next().await,
            receiver.next().await,
            receiver.next().await,
        ];
        for call in calls {
            assert_eq!(verified(&call).1["data"]["text"], text);
            call.answer(StatusCode::OK);
        }
    }
}

#[tokio::test]
async fn serve_forwards_a_refusal_and_a_gap_and_finishes_a_webhook_before_it_stops() {
    let ((sandbox, user), mut receiver) = (sandbox().await, Endpoint::start().await);
    let mut serve = serve(&user, &receiver).await;
    sandbox.script([Plan::refuse(Refusal::new(422))]);
    user.run(&["send", "--key", "k", "--conversation", "c", "Hi"])
        .await;
    let call = receiver.next().await;
    let (_, body) = verified(&call);
    assert_eq!(
        [
            &body["event"],
            &body["data"]["key"],
            &body["data"]["verdict"]
        ],
        ["verdict", "k", "not_done"]
    );
    serve.signal("TERM");
    serve.note("Stopping").await;
    call.answer(StatusCode::OK);
    serve.finish().await.exits(0);

    // The verdict does not come again, and the time between the two processes is a gap.
    let _serve = self::serve(&user, &receiver).await;
    assert_eq!(verified(&receiver.next().await).1["event"], "gap");
}

#[tokio::test]
async fn a_410_ends_the_webhooks_of_serve_and_nothing_else() {
    let ((sandbox, user), mut receiver) = (sandbox().await, Endpoint::start().await);
    let mut serve = serve(&user, &receiver).await;
    sandbox.inbound(CONVERSATION, "hi");
    receiver.next().await.answer(StatusCode::GONE);
    serve.note("410").await;
    user.file("rows.csv", "key,conversation,text\nk,c,Hi\n");
    user.run(&["send", "--batch", "rows.csv", "--detach", "--name", "b"])
        .await
        .exits(0);
    sandbox.wait_until(|stats| stats.sent == 1).await;
}

async fn serve(user: &User, receiver: &Endpoint) -> Running {
    let url = receiver.server.url();
    let mut command = user.command(&["serve", "--listen", "127.0.0.1:0", "--forward-to", &url]);
    command.env("MAPIER_SERVE_TOKEN", "a-token-for-the-tests");
    let mut serve = Running::start(command.env("MAPIER_WEBHOOK_SECRET", SECRET));
    serve.note("Ready").await;
    serve
}

#[tokio::test]
async fn listeners_with_different_targets_each_forward_every_event() {
    let (sandbox, user) = sandbox().await;
    let (mut one, mut other) = (Endpoint::start().await, Endpoint::start().await);
    let _first = forward(&user, &[&one.server.url()]).await;
    let _second = forward(&user, &[&other.server.url()]).await;
    let mut expected = sandbox.inbound_burst(20).await;
    expected.sort();
    assert_eq!(receive(&mut one, 20).await, expected);
    assert_eq!(receive(&mut other, 20).await, expected);
}

#[tokio::test]
async fn retry_after_is_heeded_and_a_410_ends_it() {
    let ((sandbox, user), mut receiver) = (sandbox().await, Endpoint::start().await);
    let listen = forward(&user, &[&receiver.server.url()]).await;
    sandbox.inbound(CONVERSATION, "hi");
    let call = receiver.next().await;
    let refused_at = Instant::now();
    call.answer((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]));
    receiver.next().await.answer(StatusCode::GONE);
    assert!(refused_at.elapsed() >= Duration::from_secs(1));
    listen.finish().await.says("410").exits(1);
}

#[tokio::test]
async fn the_receivers_certificate_is_trusted_apart_from_mapiers() {
    let tls = || Listen::default().tls(true);
    let sandbox = Sandbox::start_with(tls(), Settings::default())
        .await
        .unwrap();
    let (user, mut receiver) = (User::of(sandbox.url()), Endpoint::on(tls()).await);
    user.file("mapier.pem", sandbox.server().certificate_pem().unwrap());
    user.file("mapier-ca.pem", sandbox.server().ca_pem().unwrap());
    user.file("receiver-ca.pem", receiver.server.ca_pem().unwrap());
    let url = receiver.server.url();

    for for_mapier in [["--pin", "mapier.pem"], ["--cacert", "mapier-ca.pem"]] {
        let options = [
            &url,
            "--ledger",
            "memory",
            "--forward-cacert",
            "receiver-ca.pem",
        ];
        let _listen = forward(&user, &[&options[..], &for_mapier].concat()).await;
        sandbox.inbound(CONVERSATION, for_mapier[0]);
        let call = receiver.next().await;
        assert_eq!(verified(&call).1["data"]["text"], for_mapier[0]);
    }

    let mut untrusting = forward(&user, &[&url, "--pin", "mapier.pem"]).await;
    sandbox.inbound(CONVERSATION, "hi");
    untrusting.note("certificate").await;
    let mut command = user.command(&["listen", "--forward-to", &url]);
    command.args(["--ledger", "memory", "--forward-cacert", "mapier-ca.pem"]);
    let listen = Running::start(command.env("MAPIER_WEBHOOK_SECRET", SECRET));
    listen.finish().await.says("certificate").exits(1);
}

#[tokio::test]
async fn without_a_secret_it_says_how_to_make_one() {
    let ((_sandbox, user), (_port, url)) = (sandbox().await, closed_port());
    let finished = user.run(&["listen", "--forward-to", &url]).await;
    finished.says("export MAPIER_WEBHOOK_SECRET=").exits(1);
}

#[tokio::test]
async fn stored_events_outlive_a_kill_while_the_receiver_is_down() {
    survives_an_outage(Duration::ZERO).await;
}

#[tokio::test]
#[ignore = "takes over a minute; run it with --ignored"]
async fn stored_events_outlive_a_kill_while_the_receiver_is_down_for_a_minute() {
    survives_an_outage(Duration::from_secs(61)).await;
}

async fn survives_an_outage(length: Duration) {
    const EACH: usize = 100;
    let ((sandbox, user), (port, url)) = (sandbox().await, closed_port());
    let back_at = Instant::now() + length;

    let mut first = forward(&user, &[&url]).await;
    let mut expected = sandbox.inbound_burst(EACH).await;
    for _ in 0..EACH {
        first.line().await;
    }
    first.note("cannot connect").await;
    first.child.kill().await.unwrap();

    let _second = forward(&user, &[&url]).await;
    expected.extend(sandbox.inbound_burst(EACH).await);
    sleep_until(back_at).await;
    let number = port.local_addr().unwrap().port();
    drop(port);
    let mut receiver = Endpoint::on(Listen::default().port(number)).await;
    expected.sort();
    assert_eq!(receive(&mut receiver, 2 * EACH).await, expected);
}

/// Accepts webhooks until `count` messages have come, each under one id. Returns them sorted.
async fn receive(receiver: &mut Endpoint, count: usize) -> Vec<String> {
    let mut ids = BTreeMap::new();
    while ids.len() < count {
        let call = receiver.next().await;
        let (id, body) = verified(&call);
        let message = body["data"]["externalId"].as_str().unwrap();
        assert_eq!(*ids.entry(message.to_owned()).or_insert(id.clone()), id);
        call.answer(StatusCode::OK);
    }
    ids.into_keys().collect()
}
