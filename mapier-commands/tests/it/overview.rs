//! What a status page reads, and the ways to end a delivery that webhooks use.

use std::time::Duration;

use mapier_commands::{Client, Command, Finding, Overview, Schedule, Subscription};
use mapier_sandbox::Plan;

use crate::support::{TestEnv, closed, ready};

on_every_database!(
    a_batch_is_counted_through_sending_resolving_retrying_and_cancelling,
    a_parked_item_is_listed_and_offered_again_by_its_id,
    an_item_that_is_given_back_counts_no_try_and_one_that_steps_aside_holds_up_no_other,
);

async fn enqueue(env: &TestEnv, batch: &str, keys: &[&str]) {
    let mut schedule = Schedule::default();
    schedule.batch = Some(batch.to_owned());
    let rows = keys
        .iter()
        .map(|key| ((*key).to_owned(), Command::text("c", *key)));
    let ledger = env.ledger().await;
    ledger
        .enqueue(&env.account(), &rows.collect::<Vec<_>>(), &schedule)
        .await
        .unwrap();
}

/// Each batch's name with its total, done, not done and unknown.
async fn counts(client: &Client) -> Vec<(String, [u64; 4])> {
    let batches = client.overview().await.unwrap().batches.into_iter();
    batches
        .map(|it| (it.name, [it.total, it.done, it.not_done, it.unknown]))
        .collect()
}

async fn a_batch_is_counted_through_sending_resolving_retrying_and_cancelling(env: TestEnv) {
    let (watcher, ledger) = (env.client().await, env.ledger().await);
    enqueue(&env, "sale", &["good", "bad", "doubtful"]).await;
    assert_eq!(counts(&watcher).await, [("sale".into(), [3, 0, 0, 0])]);
    assert_eq!(watcher.overview().await.unwrap().open_count, 3);

    env.sandbox.script([
        Plan::succeed(),
        Plan::settle("expired"),
        Plan::settle("ambiguous"),
    ]);
    let server = ready(env.builder().await.serve_outbox(true)).await;
    let (bad, doubtful) = (
        closed(&server, "bad").await,
        closed(&server, "doubtful").await,
    );
    closed(&server, "good").await;
    assert_eq!(counts(&watcher).await, [("sale".into(), [3, 1, 1, 1])]);
    let Overview {
        unknown,
        unknown_count,
        ..
    } = watcher.overview().await.unwrap();
    assert_eq!((unknown.len(), unknown_count), (1, 1));
    assert_eq!(
        (&*unknown[0].key, unknown[0].text.as_deref()),
        ("doubtful", Some("doubtful"))
    );
    server.shutdown(Duration::ZERO).await.unwrap();

    ledger
        .resolve(&doubtful, Finding::Done, "seen")
        .await
        .unwrap();
    ledger.retry(&bad).await.unwrap();
    enqueue(&env, "news", &["one", "two"]).await;
    ledger.cancel_batch("news").await.unwrap();
    let unfinished_first = [("sale".into(), [3, 2, 0, 0]), ("news".into(), [2, 0, 2, 0])];
    assert_eq!(counts(&watcher).await, unfinished_first);
    assert!(watcher.overview().await.unwrap().unknown.is_empty());
}

async fn a_parked_item_is_listed_and_offered_again_by_its_id(env: TestEnv) {
    let subscription = Subscription::inbox().max_tries(1);
    let client = ready(env.builder().await.subscribe(&subscription)).await;
    let mut inbox = client.subscribe(&subscription).await.unwrap();
    env.sandbox.inbound("c", &"é".repeat(2000));
    inbox
        .next()
        .await
        .unwrap()
        .retry_after(Duration::ZERO)
        .await
        .unwrap();
    env.sandbox.inbound("c", "another");
    inbox.next().await.unwrap().ack().await.unwrap();

    let Overview {
        parked,
        parked_count,
        ..
    } = client.overview().await.unwrap();
    assert_eq!(
        (parked.len(), parked_count, &*parked[0].name),
        (1, 1, "message")
    );
    assert!(parked[0].data.ends_with("é…"));
    assert!(!client.unpark("no\0such").await.unwrap());
    assert!(client.unpark(&parked[0].id).await.unwrap());
    assert_eq!(inbox.next().await.unwrap().id(), parked[0].id);
}

async fn an_item_that_is_given_back_counts_no_try_and_one_that_steps_aside_holds_up_no_other(
    env: TestEnv,
) {
    let subscription = Subscription::inbox().order_by("/conversationId");
    let client = ready(env.builder().await.subscribe(&subscription)).await;
    let mut inbox = client.subscribe(&subscription).await.unwrap();
    let [first, second] = ["first", "second"].map(|text| env.sandbox.inbound("c", text));
    assert!(inbox.next().await.unwrap().give_back().await.unwrap());

    let again = inbox.next().await.unwrap();
    assert_eq!((again.external_id(), again.tries()), (Some(&*first), 1));
    assert!(again.step_aside(Duration::from_secs(3600)).await.unwrap());
    assert_eq!(inbox.next().await.unwrap().external_id(), Some(&*second));
}
