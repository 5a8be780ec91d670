//! Drops, and what the next connection carries.

use std::sync::Arc;

use mapier_stream::{Backoff, Cause, Error, Event, EventSource, Request, TransportErrorKind};
use tokio::time::Instant;

use crate::peer::{Peer, closed_port, hasty, read};
use crate::secs;

fn is_transport(cause: &Cause, kind: TransportErrorKind) -> bool {
    matches!(cause, Cause::Transport(error) if error.kind() == kind)
}

#[tokio::test]
async fn a_refused_connect_is_reported_and_retried() {
    let (socket, address) = closed_port();
    let mut reader = read(
        EventSource::builder(Request::get(&format!("http://{address}")).unwrap()).policy(hasty()),
    );
    assert!(is_transport(
        &reader.disconnect().await.0,
        TransportErrorKind::Connect
    ));
    socket.listen(1).unwrap().accept().await.unwrap();
}

#[tokio::test]
async fn each_kind_of_drop_is_reported_and_leads_to_one_new_attempt() {
    for resets in [false, true] {
        let mut peer = Peer::tcp_closing(resets).await;
        let mut reader = read(peer.get().policy(hasty()));

        let mut call = peer.stream().await;
        call.raw("0\r\n\r\n").await;
        assert!(matches!(reader.disconnect().await.0, Cause::Ended));

        for last_words in ["", "10\r\ndata: cut", "not a chunk\r\n"] {
            let mut call = peer.stream().await;
            call.send("data: a\n\n").await;
            assert_eq!(reader.data().await, "a");
            call.raw(last_words).await;
            drop(call);
            assert!(is_transport(
                &reader.disconnect().await.0,
                TransportErrorKind::Interrupted
            ));
        }

        peer.accept().await.raw("not HTTP\r\n\r\n").await;
        assert!(is_transport(
            &reader.disconnect().await.0,
            TransportErrorKind::Interrupted
        ));
        let mut call = peer.stream().await;
        call.send("data: b\n\n").await;
        assert_eq!(reader.data().await, "b");
        assert!(peer.has_no_caller());
    }
}

#[tokio::test]
async fn every_event_comes_before_the_close_that_follows_it() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get());
    let events: Vec<_> = (0..1000)
        .map(|number| format!("data: {number}\n\n"))
        .collect();
    peer.stream().await.finish(events.concat()).await;
    for number in 0..1000 {
        assert_eq!(reader.data().await, number.to_string());
    }
    reader.disconnect().await;
}

#[tokio::test]
async fn a_half_frame_leaves_no_trace_on_the_next_connection() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().policy(hasty()));
    peer.stream()
        .await
        .finish(b"id: 1\ndata: a\n\nid: 2\nevent: x\ndata: b\n\xF0\x9F")
        .await;
    let mut call = peer.stream().await;
    assert_eq!(call.header("last-event-id"), Some("1"));
    call.send("\u{FEFF}data: c\n\n").await;
    assert_eq!(reader.data().await, "a");
    reader.disconnect().await;
    let message = reader.message().await;
    assert_eq!(
        (message.name(), message.id(), message.data()),
        ("message", "1", "c")
    );
}

#[tokio::test]
async fn the_last_event_id_follows_the_standard_across_connections() {
    let mut peer = Peer::tcp().await;
    let _reader = read(peer.get().policy(hasty()).last_event_id("start"));
    let mut call = peer.stream().await;
    assert_eq!(call.header("last-event-id"), Some("start"));
    for (sent, resumed_from) in [
        ("data: no id\n\n", Some("start")),
        ("id: 1\ndata: a\n\nid: 2\0\ndata: b\n\n", Some("1")),
        ("id: without data\n\n", Some("without data")),
        ("id: é…\ndata: c\n\n", Some("é…")),
        ("id:\ndata: d\n\n", None),
    ] {
        call.finish(sent).await;
        call = peer.stream().await;
        assert_eq!(call.header("last-event-id"), resumed_from);
    }
}

