//! `Events` and `Queue` as streams.

use std::time::Duration;

use futures_util::{FutureExt, Stream, StreamExt};
use mapier_commands::{Account, Client, Error, Event};
use mapier_sandbox::CONVERSATION;

use crate::support::{TestEnv, ready};

on_every_database!(
    a_queue_loses_no_item_to_dropped_polls_and_ends_at_a_shutdown,
    a_queue_goes_on_after_a_ledger_error,
    a_queue_ends_after_the_error_that_stopped_its_client,
    events_lose_none_to_dropped_polls_and_end_at_a_shutdown,
);

/// Drops each future after one poll, as a `select!` whose other branch wins does.
async fn next_by_dropped_polls<S: Stream + Unpin>(stream: &mut S) -> Option<S::Item> {
    loop {
        if let Some(item) = stream.next().now_or_never() {
            return item;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

async fn a_queue_loses_no_item_to_dropped_polls_and_ends_at_a_shutdown(env: TestEnv) {
    let client = env.client().await;
    let mut inbox = client.inbox().await.unwrap();
    for id in env.sandbox.inbound_burst(20).await {
        let message = next_by_dropped_polls(&mut inbox).await.unwrap().unwrap();
        assert_eq!((message.external_id(), message.tries()), (Some(&*id), 1));
        message.ack().await.unwrap();
    }
    let rest = tokio::spawn(inbox.count());
    client.shutdown(Duration::ZERO).await.unwrap();
    assert_eq!(rest.await.unwrap(), 0);
}

async fn a_queue_goes_on_after_a_ledger_error(env: TestEnv) {
    let (ledger, injector) = env.ledger_with_injector().await;
    let client = ready(Client::builder(env.account(), ledger.clone())).await;
    let mut inbox = client.inbox().await.unwrap();
    ledger.set_patience(Duration::ZERO);
    injector.set_full(true);
    let failed = StreamExt::next(&mut inbox).await;
    assert!(matches!(failed, Some(Err(Error::Ledger(_)))));

    injector.set_full(false);
    let id = env.sandbox.inbound(CONVERSATION, "hello");
    let message = StreamExt::next(&mut inbox).await.unwrap().unwrap();
    assert_eq!(message.external_id(), Some(&*id));
}

async fn a_queue_ends_after_the_error_that_stopped_its_client(env: TestEnv) {
    let account = Account::new(&env.sandbox.url(), "a-wrong-key").unwrap();
    let client = Client::connect(account, env.ledger().await).await.unwrap();
    let items: Vec<_> = client.inbox().await.unwrap().collect().await;
    assert!(matches!(items[..], [Err(Error::Unauthenticated)]));
}

async fn events_lose_none_to_dropped_polls_and_end_at_a_shutdown(env: TestEnv) {
    let client = env.client().await;
    let mut frames = client.events().filter_map(|event| match event {
        Event::Frame { frame, .. } => std::future::ready(Some(frame)),
        _ => std::future::ready(None),
    });
    for id in env.sandbox.inbound_burst(20).await {
        let frame = next_by_dropped_polls(&mut frames).await.unwrap();
        assert!(frame.json().contains(&id));
    }
    let rest = tokio::spawn(frames.count());
    client.shutdown(Duration::ZERO).await.unwrap();
    assert_eq!(rest.await.unwrap(), 0);
    assert!(client.events().next().await.is_none());
}
