//! Timeouts, slow readers and cancellation.

use futures_util::FutureExt;
use mapier_stream::{Cause, Connector, Event, Timeout};
use tokio::time::{Instant, sleep, timeout};

use crate::peer::{Peer, hasty, read};
use crate::{millis, secs};

#[tokio::test]
async fn a_silent_socket_is_closed_and_replaced() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().policy(hasty()).idle_timeout(Some(millis(200))));
    let mut call = peer.accept().await;
    call.raw("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: a\n\n")
        .await;
    assert_eq!(reader.data().await, "a");
    assert!(matches!(
        reader.disconnect().await.0,
        Cause::TimedOut(Timeout::Idle(_))
    ));
    call.closed().await;
    peer.accept().await;
}

#[tokio::test(start_paused = true)]
async fn any_byte_keeps_the_connection_for_ever_and_silence_ends_it_after_a_minute() {
    let mut peer = Peer::memory();
    let mut reader = read(peer.get());
    let mut call = peer.stream().await;
    for bytes in [":\n", "\n", ": half", " a line"].iter().cycle().take(400) {
        sleep(secs(30)).await;
        call.send(bytes).await;
    }
    let last_byte = Instant::now();
    assert!(matches!(
        reader.disconnect().await.0,
        Cause::TimedOut(Timeout::Idle(_))
    ));
    assert_eq!(last_byte.elapsed().as_secs(), 60);
}

#[tokio::test]
async fn a_head_without_a_body_is_blamed_on_buffering() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().idle_timeout(Some(millis(100))));
    let _call = peer.stream().await;
    assert!(reader.disconnect().await.0.to_string().contains("buffers"));
}

#[tokio::test(start_paused = true)]
async fn once_the_request_has_left_the_idle_timeout_applies_to_the_head() {
    let mut peer = Peer::memory();
    let mut reader = read(peer.get());
    let mut call = peer.accept().await;
    sleep(secs(20)).await;
    call.open().await;
    call.send("data: late\n\n").await;
    assert_eq!(reader.data().await, "late");
    drop(call);
    reader.disconnect().await;

    // A head that drips does not extend the deadline.
    let mut call = peer.accept().await;
    let start = Instant::now();
    for piece in ["HTTP/1.1 200 OK\r\n", "A: b\r\n"] {
        sleep(secs(25)).await;
        call.raw(piece).await;
    }
    let (cause, _) = reader.disconnect().await;
    assert!(matches!(cause, Cause::TimedOut(Timeout::FirstByte(_))));
    assert_eq!(start.elapsed().as_secs(), 60);
    call.closed().await;
    peer.accept().await;
}

#[tokio::test(start_paused = true)]
async fn the_connect_timeout_covers_a_hung_dial_and_a_hung_hook() {
    let peer = Peer::memory();
    let hung = Connector::builder()
        .dialer(|_, _| std::future::pending::<std::io::Result<tokio::io::Empty>>());
    for source in [
        peer.get().connector(hung.build()),
        peer.get().fresh_headers(|_| std::future::pending()),
    ] {
        let start = Instant::now();
        assert!(matches!(
            read(source).disconnect().await.0,
            Cause::TimedOut(Timeout::Connect(_))
        ));
        assert_eq!(start.elapsed().as_secs(), 15);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_not_taken_for_a_silent_server() {
    let mut peer = Peer::memory();
    let mut source = peer.get().build().unwrap();
    let (_, mut call) = tokio::join!(source.next(), peer.stream());
    for _ in 0..3 {
        call.send("data: a\n\n").await;
        sleep(secs(600)).await;
        assert!(matches!(source.next().await, Ok(Some(Event::Message(_)))));
        assert!(source.next().now_or_never().is_none());
    }
}

#[tokio::test]
async fn a_reader_that_takes_nothing_holds_the_server_back() {
    let mut peer = Peer::tcp().await;
    let mut source = peer.get().build().unwrap();
    let (_, mut call) = tokio::join!(source.next(), peer.stream());
    let event = format!("data: {}\n\n", "x".repeat(64 * 1024));
    let mut sent = 0;
    while timeout(millis(300), call.send(&event)).await.is_ok() {
        sent += 1;
        assert!(sent < 1000, "the source reads without being asked");
    }
    for _ in 0..sent {
        assert!(matches!(source.next().await, Ok(Some(Event::Message(_)))));
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_next_at_every_point_loses_no_event() {
    let mut peer = Peer::memory();
    let mut source = peer.get().build().unwrap();
    let server = tokio::spawn(async move {
        for number in 0..3 {
            let mut call = peer.stream().await;
            for byte in format!("data: é{number}\r\n\r\n").bytes() {
                sleep(millis(3)).await;
                call.send([byte]).await;
            }
        }
    });
    let mut received = Vec::new();
    while received.len() < 3 {
        if let Some(Ok(Some(Event::Message(message)))) = source.next().now_or_never() {
            received.push(message.data().to_owned());
        }
        sleep(millis(1)).await;
    }
    assert_eq!(received, ["é0", "é1", "é2"]);
    server.abort();
}

#[tokio::test]
async fn dropping_the_source_closes_its_socket_while_connecting_or_reading() {
    let mut peer = Peer::tcp().await;
    for is_open in [false, true] {
        let mut reader = read(peer.get().policy(hasty()));
        let mut call = peer.accept().await;
        if is_open {
            call.open().await;
            reader.next_of_any_kind().await;
        }
        drop(reader);
        call.closed().await;
        assert!(peer.has_no_caller());
    }
}

#[tokio::test(start_paused = true)]
async fn no_request_follows_a_drop_during_the_backoff() {
    let mut peer = Peer::memory();
    let mut reader = read(peer.get());
    drop(peer.accept().await);
    reader.disconnect().await;
    drop(reader);
    sleep(secs(3600)).await;
    assert!(peer.has_no_caller());
}
