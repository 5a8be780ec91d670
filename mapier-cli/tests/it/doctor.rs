//! `mapier doctor`: each fault fails the right check.

use mapier_sandbox::{Listen, Refusal, Sandbox, Settings};

use crate::endpoint::Endpoint;
use crate::run::{Finished, Running, User, closed_port, sandbox};

#[track_caller]
fn fails_only(finished: &Finished, check: &str, advice: &str) {
    let mut lines = finished.exits(1);
    lines.retain(|line| line["status"] == "failed");
    assert!(lines.len() == 1 && lines[0]["check"] == check, "{lines:?}");
    assert!(
        lines[0]["detail"].as_str().unwrap().contains(advice),
        "{lines:?}"
    );
}

#[tokio::test]
async fn every_check_passes_on_a_sandbox_and_no_message_is_sent() {
    let (sandbox, user) = sandbox().await;
    let finished = user.run(&["doctor"]).await;
    let lines = finished.exits(0);
    assert!(lines.len() == 8 && lines.iter().all(|line| line["status"] == "ok"));
    assert!(!finished.stdout.contains(mapier_sandbox::API_KEY));
    assert_eq!(
        (sandbox.stats().stream_requests, sandbox.stats().posts),
        (1, 0)
    );

    assert_eq!(
        user.run(&["doctor", "ledger", "settings"])
            .await
            .exits(0)
            .len(),
        2
    );
    assert_eq!(sandbox.stats().stream_requests, 1);
}

#[tokio::test]
async fn a_missing_key_a_rejected_key_and_an_absent_mac_are_told_apart() {
    let (sandbox, user) = sandbox().await;
    let mut keyless = user.command(&["doctor"]);
    let keyless = Running::start(keyless.env_remove("MAPIER_API_KEY"));
    fails_only(&keyless.finish().await, "settings", "set MAPIER_API_KEY");

    sandbox.refuse_next_streams([401, 404].map(Refusal::new));
    fails_only(&user.run(&["doctor"]).await, "key", "check MAPIER_API_KEY");
    fails_only(&user.run(&["doctor"]).await, "connector", "Mac is away");
}

#[tokio::test]
async fn a_closed_port_and_an_unknown_authority_are_told_apart() {
    let (_port, url) = closed_port();
    fails_only(
        &User::of(url).run(&["doctor", "key"]).await,
        "connection",
        "cannot connect",
    );

    let sandbox = Sandbox::start_with(Listen::default().tls(true), Settings::default());
    let sandbox = sandbox.await.unwrap();
    fails_only(
        &User::of(sandbox.url()).run(&["doctor"]).await,
        "tls",
        "certificate",
    );
}

#[tokio::test]
async fn a_body_that_is_held_back_points_at_a_proxy() {
    let mut endpoint = Endpoint::start().await;
    let user = User::of(endpoint.server.url());
    let doctor = user.start(&["doctor"]);
    let _silent = endpoint.next().await.stream();
    fails_only(&doctor.finish().await, "buffering", "proxy");
}

#[tokio::test]
async fn a_file_that_is_no_ledger_is_named_and_nothing_is_sent_on_it() {
    let (sandbox, user) = sandbox().await;
    user.file("notes", "not a database\n".repeat(100));
    fails_only(
        &user.run(&["doctor", "--ledger", "notes"]).await,
        "ledger",
        "corrupt",
    );
    let send = ["send", "--conversation", "c", "Hello", "--ledger", "notes"];
    user.run(&send).await.says("corrupt").exits(1);
    assert_eq!(sandbox.stats().posts, 0);
}
