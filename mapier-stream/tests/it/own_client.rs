//! A source over the caller's own HTTP client.

use std::error::Error as _;

use http_body_util::Full;
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use mapier_stream::bytes::Bytes;
use mapier_stream::{ConfigError, EventSource, EventSourceBuilder, Request, http};

use crate::millis;
use crate::peer::{Peer, closed_port, full_text, hasty, read};

fn over_reqwest(source: EventSourceBuilder) -> EventSourceBuilder {
    source.reqwest(reqwest::Client::builder().no_proxy().build().unwrap())
}

fn over_hyper(source: EventSourceBuilder) -> EventSourceBuilder {
    source.service(legacy::Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>())
}

#[tokio::test]
async fn reconnects_timeouts_cookies_and_checks_work_over_any_client() {
    for over in [over_reqwest, over_hyper] {
        let mut peer = Peer::tcp().await;
        let source = peer.get().policy(hasty()).idle_timeout(Some(millis(1000)));
        let mut reader = read(over(source));
        let mut call = peer.accept().await;
        assert_eq!(call.header("accept"), Some("text/event-stream"));
        call.start(
            200,
            "Content-Type: text/event-stream\r\nSet-Cookie: node=a\r\n",
        )
        .await;
        call.send("id: 1\ndata: a\n\n").await;
        assert_eq!(reader.data().await, "a");
        assert!(reader.disconnect().await.0.to_string().contains("idle"));
        call.closed().await;

        let mut call = peer.accept().await;
        let resumed = (call.header("last-event-id"), call.header("cookie"));
        assert_eq!(resumed, (Some("1"), Some("node=a")));
        call.reply(200, "Content-Type: text/html\r\n", "Sign in")
            .await;
        assert!(reader.error().await.to_string().contains("text/html"));
    }
}

#[tokio::test]
async fn an_http_request_is_sent_as_it_is_and_only_once() {
    for over in [over_reqwest, over_hyper, |source| source] {
        let mut peer = Peer::tcp().await;
        let request = http::Request::put(format!("{}/a?b", peer.url)).header("x-key", "k");
        let request = Request::try_from(request.body("text").unwrap()).unwrap();
        let mut reader = read(over(peer.source(request).policy(hasty())));
        let call = peer.accept().await;
        assert!(call.head.starts_with("PUT /a?b "));
        assert_eq!(
            (call.header("x-key"), &call.body[..]),
            (Some("k"), &b"text"[..])
        );
        drop(call);
        reader.error().await;
        assert!(peer.has_no_caller());
    }
}

#[tokio::test]
async fn a_clients_error_is_the_source_unless_it_shows_a_secret() {
    let (_socket, address) = closed_port();
    for (query, is_kept) in [("", true), ("?key=SECRET", false)] {
        let request = Request::post(&format!("http://{address}/{query}")).unwrap();
        let error = read(over_reqwest(EventSource::builder(request)))
            .error()
            .await;
        assert_eq!(error.source().unwrap().is::<reqwest::Error>(), is_kept);
        let shown = full_text(&error);
        assert!(
            shown.contains("refused") && !shown.contains("SECRET"),
            "{shown}"
        );
        assert!(!shown.to_lowercase().contains("mapier"));
    }
}

#[test]
fn a_credential_needs_encryption_whatever_the_client() {
    let request = Request::get("http://stream.test")
        .unwrap()
        .bearer("key")
        .unwrap();
    let built = over_reqwest(EventSource::builder(request)).build();
    assert!(matches!(built, Err(ConfigError::PlainHttp { .. })));
}
