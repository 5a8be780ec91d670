//! The HTTP transport against the habits of real servers and proxies.

use std::io::Write;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse};
use axum::routing::{MethodRouter, get};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::TryStreamExt;
use mapier_fallback::{Binding, Fallback, HttpTransport, Request, Transport};
use mapier_sandbox::{Listen, Server, SseStream};
use tokio::time::{sleep, timeout};

use crate::harness::ms;

const EVENT_STREAM: (&str, &str) = ("content-type", "text/event-stream");
const GZIP: (&str, &str) = ("content-encoding", "gzip");

async fn serve(route: MethodRouter) -> (Server, HttpTransport) {
    let router = Router::new().route("/", route);
    let server = Server::start(router, Listen::default()).await.unwrap();
    let request = Request::get(&server.url()).unwrap().bearer("hunter22");
    (server, HttpTransport::route(request.unwrap()))
}

/// The first event of a stream that gets one attempt.
async fn first_event(transport: HttpTransport) -> u64 {
    let once = Duration::from_secs(3600);
    let binding = Binding::<(), u64>::push_only().tune(|policy| {
        policy.connect_timeout = Some(ms(2000));
        policy.reconnect_backoff = mapier_fallback::Exponential::new(once, once).jitter(0.0);
    });
    let mut subscription = Fallback::new(binding, transport).subscribe().unwrap();
    let event = timeout(ms(60_000), subscription.next()).await;
    event.unwrap().unwrap().into_data()
}

/// Only flushed unless `is_whole`, as a compressor leaves a stream that goes on.
fn gzip(text: &str, is_whole: bool) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.flush().unwrap();
    if is_whole {
        encoder.try_finish().unwrap();
    }
    encoder.get_ref().clone()
}

#[tokio::test]
async fn a_stream_that_is_compressed_unasked_is_inflated_as_it_comes() {
    let (_server, transport) = serve(get(async || {
        let (stream, response) = SseStream::open();
        stream.send_raw(gzip("data: 7\n\n", false));
        ([GZIP], response)
    }))
    .await;
    assert_eq!(first_event(transport).await, 7);
}

#[tokio::test]
async fn a_snapshot_that_is_compressed_unasked_is_inflated_within_the_limit() {
    let (_server, transport) = serve(get(async || ([GZIP], gzip(&"7".repeat(9000), true)))).await;
    assert_eq!(transport.fetch("").await.unwrap().1, "7".repeat(9000));
    assert!(transport.max_snapshot_size(8999).fetch("").await.is_err());
}

#[tokio::test]
async fn the_last_content_type_counts_and_an_unknown_coding_is_passed_over() {
    let (_server, transport) = serve(get(async || {
        let headers = AppendHeaders([EVENT_STREAM, ("content-encoding", "none")]);
        // The body's own type, `text/plain`, comes first.
        (headers, "data: 7\n\n")
    }))
    .await;
    assert_eq!(first_event(transport).await, 7);
}

#[tokio::test]
async fn a_head_that_comes_after_the_connect_timeout_is_awaited() {
    let (_server, transport) = serve(get(async || {
        sleep(ms(3000)).await;
        ([EVENT_STREAM], "data: 7\n\n")
    }))
    .await;
    assert_eq!(first_event(transport).await, 7);
}

#[tokio::test]
async fn an_error_message_in_place_of_events_is_reported_without_secrets() {
    for (body, shown) in [
        (
            r#"{"error":"bad key hunter22"}"#,
            Some(r#"bad key [secret]"}"#),
        ),
        ("data: 1\n\n<h1>Bad\x1b gateway</h1>\n", Some("Bad gateway")),
        ("data: 1\n\nextra: field\n\n", None),
        (": connected\n\n", None),
    ] {
        let (_server, transport) = serve(get(async move || ([EVENT_STREAM], body))).await;
        let (_, pieces) = transport.open(None).await.unwrap();
        match (pieces.try_collect::<Vec<_>>().await, shown) {
            (Err(error), Some(shown)) => assert!(error.to_string().contains(shown), "{error}"),
            (ended, _) => assert_eq!(ended.is_ok(), shown.is_none(), "{body}"),
        }
    }
}

#[tokio::test]
async fn a_cookie_returns_on_both_channels_but_not_with_other_credentials() {
    let (_server, transport) = serve(get(async |headers: HeaderMap| {
        if headers.get("cookie").is_some_and(|it| it == "node=2") {
            return StatusCode::OK.into_response();
        }
        (StatusCode::NOT_FOUND, [("set-cookie", "node=2")]).into_response()
    }))
    .await;
    assert_eq!(transport.open(None).await.unwrap().0.status, 404);
    assert_eq!(transport.open(Some("1")).await.unwrap().0.status, 200);
    assert_eq!(transport.fetch("").await.unwrap().0.status, 200);
    let other_user = transport.prepare(async |request| Ok(request.bearer("other")?));
    assert_eq!(other_user.fetch("").await.unwrap().0.status, 404);
}
