//! Done and not done are said only on proof.

use mapier_commands::{Account, Client, Error, Event, Reason, Stage, Status, Verdict};
use mapier_sandbox::{API_KEY, Plan, Refusal};

use crate::support::{SHORT, TestEnv, closed, ready, settle, text, wait_for_entry};

on_every_database!(
    each_status_gives_its_verdict_and_the_whole_frame_is_kept,
    a_settlement_that_comes_before_its_202_is_not_lost,
    a_lost_reply_is_resent_under_the_same_key_and_acts_once,
    a_refusal_is_not_done_unless_an_earlier_attempt_may_have_arrived,
    a_409_or_a_5xx_is_never_taken_for_not_done,
    an_attempt_that_provably_queued_nothing_raises_no_doubt,
    a_lost_settlement_is_unknown_until_a_late_frame_replaces_it,
    a_new_frame_replaces_the_verdict_and_a_copy_of_an_old_one_does_not,
    an_unknown_verdict_names_the_gap_that_may_have_swallowed_its_frame,
    a_stream_that_ends_for_good_wakes_the_waiter_at_once,
    a_bad_api_key_is_told_apart_and_sends_nothing,
    an_unreachable_server_is_not_done,
);

async fn each_status_gives_its_verdict_and_the_whole_frame_is_kept(env: TestEnv) {
    use Verdict::{Done, NotDone, Unknown};
    let client = env.client().await;
    let statuses = [
        "succeeded",
        "failed",
        "expired",
        "cancelled",
        "ambiguous",
        "no_effect",
        "brand_new",
    ];
    for (status, verdict) in statuses
        .into_iter()
        .zip([Done, NotDone, NotDone, NotDone, Unknown, Unknown, Unknown])
    {
        env.sandbox.script([Plan::settle(status)]);
        let outcome = settle(&client, status).await;
        assert_eq!(
            (outcome.verdict(), outcome.reason(), outcome.adopted()),
            (verdict, None, false)
        );
        assert_eq!(
            outcome.command_id(),
            Some(&*env.sandbox.command(status).unwrap().command_id)
        );
        let settlement = outcome.settlement().unwrap();
        assert!(
            settlement.status() == Status::from(status) && settlement.json().contains("namePhoto")
        );
    }
}

async fn a_settlement_that_comes_before_its_202_is_not_lost(env: TestEnv) {
    let client = env.client().await;
    env.sandbox.script([Plan::succeed().before_reply()]);
    assert_eq!(settle(&client, "early").await.verdict(), Verdict::Done);
}

async fn a_lost_reply_is_resent_under_the_same_key_and_acts_once(env: TestEnv) {
    let client = ready(env.builder().await.request_timeout(5 * SHORT)).await;
    for (key, plan) in [
        ("closed", Plan::succeed().lose_reply()),
        ("stalled", Plan::succeed().stall_reply()),
    ] {
        // It settles long before the resend, whose adopted 202 brings no frame.
        env.sandbox.script([plan]);
        let outcome = settle(&client, key).await;
        assert_eq!(
            (
                outcome.verdict(),
                outcome.adopted(),
                env.sandbox.sent_with_text(key)
            ),
            (Verdict::Done, true, 1)
        );
    }
}

async fn a_refusal_is_not_done_unless_an_earlier_attempt_may_have_arrived(env: TestEnv) {
    let client = env.client().await;
    for status in [422, 403, 404] {
        let refuse = Plan::refuse(Refusal::new(status));
        env.sandbox
            .script([refuse.clone(), Plan::succeed().lose_reply(), refuse]);
        for (key, verdict) in [
            (format!("clean {status}"), Verdict::NotDone),
            (format!("lost {status}"), Verdict::Unknown),
        ] {
            let outcome = settle(&client, &key).await;
            assert_eq!((outcome.verdict(), outcome.command_id()), (verdict, None));
            let reason = outcome.reason().unwrap().to_string();
            assert!(reason.contains(&format!("HTTP {status}")));
            assert_eq!(
                reason.contains("may have gone out"),
                verdict == Verdict::Unknown
            );
        }
    }
}

async fn a_409_or_a_5xx_is_never_taken_for_not_done(env: TestEnv) {
    let client = env.client().await;
    for status in [409, 500, 504, 408, 303, 200] {
        let queued_unheard = Plan::succeed().reply_with(Refusal::new(status));
        env.sandbox.script([
            queued_unheard.clone(),
            Plan::succeed(),
            queued_unheard,
            Plan::refuse(Refusal::new(422)),
        ]);
        assert_eq!(
            settle(&client, &format!("adopted {status}"))
                .await
                .verdict(),
            Verdict::Done
        );
        assert_eq!(
            settle(&client, &format!("refused {status}"))
                .await
                .verdict(),
            Verdict::Unknown
        );
    }
    assert_eq!(env.sandbox.stats().sent, 12);
}

async fn an_attempt_that_provably_queued_nothing_raises_no_doubt(env: TestEnv) {
    use std::sync::atomic::{AtomicUsize, Ordering};
    let (address, dials) = (env.sandbox.server().address(), AtomicUsize::new(0));
    // The first dial is the lane's; the second, the POST's, is refused.
    let connector = mapier_commands::Connector::builder().dialer(move |_, _| {
        let is_refused = dials.fetch_add(1, Ordering::Relaxed) == 1;
        async move {
            if is_refused {
                Err(std::io::ErrorKind::ConnectionRefused.into())
            } else {
                tokio::net::TcpStream::connect(address).await
            }
        }
    });
    let client = ready(
        Client::builder(
            env.account().with_connector(connector.build()),
            env.ledger().await,
        )
        .lanes(1),
    )
    .await;
    env.sandbox.script([
        Plan::refuse(Refusal::new(429).retry_after(0)),
        Plan::refuse(Refusal::new(422)),
    ]);
    assert_eq!(settle(&client, "k").await.verdict(), Verdict::NotDone);
    assert_eq!(env.sandbox.stats().posts, 2);
}

