//! Several workers on one ledger.

use futures_util::StreamExt;
use mapier_commands::{Client, Command, Event, Verdict};
use mapier_sandbox::{Plan, Refusal};

use crate::support::{Backend, Fault, TestEnv, When, closed, ready, text, until, wait_for_entry};

on_every_database!(
    two_workers_on_one_batch_both_report_every_verdict_and_post_once,
    opposite_orders_in_one_conversation_do_not_wait_for_each_other,
    rows_that_two_workers_record_go_in_the_order_of_the_file,
    a_waiter_wakes_when_another_worker_hears_its_settlement,
    a_key_can_be_followed_from_any_worker,
    single_messages_of_two_workers_keep_their_order_in_a_conversation,
    a_settlement_and_its_202_that_two_workers_store_at_once_find_each_other,
    a_gap_is_a_time_when_no_worker_had_a_lane,
    a_rolling_restart_under_a_cap_of_three_connections_loses_no_verdict,
);

async fn run_batch(client: &Client, rows: impl Iterator<Item = (String, Command)>) -> usize {
    let is_done = |(_, outcome): &(_, Result<mapier_commands::Outcome, _>)| {
        outcome.as_ref().unwrap().verdict() == Verdict::Done
    };
    client
        .send_all(rows)
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .filter(is_done)
        .count()
}

async fn two_workers_on_one_batch_both_report_every_verdict_and_post_once(env: TestEnv) {
    let (first, second) = (env.client().await, env.client().await);
    let rows = || {
        (0..300).map(|number| {
            (
                number.to_string(),
                Command::text((number % 30).to_string(), "hello"),
            )
        })
    };
    assert_eq!(
        tokio::join!(run_batch(&first, rows()), run_batch(&second, rows())),
        (300, 300)
    );
    assert_eq!(env.sandbox.stats().posts, 300);
}

async fn opposite_orders_in_one_conversation_do_not_wait_for_each_other(env: TestEnv) {
    let (first, second) = (env.client().await, env.client().await);
    let rows = || (0..40).map(|number| (number.to_string(), text("hello")));
    assert_eq!(
        tokio::join!(run_batch(&first, rows()), run_batch(&second, rows().rev())),
        (40, 40)
    );
    assert_eq!(env.sandbox.stats().posts, 40);
}

/// Rows of one conversation, whose texts are their keys.
fn rows<const N: usize>(keys: [&str; N]) -> impl Iterator<Item = (String, Command)> + use<N> {
    keys.map(|key| (key.to_owned(), text(key))).into_iter()
}

fn sent_keys(env: &TestEnv) -> Vec<String> {
    let commands = env.sandbox.commands().into_iter();
    commands.map(|command| command.key).collect()
}

async fn rows_that_two_workers_record_go_in_the_order_of_the_file(env: TestEnv) {
    let (early, late) = (env.killable(|it| it).await, env.killable(|it| it).await);
    early.client.ready().await.unwrap();
    (early.injector).arm(0, "first", When::BeforeCommit, Fault::Freeze);
    (late.injector).arm(0, "first", When::AfterCommit, Fault::Freeze);
    // One reads both rows. The other then reads the first, and records it sooner.
    let overtake = async {
        until(|| early.injector.injected_fault().is_some()).await;
        let thaw = async {
            until(|| late.injector.injected_fault().is_some()).await;
            early.injector.thaw();
            wait_for_entry(&early.client, "second", |_| true).await;
            tokio::time::sleep(crate::support::SHORT).await;
            late.injector.thaw();
        };
        tokio::join!(run_batch(&late.client, rows(["first"])), thaw).0
    };
    let both = run_batch(&early.client, rows(["first", "second"]));
    assert_eq!(tokio::join!(both, overtake), (2, 1));
    assert_eq!(sent_keys(&env), ["first", "second"]);
}

#[tokio::test]
async fn two_workers_that_each_hold_the_others_first_row_both_finish() {
    let env = TestEnv::new(Backend::Sqlite).await;
    let limit_streams = |limit| env.sandbox.configure(|it| it.max_streams = limit);
    // Nothing is sent while no lane is up.
    limit_streams(Some(0));
    let (one, other) = (env.killable(|it| it).await, env.killable(|it| it).await);
    let ones = tokio::spawn(async move { run_batch(&one.client, rows(["a", "b"])).await });
    wait_for_entry(&other.client, "b", |_| true).await;
    let others = tokio::spawn(async move { run_batch(&other.client, rows(["b", "a"])).await });
    env.sql(
        "UPDATE mapier_commands SET version = 1,
            owner = (SELECT id FROM mapier_workers WHERE id <> owner) WHERE key = 'a'",
    )
    .await;
    limit_streams(None);
    let (ones, others) = crate::support::with_deadline(async { tokio::join!(ones, others) }).await;
    assert_eq!((ones.unwrap(), others.unwrap()), (2, 2));
    assert_eq!(env.sandbox.stats().posts, 2);
}