#[tokio::test]
async fn a_last_event_id_header_is_only_the_starting_place() {
    let mut peer = Peer::tcp().await;
    let request = Request::get(&peer.url)
        .unwrap()
        .header("Last-Event-ID", "5")
        .unwrap();
    let _reader = read(peer.source(request).policy(hasty()));
    let call = peer.stream().await;
    assert_eq!(call.header("last-event-id"), Some("5"));
    call.finish("id\n\n").await;
    assert_eq!(peer.accept().await.header("last-event-id"), None);
}

#[test]
fn a_starting_id_cannot_inject_a_header() {
    assert!(
        Peer::memory()
            .get()
            .last_event_id("1\r\nX-Evil: 1")
            .build()
            .is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn retry_zero_causes_no_tight_loop() {
    let mut peer = Peer::memory();
    let _reader = read(peer.get());
    let start = Instant::now();
    for _ in 0..8 {
        peer.stream().await.finish("retry: 0\n\n").await;
    }
    assert!(start.elapsed() > secs(40));
}

#[tokio::test(start_paused = true)]
async fn a_retry_hint_outlives_its_connection() {
    let mut peer = Peer::memory();
    let mut reader = read(peer.get());
    for text in ["retry: 7000\n\n", "retry: soon\n\n"] {
        let call = peer.stream().await;
        tokio::time::sleep(secs(6)).await;
        call.finish(text).await;
        assert_eq!(reader.disconnect().await.1, secs(7));
    }
}

#[tokio::test(start_paused = true)]
async fn the_backoff_can_be_replaced_and_the_source_never_gives_up() {
    #[derive(Debug)]
    struct Linear;
    impl Backoff for Linear {
        fn delay(&self, step: u32, _: f64) -> std::time::Duration {
            secs(step.into())
        }
    }
    let mut policy = hasty();
    policy.backoff = Arc::new(Linear);
    let mut peer = Peer::memory();
    let mut reader = read(peer.get().policy(policy));
    for step in 0..100 {
        drop(peer.accept().await);
        assert_eq!(reader.disconnect().await.1, secs(step));
    }
    peer.stream().await.send("data: back\n\n").await;
    assert_eq!(reader.data().await, "back");
}

#[tokio::test]
async fn an_event_over_the_limit_stops_the_source_or_is_skipped() {
    let text = format!("id: 1\ndata: {}\n\ndata: small\n\n", "x".repeat(200));
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().max_event_size(100));
    let mut call = peer.stream().await;
    call.send(&text).await;
    assert!(matches!(reader.error().await, Error::EventTooLarge(_)));
    call.closed().await;

    let mut reader = read(peer.get().max_event_size(100).skip_oversized(true));
    peer.stream().await.send(&text).await;
    assert!(matches!(reader.next().await, Some(Ok(Event::Skipped(_)))));
    assert_eq!(reader.data().await, "small");
}

#[tokio::test]
async fn the_caller_can_force_a_new_connection_from_another_place() {
    let mut peer = Peer::tcp().await;
    let mut source = peer.get().policy(hasty()).build().unwrap();
    let (_, call) = tokio::join!(source.next(), peer.stream());
    source.reconnect();
    source.set_last_event_id("9");
    call.closed().await;
    let (_, call) = tokio::join!(source.next(), peer.stream());
    assert_eq!(call.header("last-event-id"), Some("9"));
}

#[tokio::test(start_paused = true)]
async fn long_polling_is_no_failure() {
    for (hint, waits) in [
        ("retry: 100\n", crate::millis(100)..=crate::millis(100)),
        ("", crate::millis(500)..=crate::secs(1)),
    ] {
        let mut peer = Peer::memory();
        let mut reader = read(peer.get());
        for _ in 0..10 {
            peer.stream()
                .await
                .finish(format!("{hint}data: a\n\n"))
                .await;
            assert_eq!(reader.data().await, "a");
            assert!(waits.contains(&reader.disconnect().await.1));
        }
    }
}
