//! What is loaded at once is bounded in bytes: no further row is taken once there are 16 MiB.

use std::time::Duration;

use mapier_commands::{Client, Command, Entry, Event, Filter, Schedule, Subscription, Verdict};

use crate::support::{Backend, DAY, TestEnv, ready, settle, with_deadline};

const MIB: usize = 1 << 20;

on_every_database!(shared:
    queues_and_the_event_log_load_large_events_a_few_at_a_time,
    lists_and_claims_load_large_commands_a_few_at_a_time,
);

/// Emits each event once the client has heard the one before, so that the sandbox holds few.
async fn emit_large_events(env: &TestEnv, client: &Client, count: usize, size: usize) {
    let mut events = client.events();
    for number in 0..count {
        let padding = "x".repeat(size);
        let data = format!(r#"{{"number":{number},"padding":"{padding}"}}"#);
        env.sandbox.emit("large", &data);
        while !matches!(events.next().await.unwrap(), Event::Frame { .. }) {}
    }
}

async fn queues_and_the_event_log_load_large_events_a_few_at_a_time(env: TestEnv) {
    let client = ready(env.builder().await.lanes(1)).await;
    let terms = Subscription::events("large").lease(DAY).max_tries(1);
    let mut queue = client.subscribe(&terms).await.unwrap();
    let mut log = client.event_log(DAY).await.unwrap();
    emit_large_events(&env, &client, 6, 6 * MIB).await;

    assert_eq!(log.next_page(0).await.unwrap().entries.len(), 1);
    assert_eq!(log.last_number().await.unwrap(), 3);
    assert_eq!(log.read(0, 7 * MIB).await.unwrap().entries.len(), 2);

    let first = queue.next_batch(1000).await.unwrap();
    let second = queue.next_batch(1000).await.unwrap();
    assert_eq!((first.len(), second.len()), (3, 3));
    for event in first.into_iter().chain(second) {
        event.retry_after(Duration::ZERO).await.unwrap();
    }
    let parked = "SELECT count(*) FROM mapier_items WHERE state = 'parked'";
    tokio::select! {
        event = queue.next_batch(1000) => panic!("{event:?} has had its tries"),
        () = env.until_sql(parked, &["6"]) => {}
    }
    assert_eq!(queue.parked(1000).await.unwrap().len(), 3);
}

async fn lists_and_claims_load_large_commands_a_few_at_a_time(env: TestEnv) {
    let (ledger, account) = (env.ledger().await, env.account());
    let rows: Vec<_> = (0..20)
        .map(|n| (format!("key-{n:02}"), Command::text("ann", "x".repeat(MIB))))
        .collect();
    let entries = ledger.enqueue(&account, &rows, &Schedule::default()).await;
    assert!(entries.unwrap().iter().all(Result::is_ok));
    ledger.cancel("key-19").await.unwrap();

    // The query for the open entries is cut short, and the cancelled one comes after those it left out.
    let mut filter = Filter::default();
    filter.verdicts = vec![None, Some(Verdict::NotDone)];
    let first = ledger.list_where(&filter, None, 1000).await.unwrap();
    let second = ledger.list_where(&filter, first.next, 1000).await.unwrap();
    assert_eq!((first.entries.len(), second.next), (16, None));
    let listed = first.entries.iter().chain(&second.entries);
    assert!(listed.map(Entry::key).eq(rows.iter().map(|it| &it.0)));

    let as_if_left_by_a_send = "UPDATE mapier_commands SET origin = 'send', claim_group = 'recovery' WHERE verdict IS NULL";
    env.sql(as_if_left_by_a_send).await;
    let client = ready(env.builder().await.recover(false)).await;
    assert_eq!(client.recover().await.unwrap().len(), 16);
    assert_eq!(client.recover().await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_subscriber_that_never_reads_keeps_only_the_newest_64_mib() {
    with_deadline(async {
        let env = TestEnv::new(Backend::Memory).await;
        let client = ready(env.builder().await.lanes(1)).await;
        let mut unread = client.events();
        emit_large_events(&env, &client, 12, 6 * MIB).await;
        assert_eq!(settle(&client, "k").await.verdict(), Verdict::Done);
        let lagged = unread.next().await;
        assert!(matches!(lagged, Some(Event::Lagged { missed: 2, .. })));
    })
    .await;
}
