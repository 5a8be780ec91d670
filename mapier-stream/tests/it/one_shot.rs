//! Finite streams, whose request must not be repeated lightly.

use mapier_stream::http::Method;
use mapier_stream::{Connector, Error, EventSource, Request};
use tokio::time::sleep;

use crate::peer::{Peer, closed_port, hasty, read};
use crate::secs;

#[tokio::test]
async fn any_method_but_get_is_sent_once_and_ends_with_its_response() {
    let mut peer = Peer::tcp().await;
    for method in [
        Method::POST,
        Method::PUT,
        Method::from_bytes(b"QUERY").unwrap(),
    ] {
        let mut reader =
            read(peer.source(Request::new(method.clone(), &peer.url).unwrap().json("[1]")));
        let mut call = peer.accept().await;
        assert!(call.head.starts_with(method.as_str()));
        assert_eq!(
            (call.header("content-type"), &call.body[..]),
            (Some("application/json"), &b"[1]"[..])
        );
        call.start(201, "Content-Type: text/event-stream\r\n").await;
        call.finish("data: a\n\n").await;
        assert_eq!(reader.data().await, "a");
        reader.end().await;
    }
    assert!(peer.has_no_caller());
}

#[tokio::test]
async fn a_post_that_may_have_arrived_is_never_repeated() {
    let mut peer = Peer::tcp().await;
    for status in [None, Some(408), Some(500), Some(503)] {
        let mut reader = read(peer.post().policy(hasty()));
        let mut call = peer.accept().await;
        if let Some(status) = status {
            call.reply(status, "", "").await;
        }
        drop(call);
        assert!(matches!(reader.error().await, Error::Failed(_)));
    }
    assert!(peer.has_no_caller());
}

#[tokio::test(start_paused = true)]
async fn a_post_is_repeated_after_a_429_but_not_for_ever() {
    let mut peer = Peer::memory();
    let mut reader = read(peer.post());
    for _ in 0..4 {
        let mut call = peer.accept().await;
        assert_eq!(call.body, b"{}");
        call.reply(429, "", "").await;
    }
    for _ in 0..3 {
        reader.disconnect().await;
    }
    assert_eq!(reader.error().await.refusal().unwrap().status(), 429);
}

#[tokio::test]
async fn a_post_that_was_provably_unsent_is_repeated_but_not_for_ever() {
    let (_socket, address) = closed_port();
    let mut reader = read(
        EventSource::builder(Request::post(&format!("http://{address}")).unwrap()).policy(hasty()),
    );
    for _ in 0..3 {
        reader.disconnect().await;
    }
    assert!(reader.error().await.to_string().contains("cannot connect"));
}

#[tokio::test(start_paused = true)]
async fn a_hung_dial_does_not_use_up_the_patience_meant_for_the_answer() {
    let hung = Connector::builder()
        .dialer(|_, _| std::future::pending::<std::io::Result<tokio::io::Empty>>());
    let start = tokio::time::Instant::now();
    read(Peer::memory().post().connector(hung.build()))
        .disconnect()
        .await;
    assert_eq!(start.elapsed().as_secs(), 30);
}

#[tokio::test]
async fn a_request_that_a_303_has_answered_is_not_repeated_whatever_follows() {
    let (_socket, closed) = closed_port();
    let mut peer = Peer::tcp().await;
    for source in [peer.post(), peer.get().one_shot(true)] {
        let mut reader = read(source.policy(hasty()));
        peer.accept()
            .await
            .reply(303, &format!("Location: http://{closed}\r\n"), "")
            .await;
        reader.error().await;
    }

    let mut reader = read(peer.post().policy(hasty()));
    peer.accept()
        .await
        .reply(303, "Location: /answer\r\n", "")
        .await;
    peer.accept().await.reply(429, "", "").await;
    reader.error().await;
    assert!(peer.has_no_caller());
}

#[tokio::test]
async fn a_cut_answer_never_passes_for_a_whole_one() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.post());
    peer.stream().await.send("data: a\n\n").await;
    assert_eq!(reader.data().await, "a");
    let error = reader.error().await;
    assert!(matches!(error, Error::Cut(_)));
    assert!(
        std::error::Error::source(&error)
            .unwrap()
            .is::<mapier_stream::Cause>()
    );

    let mut reader = read(peer.post());
    peer.accept()
        .await
        .raw("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 99\r\n\r\n")
        .await;
    assert!(matches!(reader.error().await, Error::Cut(_)));

    for half in ["data: b", "data: b\n"] {
        let mut reader = read(peer.post());
        peer.stream().await.finish(half).await;
        assert!(matches!(reader.error().await, Error::HalfFrame));
    }
}

#[tokio::test]
async fn a_last_comment_without_a_blank_line_is_no_cut_answer() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.post());
    peer.stream().await.finish("data: a\n\n: bye\n").await;
    assert_eq!(reader.data().await, "a");
    reader.end().await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_model_is_waited_for_but_not_for_ever() {
    let mut peer = Peer::memory();
    let mut reader = read(peer.post());
    let mut call = peer.accept().await;
    sleep(secs(590)).await;
    call.open().await;
    sleep(secs(590)).await;
    call.send("data: a\n\n").await;
    assert_eq!(reader.data().await, "a");
    assert!(matches!(reader.error().await, Error::Cut(_)));
}

#[tokio::test]
async fn a_post_can_be_told_to_reconnect() {
    let mut peer = Peer::tcp().await;
    let _reader = read(peer.post().one_shot(false).policy(hasty()));
    peer.stream().await.finish("id: 1\n\n").await;
    let call = peer.accept().await;
    assert_eq!(
        (call.header("last-event-id"), &call.body[..]),
        (Some("1"), &b"{}"[..])
    );
}
