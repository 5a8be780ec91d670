//! `mapier send`: a true verdict, and the exit status that goes with it.

use std::time::Duration;

use mapier_sandbox::{Listen, Plan, Refusal, Sandbox, Settings};
use serde_json::{Value, json};

use crate::run::{Finished, Running, User, closed_port, sandbox};

const SEND: [&str; 6] = ["send", "--conversation", "c", "Hello", "--key", "k"];

async fn send(user: &User, options: &[&str]) -> Finished {
    user.run(&[&SEND, options].concat()).await
}

/// Checks the verdict and its exit status, and returns the one line.
#[track_caller]
fn verdict(finished: &Finished, verdict: &str) -> Value {
    let status = match verdict {
        "done" => 0,
        "not_done" => 3,
        _ => 4,
    };
    let [line] = finished.exits(status).try_into().unwrap();
    assert_eq!(line["verdict"], verdict, "{line}");
    assert_eq!(line["settlement"].is_null(), line["reason"].is_string());
    line
}

#[tokio::test]
async fn each_status_gives_its_verdict_and_the_whole_frame() {
    for (status, expected) in [
        ("succeeded", "done"),
        ("failed", "not_done"),
        ("expired", "not_done"),
        ("cancelled", "not_done"),
        ("ambiguous", "unknown"),
        ("no_effect", "unknown"),
        ("teleported", "unknown"),
    ] {
        let (sandbox, user) = sandbox().await;
        sandbox.script([Plan::settle(status)]);
        let line = verdict(&send(&user, &[]).await, expected);
        assert_eq!(line["commandId"], sandbox.command("k").unwrap().command_id);
        assert_eq!(
            (&line["key"], &line["adopted"]),
            (&json!("k"), &json!(false))
        );
        assert_eq!(line["settlement"]["status"], status);
        assert_eq!(line["settlement"]["environment"], "sandbox");
        assert_eq!(sandbox.stats().posts, 1);
    }
}

#[tokio::test]
async fn a_lost_settlement_is_unknown_and_is_not_sent_again() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().lose_frame()]);
    for _ in 0..2 {
        verdict(&send(&user, &["--timeout", "1s"]).await, "unknown");
    }
    assert_eq!(sandbox.stats().posts, 1);
}

#[tokio::test]
async fn a_settlement_before_its_202_is_not_lost() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().before_reply()]);
    verdict(&send(&user, &[]).await, "done");
}

#[tokio::test]
async fn the_post_waits_for_a_stream_that_is_slow_to_open() {
    let (sandbox, user) = sandbox().await;
    sandbox.configure(|settings| settings.open_delay = Duration::from_millis(700));
    verdict(&send(&user, &[]).await, "done");
}

#[tokio::test]
async fn a_422_is_not_done_and_leaves_the_key_free() {
    let (sandbox, user) = sandbox().await;
    let empty = user.run(&["send", "--conversation", "c", "--key", "k", ""]);
    let line = verdict(&empty.await, "not_done");
    assert!(line["reason"].as_str().unwrap().contains("422"));
    verdict(&send(&user, &[]).await, "done");
    assert_eq!(sandbox.sent_with_key("k"), 1);
}

#[tokio::test]
async fn a_lost_reply_is_resent_under_the_same_key() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().lose_reply()]);
    assert_eq!(verdict(&send(&user, &[]).await, "done")["adopted"], true);
    assert_eq!(sandbox.sent_with_text("Hello"), 1);
}

#[tokio::test]
async fn a_refusal_after_a_lost_reply_is_unknown() {
    for status in [401, 422] {
        let (sandbox, user) = sandbox().await;
        let lost = Plan::succeed().lose_reply().lose_frame();
        sandbox.script([lost, Plan::refuse(Refusal::new(status))]);
        verdict(&send(&user, &[]).await, "unknown");
        assert_eq!(sandbox.sent_with_text("Hello"), 1);
    }
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_is_not_done() {
    let (_port, url) = closed_port();
    let finished = send(&User::of(url), &["--timeout", "500ms"]).await;
    verdict(finished.says("cannot connect"), "not_done");
}

#[tokio::test]
async fn a_bad_api_key_is_an_error_that_does_not_show_the_key() {
    let (_sandbox, user) = sandbox().await;
    let mut command = user.command(&SEND);
    command.arg("-v").env("MAPIER_API_KEY", "wrong-secret");
    let finished = Running::start(&mut command).finish().await;
    finished.says("check MAPIER_API_KEY").exits(1);
    assert!(!format!("{finished:?}").contains("wrong-secret"));
}

#[tokio::test]
async fn it_sends_over_tls_only_to_a_server_that_it_trusts() {
    let sandbox = Sandbox::start_with(Listen::default().tls(true), Settings::default());
    let sandbox = sandbox.await.unwrap();
    let user = User::of(sandbox.url());
    let untrusted = send(&user, &["--timeout", "2s"]).await;
    assert!(format!("{untrusted:?}").contains("certificate"));
    assert_eq!(sandbox.stats().posts, 0);

    user.file("ca.pem", sandbox.server().ca_pem().unwrap());
    verdict(&send(&user, &["--cacert", "ca.pem"]).await, "done");
}

#[tokio::test]
async fn a_flood_of_inbound_messages_does_not_disturb_a_sender() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold()]);
    let sending = user.start(&SEND);
    sandbox.wait_until(|stats| stats.queued == 1).await;
    sandbox.inbound_burst(100_000).await;
    sandbox.settle("k", &Plan::succeed());
    let finished = sending.finish().await;
    verdict(&finished, "done");
    assert!(!finished.stderr.contains("warning"), "{finished:?}");
}

