use mapier_sandbox::{CONVERSATION, Plan, Refusal, Sandbox};

use crate::client::{Stream, answer, post, request, send};

#[tokio::test]
async fn a_command_settles_on_every_stream() {
    let sandbox = Sandbox::start().await.unwrap();
    let streams = [Stream::open(&sandbox).await, Stream::open(&sandbox).await];
    let (status, accepted) = send(&sandbox, "k", "hello").await;
    assert_eq!((status, accepted["status"].as_str()), (202, Some("queued")));
    for mut stream in streams {
        let frame = stream.data().await;
        assert_eq!(frame["commandId"], accepted["commandId"]);
        assert_eq!(frame["status"], "succeeded");
    }
    assert_eq!(sandbox.sent_with_text("hello"), 1);
}

#[tokio::test]
async fn a_repeated_key_is_adopted_until_it_is_forgotten() {
    let sandbox = Sandbox::start().await.unwrap();
    let (_, first) = send(&sandbox, "k", "one").await;
    let (_, second) = send(&sandbox, "k", "two").await;
    assert_eq!(second["commandId"], first["commandId"]);
    assert_eq!(second["disposition"], "adopted");

    sandbox.forget_keys();
    let (_, third) = send(&sandbox, "k", "one").await;
    assert_ne!(third["commandId"], first["commandId"]);
    sandbox.wait_until(|stats| stats.settled == 2).await;
    assert_eq!(sandbox.sent_with_key("k"), 2);
    assert_eq!(sandbox.sent_with_text("two"), 0);
}

#[tokio::test]
async fn a_lost_reply_still_sends_and_a_refusal_or_lost_request_does_not() {
    let sandbox = Sandbox::start().await.unwrap();
    sandbox.script([
        Plan::succeed().lose_reply(),
        Plan::lose_request(),
        Plan::refuse(Refusal::new(429).retry_after(7)),
    ]);
    assert!(post(&sandbox, "a", "a").await.is_err());
    assert!(post(&sandbox, "b", "b").await.is_err());
    let refused = post(&sandbox, "c", "c").await.unwrap();
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "7");

    sandbox.wait_until(|stats| stats.sent == 1).await;
    assert_eq!((sandbox.stats().queued, sandbox.sent_with_key("a")), (1, 1));
}

#[tokio::test]
async fn a_lost_frame_reaches_no_stream_until_it_is_repeated() {
    let sandbox = Sandbox::start().await.unwrap();
    let mut stream = Stream::open(&sandbox).await;
    sandbox.script([Plan::settle("ambiguous")
        .took_effect(true)
        .before_reply()
        .lose_frame()]);
    send(&sandbox, "k", "hello").await;
    assert!(sandbox.command("k").unwrap().sent);
    sandbox.inbound(CONVERSATION, "marker");
    assert_eq!(stream.data().await["text"], "marker");

    assert!(sandbox.repeat_settlement("k") && sandbox.repeat_settlement("k"));
    let first = stream.block().await.unwrap();
    assert!(first.starts_with("id: ") && first.contains("outbound_echo_unconfirmed"));
    assert_eq!(stream.block().await, Ok(first));
}

#[tokio::test]
async fn a_bad_message_is_refused_and_a_bad_tapback_fails_later() {
    let sandbox = Sandbox::start().await.unwrap();
    let mut stream = Stream::open(&sandbox).await;
    assert_eq!(send(&sandbox, "empty", "").await.0, 422);
    let tapback = "POST /v1/commands/reaction.tapback";
    let reply = request(&sandbox, tapback, "k", "{}".to_owned()).await;
    assert_eq!(answer(reply).await.0, 202);
    assert_eq!(stream.data().await["status"], "failed");
}

#[tokio::test]
async fn a_changed_api_key_shuts_out_the_old_one() {
    let sandbox = Sandbox::start().await.unwrap();
    sandbox.configure(|settings| settings.api_keys = vec!["new".to_owned()]);
    let (status, body) = send(&sandbox, "k", "hello").await;
    assert_eq!(status, 401);
    assert_eq!(body["error"]["code"], "unauthenticated");
}

#[tokio::test]
async fn one_seed_gives_one_sequence_of_outcomes() {
    let mut runs = Vec::new();
    for _ in 0..2 {
        let sandbox = Sandbox::start().await.unwrap();
        sandbox.configure(|settings| {
            settings.seed = 7;
            settings.settle_delay = std::time::Duration::ZERO;
            settings.mix = vec![(1, Plan::succeed()), (1, Plan::settle("expired"))];
        });
        for key in 0..40 {
            send(&sandbox, &key.to_string(), "hello").await;
        }
        let sent: Vec<_> = sandbox.commands().iter().map(|c| c.sent).collect();
        assert!(sent.contains(&true) && sent.contains(&false));
        runs.push(sent);
    }
    assert_eq!(runs[0], runs[1]);
}
