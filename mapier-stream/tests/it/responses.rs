//! What the source makes of a response's head.

use std::time::{Duration, SystemTime};

use mapier_stream::{Event, retry_after};
use tokio::time::Instant;

use crate::peer::{Peer, hasty, read};
use crate::secs;

#[tokio::test]
async fn the_request_asks_for_an_uncompressed_uncached_stream() {
    let mut peer = Peer::tcp().await;
    let request = mapier_stream::Request::get(&format!("{}/a b?c=d#e", peer.url)).unwrap();
    let _reader = read(peer.source(request.header("accept-encoding", "gzip").unwrap()));
    let call = peer.accept().await;
    assert!(call.head.starts_with("GET /a%20b?c=d HTTP/1.1\r\n"));
    assert_eq!(call.header("host"), peer.url.strip_prefix("http://"));
    assert_eq!(call.header("accept"), Some("text/event-stream"));
    assert_eq!(call.header("accept-encoding"), Some("identity"));
    assert_eq!(call.header("cache-control"), Some("no-cache"));
    assert_eq!(call.header("last-event-id"), None);
}

#[tokio::test]
async fn the_last_media_type_counts_whatever_its_case_and_parameters() {
    let mut peer = Peer::tcp().await;
    for kind in [
        "TEXT/Event-Stream;charset=UTF-8",
        "text/event-stream;",
        "text/event-stream ; charset=latin1",
        "application/json, text/event-stream",
        "application/json\r\nContent-Type: text/event-stream",
        "text/event-stream, */*, nonsense",
        r#"text/event-stream; note="a\", text/html""#,
    ] {
        let mut reader = read(peer.get());
        let mut call = peer.accept().await;
        call.start(200, &format!("Content-Type: {kind}\r\n")).await;
        call.send("data: é\n\n").await;
        assert_eq!(reader.data().await, "é");
    }
}

#[tokio::test]
async fn anything_but_an_event_stream_is_an_error_that_names_it() {
    let mut peer = Peer::tcp().await;
    for (headers, named) in [
        ("Content-Type: text/html; charset=utf-8\r\n", "text/html"),
        (
            "Content-Type: text/event-streamer\r\n",
            "text/event-streamer",
        ),
        ("", "no content type"),
        (
            "Content-Type: text/event-stream, application/json\r\n",
            "application/json",
        ),
    ] {
        let mut reader = read(peer.get());
        peer.accept().await.reply(200, headers, "data: a\n\n").await;
        assert!(reader.error().await.to_string().contains(named));
    }
}

#[tokio::test]
async fn a_missing_content_type_can_be_allowed() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().any_content_type(true));
    peer.accept().await.reply(200, "", "data: a\n\n").await;
    assert_eq!(reader.data().await, "a");
}

#[tokio::test]
async fn an_interim_response_and_trailers_are_passed_over() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().one_shot(true));
    let mut call = peer.accept().await;
    call.raw("HTTP/1.1 103 Early Hints\r\n\r\n").await;
    call.open().await;
    call.send("data: a\n\n").await;
    call.raw("0\r\nX-Checksum: 1\r\n\r\n").await;
    assert_eq!(reader.data().await, "a");
    reader.end().await;
}

#[tokio::test]
async fn a_body_that_only_a_close_delimits_is_read() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().one_shot(true));
    peer.accept()
        .await
        .raw("HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: a\n\n")
        .await;
    assert_eq!(reader.data().await, "a");
    reader.end().await;
}

#[tokio::test]
async fn a_refusal_has_its_status_headers_and_body() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get());
    let body = "{\"error\":\n\"no \x1b[2Jsuch topic\"}";
    peer.accept()
        .await
        .reply(400, "X-Request-Id: 7\r\n", body)
        .await;
    let error = reader.error().await;
    let refusal = error.refusal().unwrap();
    assert_eq!(
        (refusal.status().as_u16(), refusal.body()),
        (400, body.as_bytes())
    );
    assert_eq!(refusal.headers()["x-request-id"], "7");
    assert!(
        error
            .to_string()
            .ends_with("HTTP 400 Bad Request: {\"error\": \"no [2Jsuch topic\"}")
    );
}

#[tokio::test]
async fn a_refusals_body_is_bounded_in_size_and_time_and_never_framed() {
    let mut peer = Peer::tcp().await;
    for (sent, kept) in [(1, 9), (4000, 16 * 1024)] {
        let mut reader = read(peer.get());
        let mut call = peer.accept().await;
        call.start(503, "Content-Type: text/event-stream\r\n").await;
        call.send("data: a\n\n".repeat(sent)).await;
        let (cause, _) = reader.disconnect().await;
        assert_eq!(cause.refusal().unwrap().body().len(), kept);
        call.closed().await;
    }
}