#[tokio::test]
async fn a_key_that_it_makes_up_is_shown_and_resumes_after_a_signal() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().hold()]);
    let mut first = user.start(&SEND[..4]);
    let shown = first.note("--key").await;
    let key = shown.split_whitespace().last().unwrap();
    sandbox.wait_until(|stats| stats.queued == 1).await;
    first.signal("INT");
    verdict(first.finish().await.says("To finish it"), "unknown");
    let open = user.run(&["ledger", "show", key]).await.exits(0);
    assert_eq!(open[0]["verdict"], Value::Null);

    sandbox.wait_until(|stats| stats.streams_open == 0).await;
    let second = user.start(&[&SEND[..5], &[key]].concat());
    sandbox.wait_until(|stats| stats.streams_open > 0).await;
    sandbox.settle(key, &Plan::succeed());
    verdict(&second.finish().await, "done");
    assert_eq!(sandbox.stats().posts, 1);
}

#[tokio::test]
async fn recover_finishes_what_a_crash_left_open_and_a_send_does_not() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::succeed().stall_reply().hold()]);
    let mut crashed = user.start(&SEND);
    sandbox.wait_until(|stats| stats.queued == 1).await;
    crashed.child.kill().await.unwrap();
    verdict(&user.run(&SEND[..4]).await, "done");
    assert_eq!(sandbox.stats().adopted, 0);

    let recovering = user.start(&["ledger", "recover"]);
    sandbox.wait_until(|stats| stats.adopted == 1).await;
    sandbox.settle("k", &Plan::settle("expired"));
    assert_eq!(verdict(&recovering.finish().await, "not_done")["key"], "k");
    let open = user.run(&["ledger", "list", "--verdict", "open"]).await;
    assert!(open.exits(0).is_empty());
}

#[tokio::test]
async fn a_key_is_not_reused_for_another_text() {
    let (sandbox, user) = sandbox().await;
    verdict(&send(&user, &[]).await, "done");
    let other = user.run(&["send", "--conversation", "c", "--key", "k", "Bye"]);
    other.await.says("a different command").exits(1);
    assert_eq!(sandbox.stats().posts, 1);
}

#[tokio::test]
async fn a_retry_happens_once_and_never_for_what_may_have_been_sent() {
    let (expiring, user) = sandbox().await;
    expiring.script([Plan::settle("expired")]);
    verdict(&send(&user, &[]).await, "not_done");
    for _ in 0..2 {
        verdict(&send(&user, &["--retry"]).await, "done");
    }
    assert_eq!(expiring.sent_with_text("Hello"), 1);

    let (doubtful, user) = sandbox().await;
    doubtful.script([Plan::settle("ambiguous")]);
    verdict(&send(&user, &[]).await, "unknown");
    send(&user, &["--retry"]).await.says("not retried").exits(1);
}

#[tokio::test]
async fn any_type_of_command_goes_with_the_body_given() {
    let (sandbox, user) = sandbox().await;
    let body = json!({ "payload": { "name": "Family" } });
    user.file("body.json", body.to_string());
    let args = ["send", "--type", "group.create", "--body", "@body.json"];
    let line = verdict(&user.run(&args).await, "done");
    assert!(line["settlement"]["conversationId"].is_string());
    assert_eq!(sandbox.commands()[0].body, body.to_string());
}

#[tokio::test]
async fn a_closed_pipe_does_not_change_the_exit_status() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::settle("failed")]);
    // A new ledger would be announced on standard error.
    user.run(&["ledger", "migrate"]).await.exits(0);
    let mut sending = user.start(&SEND);
    sending.close_stdout();
    let finished = sending.finish().await;
    assert_eq!((finished.status, finished.stderr.as_str()), (Some(3), ""));
}

#[tokio::test]
async fn a_repeated_verdict_says_that_nothing_was_sent_and_how_to_retry() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::settle("expired")]);
    let send = ["send", "--conversation", "c", "--key", "k", "hi"];
    let first = user.run(&send).await;
    first.says("--retry --key k").exits(3);
    assert!(!first.stderr.contains("not sent again"), "{first:?}");
    user.run(&send).await.says("not sent again").exits(3);
    assert_eq!(sandbox.stats().posts, 1);
}

#[tokio::test]
async fn each_retry_adds_a_try_under_the_callers_key_until_that_key_is_done() {
    let (sandbox, user) = sandbox().await;
    sandbox.script([Plan::settle("expired"), Plan::settle("expired")]);
    assert_eq!(verdict(&send(&user, &[]).await, "not_done")["tries"], 1);
    let second = send(&user, &["--retry"]).await;
    let line = verdict(second.says("--retry --key k\n"), "not_done");
    assert_eq!((&line["key"], &line["tries"]), (&json!("k"), &json!(2)));
    assert!(!second.stderr.contains("not sent again"), "{second:?}");
    for options in [&["--retry"][..], &["--retry"], &[]] {
        assert_eq!(verdict(&send(&user, options).await, "done")["tries"], 3);
    }
    assert_eq!(sandbox.stats().posts, 3);
}