async fn a_waiter_wakes_when_another_worker_hears_its_settlement(env: TestEnv) {
    let _listener = ready(env.builder().await.lanes(1)).await;
    env.sandbox
        .configure(|settings| settings.refuse_streams = Some(Refusal::new(429)));
    let deaf = env.client().await;
    assert_eq!(
        crate::support::settle(&deaf, "k").await.verdict(),
        Verdict::Done
    );
    assert_eq!(env.sandbox.stats().streams_opened, 1);
}

async fn a_key_can_be_followed_from_any_worker(env: TestEnv) {
    let (sender, follower) = (env.client().await, env.client().await);
    env.sandbox.script([Plan::succeed().hold()]);
    sender.send("k", text("k")).await.unwrap();
    let handle = follower.follow("k").await.unwrap().unwrap();
    handle.accepted().await.unwrap();
    env.sandbox.settle("k", &Plan::succeed());
    assert_eq!(handle.settled().await.unwrap().verdict(), Verdict::Done);
    assert!(follower.follow("never used").await.unwrap().is_none());
}

async fn a_gap_is_a_time_when_no_worker_had_a_lane(env: TestEnv) {
    let first = ready(env.builder().await.lanes(1)).await;
    let _second = ready(env.builder().await.lanes(1)).await;
    assert_eq!(
        crate::support::settle(&first, "a sign of life on both lanes")
            .await
            .verdict(),
        Verdict::Done
    );
    let mut events = first.lane_events();
    env.sandbox.drop_stream();
    while !matches!(events.next().await.unwrap(), Event::LaneUp { .. }) {}
    assert_eq!(
        crate::support::settle(&first, "another").await.verdict(),
        Verdict::Done
    );

    let cut_at = mapier_commands::Timestamp::now();
    env.sandbox.drop_streams();
    let gap = loop {
        if let Event::Gap(gap) = events.next().await.unwrap() {
            break gap;
        }
    };
    assert!(
        gap.to.as_millisecond() >= cut_at.as_millisecond() - 5,
        "the first drop made no gap: {gap}"
    );
}

async fn a_rolling_restart_under_a_cap_of_three_connections_loses_no_verdict(env: TestEnv) {
    env.sandbox.configure(|settings| {
        settings.max_streams = Some(3);
        settings.mix = vec![(1, Plan::succeed().after(crate::support::SHORT))];
    });
    let mut workers = std::collections::VecDeque::from([
        env.client().await,
        env.client().await,
        env.client().await,
    ]);
    let mut keys = Vec::new();
    for _ in 0..3 {
        env.sandbox
            .wait_until(|stats| stats.streams_open == 3)
            .await;
        for worker in workers.iter().cycle().take(60) {
            keys.push(keys.len().to_string());
            let key = keys.last().unwrap();
            worker.send(key, Command::text(key, key)).await.unwrap();
        }
        workers
            .pop_front()
            .unwrap()
            .shutdown(std::time::Duration::ZERO)
            .await
            .unwrap();
        workers.push_back(env.client().await);
    }
    for key in &keys {
        assert_eq!(
            closed(&workers[0], key).await.verdict(),
            Some(Verdict::Done),
            "{key}"
        );
    }
    assert_eq!(env.sandbox.stats().sent, keys.len());
}

async fn single_messages_of_two_workers_keep_their_order_in_a_conversation(env: TestEnv) {
    let (first, second) = (env.client().await, env.client().await);
    env.sandbox
        .script([Plan::lose_request(), Plan::lose_request()]);
    let mut last = None;
    for (number, worker) in [&first, &second].into_iter().cycle().take(6).enumerate() {
        last = Some(
            worker
                .send(&number.to_string(), text("hello"))
                .await
                .unwrap(),
        );
    }
    assert_eq!(
        last.unwrap().settled().await.unwrap().verdict(),
        Verdict::Done
    );
    let keys: Vec<_> = env
        .sandbox
        .commands()
        .into_iter()
        .map(|command| command.key)
        .collect();
    assert_eq!(keys, ["0", "1", "2", "3", "4", "5"]);
}

async fn a_settlement_and_its_202_that_two_workers_store_at_once_find_each_other(env: TestEnv) {
    let _listener = ready(env.builder().await.lanes(1)).await;
    env.sandbox.configure(|settings| {
        settings.refuse_streams = Some(Refusal::new(429));
        settings.settle_delay = std::time::Duration::ZERO;
    });
    // Shorter than the sweep that would mend a miss.
    let deaf = ready(
        env.builder()
            .await
            .timeout(std::time::Duration::from_secs(15)),
    )
    .await;
    let rows = (0..300).map(|number| {
        (
            number.to_string(),
            Command::text((number % 8).to_string(), "hello"),
        )
    });
    assert_eq!(run_batch(&deaf, rows).await, 300);
}