async fn a_lost_settlement_is_unknown_until_a_late_frame_replaces_it(env: TestEnv) {
    let client = ready(env.builder().await.timeout(10 * SHORT)).await;
    env.sandbox.script([Plan::succeed().lose_frame()]);
    let outcome = settle(&client, "k").await;
    assert_eq!(outcome.verdict(), Verdict::Unknown);
    assert!(
        matches!(
            outcome.reason(),
            Some(Reason::NoSettlement { gap: None, .. })
        ),
        "{outcome}"
    );

    env.sandbox.repeat_settlement("k");
    assert_eq!(
        wait_for_entry(&client, "k", |entry| entry.verdict() == Some(Verdict::Done))
            .await
            .reason(),
        None
    );
    assert_eq!(
        (
            settle(&client, "k").await.verdict(),
            env.sandbox.stats().posts
        ),
        (Verdict::Done, 1)
    );
}

async fn a_new_frame_replaces_the_verdict_and_a_copy_of_an_old_one_does_not(env: TestEnv) {
    let client = env.client().await;
    env.sandbox.script([Plan::settle("ambiguous")]);
    let first = settle(&client, "k").await;
    env.sandbox.settle("k", &Plan::succeed());
    wait_for_entry(&client, "k", |entry| entry.verdict() == Some(Verdict::Done)).await;

    env.sandbox
        .emit("command", first.settlement().unwrap().json());
    assert_eq!(
        settle(&client, "after the copy").await.verdict(),
        Verdict::Done
    );
    let entry = closed(&client, "k").await;
    assert_eq!(
        (entry.verdict(), entry.revision()),
        (Some(Verdict::Done), 2)
    );
}

async fn an_unknown_verdict_names_the_gap_that_may_have_swallowed_its_frame(env: TestEnv) {
    let client = ready(env.builder().await.timeout(10 * SHORT)).await;
    env.sandbox.script([Plan::succeed().hold()]);
    let handle = client.send("k", text("k")).await.unwrap();
    handle.accepted().await.unwrap();
    env.sandbox
        .configure(|settings| settings.refuse_streams = Some(Refusal::new(503)));
    env.sandbox.drop_streams();

    let outcome = handle.settled().await.unwrap();
    assert!(
        matches!(
            outcome.reason(),
            Some(Reason::NoSettlement { gap: Some(_), .. })
        ),
        "{outcome}"
    );
    assert!(
        outcome
            .to_string()
            .starts_with("unknown: no settlement came in time; the stream was down from 20")
    );
}

async fn a_stream_that_ends_for_good_wakes_the_waiter_at_once(env: TestEnv) {
    let client = env.client().await;
    let mut events = client.lane_events();
    env.sandbox
        .script([Plan::succeed().hold(), Plan::succeed().stall_reply()]);
    let mut handles = Vec::new();
    for key in ["queued", "posting", "behind"] {
        handles.push(client.send(key, text(key)).await.unwrap());
    }
    env.sandbox.wait_until(|stats| stats.posts == 2).await;
    env.sandbox
        .configure(|settings| settings.api_keys = vec!["another".to_owned()]);
    env.sandbox.drop_streams();

    for (handle, verdict) in
        handles
            .iter()
            .zip([Verdict::Unknown, Verdict::Unknown, Verdict::NotDone])
    {
        let outcome = handle.settled().await.unwrap();
        assert_eq!(
            (outcome.verdict(), outcome.reason()),
            (verdict, Some(&Reason::Unauthenticated))
        );
    }
    while !matches!(
        events.next().await.unwrap(),
        Event::Ended(Error::Unauthenticated)
    ) {}
    assert!(events.next().await.is_none());
    assert_eq!(
        client.entry("queued").await.unwrap().unwrap().stage(),
        Stage::Queued,
        "it is left for the next client"
    );
}

async fn a_bad_api_key_is_told_apart_and_sends_nothing(env: TestEnv) {
    let account = Account::new(&env.sandbox.url(), "wrong").unwrap();
    let client = Client::connect(account, env.ledger().await).await.unwrap();
    assert!(matches!(client.ready().await, Err(Error::Unauthenticated)));
    assert!(matches!(
        client.send("k", text("k")).await,
        Err(Error::Unauthenticated)
    ));
    assert_eq!(env.sandbox.stats().posts, 0);
}

async fn an_unreachable_server_is_not_done(env: TestEnv) {
    let refuse =
        async |_, _| Err::<tokio::net::TcpStream, _>(std::io::ErrorKind::ConnectionRefused.into());
    let account = Account::new(&env.sandbox.url(), API_KEY)
        .unwrap()
        .with_connector(mapier_commands::Connector::builder().dialer(refuse).build());
    let client = Client::builder(account, env.ledger().await)
        .timeout(SHORT)
        .connect()
        .await
        .unwrap();
    let outcome = settle(&client, "k").await;
    assert_eq!(outcome.verdict(), Verdict::NotDone);
    assert!(
        matches!(outcome.reason(), Some(Reason::NoStream { cause, .. }) if cause.contains("cannot connect")),
        "{outcome}"
    );
    assert!(matches!(
        client.ready().await,
        Err(Error::StreamDown { .. })
    ));
}
