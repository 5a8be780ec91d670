//! When POSTs leave, and in what order.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use mapier_commands::{Account, Client, Command, Connector, Error, Reason, Stage, Verdict};
use mapier_sandbox::{API_KEY, Listen, Plan, Refusal, Sandbox, Settings};

use crate::support::{LONG, SHORT, TestEnv, closed, ready, settle, text};

on_every_database!(
    a_first_attempt_waits_for_a_slow_stream,
    commands_to_one_conversation_are_posted_in_order_through_faults,
    posts_are_bounded_and_a_429_holds_them_all,
    dropping_the_future_or_the_client_loses_nothing,
    a_shutdown_finishes_what_is_open_and_an_interrupt_only_what_has_begun,
    sending_works_over_tls,
);

async fn a_first_attempt_waits_for_a_slow_stream(env: TestEnv) {
    env.sandbox
        .configure(|settings| settings.open_delay = 2 * SHORT);
    let client = env.builder().await.connect().await.unwrap();
    assert_eq!(settle(&client, "k").await.verdict(), Verdict::Done);
}

async fn commands_to_one_conversation_are_posted_in_order_through_faults(env: TestEnv) {
    let client = env.client().await;
    let faults = [
        Plan::lose_request(),
        Plan::succeed().lose_reply(),
        Plan::refuse(Refusal::new(503)),
    ];
    env.sandbox.configure(|settings| {
        settings.mix = faults
            .map(|plan| (1, plan))
            .into_iter()
            .chain([(40, Plan::succeed())])
            .collect();
    });
    let rows = (0..300).map(|number| {
        (
            format!("{number:03}"),
            Command::text(format!("conversation {}", number % 5), "hello"),
        )
    });
    let outcomes: Vec<_> = client.send_all(rows).collect().await;
    assert!(outcomes.iter().all(|(key, outcome)| {
        outcome
            .as_ref()
            .is_ok_and(|outcome| outcome.verdict() == Verdict::Done && outcome.key() == key)
    }));

    let mut commands = env.sandbox.commands();
    assert_eq!((commands.len(), outcomes.len()), (300, 300));
    commands.sort_by_key(|command| command.conversation.clone());
    assert!(
        commands.is_sorted_by_key(|command| (command.conversation.clone(), command.key.clone()))
    );
}

async fn posts_are_bounded_and_a_429_holds_them_all(env: TestEnv) {
    let client = ready(env.builder().await.concurrency(3)).await;
    env.sandbox.script([
        Plan::succeed().stall_reply(),
        Plan::succeed().stall_reply(),
        Plan::refuse(Refusal::new(429).retry_after(1)),
    ]);
    for number in 0..8 {
        client
            .send(
                &number.to_string(),
                Command::text(number.to_string(), "hello"),
            )
            .await
            .unwrap();
    }
    env.sandbox.wait_until(|stats| stats.queued == 8).await;
    let posts = env.sandbox.command_requests();
    assert!(
        posts[3].at >= posts[2].at + Duration::from_secs(1),
        "{posts:?}"
    );
}

async fn dropping_the_future_or_the_client_loses_nothing(env: TestEnv) {
    let client = env.client().await;
    drop(client.send("k", text("k")).now_or_never());
    drop(client);
    env.sandbox
        .wait_until(|stats| stats.sent == 1 && stats.streams_open == 0)
        .await;
    assert_eq!(
        env.ledger().await.find("k").await.unwrap()[0].verdict(),
        Some(Verdict::Done)
    );
}

async fn a_shutdown_finishes_what_is_open_and_an_interrupt_only_what_has_begun(env: TestEnv) {
    let client = env.client().await;
    client.send("drained", text("drained")).await.unwrap();
    client.shutdown(LONG).await.unwrap();
    assert_eq!(
        client.entry("drained").await.unwrap().unwrap().verdict(),
        Some(Verdict::Done)
    );
    assert!(matches!(
        client.send("late", text("late")).await,
        Err(Error::ShutDown)
    ));

    let client = env.client().await;
    env.sandbox.script([Plan::succeed().hold().stall_reply()]);
    let (begun, behind) = (
        client.send("begun", text("begun")).await.unwrap(),
        client.send("behind", text("behind")).await.unwrap(),
    );
    env.sandbox.wait_until(|stats| stats.queued == 2).await;
    client.interrupt(SHORT).await.unwrap();
    for (handle, stage) in [(begun, Stage::Attempted), (behind, Stage::Recorded)] {
        let outcome = handle.settled().await.unwrap();
        assert_eq!(
            (outcome.verdict(), outcome.reason(), outcome.stage()),
            (Verdict::Unknown, Some(&Reason::ShutDown), stage)
        );
    }

    let successor = env.client().await;
    env.sandbox.settle("begun", &Plan::succeed());
    for key in ["begun", "behind"] {
        assert_eq!(
            (
                closed(&successor, key).await.verdict(),
                env.sandbox.sent_with_text(key)
            ),
            (Some(Verdict::Done), 1)
        );
    }
}

async fn sending_works_over_tls(env: TestEnv) {
    let sandbox = Sandbox::start_with(Listen::default().tls(true), Settings::default())
        .await
        .unwrap();
    let account = Account::new(&sandbox.url(), API_KEY).unwrap();
    let connector = Connector::builder()
        .extra_ca_pem(sandbox.server().ca_pem().unwrap().as_bytes())
        .unwrap()
        .build();
    let client = Client::connect(account.with_connector(connector), env.ledger().await)
        .await
        .unwrap();
    assert_eq!(settle(&client, "k").await.verdict(), Verdict::Done);
}