#[tokio::test]
async fn only_408_429_and_5xx_are_retried() {
    for status in [408, 429, 500, 502, 503, 504, 599] {
        let mut peer = Peer::tcp().await;
        let mut reader = read(peer.get());
        peer.accept()
            .await
            .reply(status, "", "<html>\n</html>")
            .await;
        assert_eq!(reader.disconnect().await.0.status().unwrap(), status);
    }
    for status in [
        201, 205, 206, 300, 302, 304, 400, 401, 403, 404, 405, 410, 422,
    ] {
        let mut peer = Peer::tcp().await;
        let mut reader = read(peer.get());
        peer.accept()
            .await
            .reply(status, "Content-Type: text/event-stream\r\n", "")
            .await;
        assert_eq!(reader.error().await.refusal().unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_callers_policy_decides_which_refusals_are_retried() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(
        peer.get()
            .policy(hasty())
            .retry_if(|refusal| refusal.status() != 503),
    );
    for status in [404, 204] {
        peer.accept().await.reply(status, "", "").await;
        assert_eq!(reader.disconnect().await.0.status().unwrap(), status);
    }
    peer.accept().await.reply(503, "", "").await;
    assert_eq!(reader.error().await.refusal().unwrap().status(), 503);
}

#[tokio::test]
async fn a_204_ends_the_stream_with_no_further_request() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get().policy(hasty()));
    peer.stream().await.finish("data: a\n\n").await;
    peer.accept().await.reply(204, "", "").await;
    assert_eq!(reader.data().await, "a");
    reader.disconnect().await;
    reader.end().await;
    assert!(peer.has_no_caller());
}

#[tokio::test(start_paused = true)]
async fn no_request_comes_before_retry_after() {
    let date = "Date: Sun, 03 Jan 2027 10:00:00 GMT\r\nRetry-After: Sun, 03 Jan 2027 10:01:30 GMT";
    for (status, headers, wait) in [
        (429, "Retry-After: 2", 2),
        (429, date, 90),
        (429, "Retry-After: soon", 1),
        (429, "Retry-After: -5", 1),
        (429, "Retry-After: 86400", 86_400),
        (503, "Retry-After: 120", 120),
    ] {
        let mut peer = Peer::memory();
        let mut reader = read(peer.get());
        peer.accept()
            .await
            .reply(status, &format!("{headers}\r\n"), "")
            .await;
        let refused = Instant::now();
        assert_eq!(reader.disconnect().await.1, secs(wait));
        peer.accept().await;
        assert_eq!(refused.elapsed().as_secs(), wait);
    }
}

#[tokio::test(start_paused = true)]
async fn an_absurd_retry_after_does_not_overflow() {
    let mut peer = Peer::memory();
    let mut reader = read(peer.get());
    peer.accept()
        .await
        .reply(429, "Retry-After: 9000000000000000000\r\n", "")
        .await;
    assert!(reader.disconnect().await.1 > secs(1 << 40));
    tokio::time::sleep(secs(86_400)).await;
    assert!(peer.has_no_caller());
}

#[test]
fn a_retry_after_date_without_a_date_header_goes_by_the_local_clock() {
    let wait = |at| {
        retry_after(
            &[(
                "retry-after".parse().unwrap(),
                httpdate::fmt_http_date(at).parse().unwrap(),
            )]
            .into_iter()
            .collect::<mapier_stream::http::HeaderMap>(),
        )
    };
    assert_eq!(wait(SystemTime::now() - secs(60)), Some(Duration::ZERO));
    assert!(wait(SystemTime::now() + secs(3600)).unwrap() > secs(3000));
}

#[tokio::test]
async fn openings_and_heartbeats_are_events() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get());
    let mut call = peer.stream().await;
    call.send(": ping\n\n").await;
    let opened = reader.next_of_any_kind().await;
    assert!(
        matches!(opened, Some(Ok(Event::Opened { headers })) if headers.contains_key("content-type"))
    );
    assert!(matches!(
        reader.next_of_any_kind().await,
        Some(Ok(Event::Heartbeat))
    ));
}

#[tokio::test]
async fn a_comments_text_can_be_read_until_the_next_event() {
    let server = mapier_sandbox::Server::replaying(":Hello\n: there\ndata: a\n\n")
        .await
        .unwrap();
    let mut source = mapier_stream::EventSource::get(&server.url()).unwrap();
    for expected in [None, Some("Hello"), Some("there"), None] {
        source.next().await.unwrap();
        assert_eq!(source.comment(), expected);
    }
}
