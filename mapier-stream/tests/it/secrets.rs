//! Credentials: fresh ones, and none in anything that is shown.

use std::io::{Read, Seek};

use mapier_stream::http::HeaderMap;
use mapier_stream::{Cause, ConfigError, Connector, EventSource, EventSourceBuilder, Request};

use crate::peer::{Peer, closed_port, full_text, hasty, read, reran_with};

fn renewing(source: EventSourceBuilder) -> EventSourceBuilder {
    source.policy(hasty()).fresh_headers(|attempt| async move {
        let token = if attempt.last_refusal.is_some_and(|status| status == 401) {
            "new"
        } else {
            "old"
        };
        Ok(HeaderMap::from_iter([(
            "authorization".parse()?,
            token.parse()?,
        )]))
    })
}

#[tokio::test]
async fn a_token_is_renewed_after_a_401_and_the_place_is_kept() {
    let mut peer = Peer::tcp().await;
    let _reader = read(renewing(
        peer.source(Request::get(&peer.url).unwrap().bearer("fixed").unwrap()),
    ));
    for _ in 0..2 {
        let mut call = peer.accept().await;
        assert_eq!(call.header("authorization"), Some("old"));
        call.reply(401, "", "").await;
        let call = peer.stream().await;
        assert_eq!(call.header("authorization"), Some("new"));
        call.finish("id: 3\n\n").await;
    }
    assert_eq!(peer.accept().await.header("last-event-id"), Some("3"));
}

#[tokio::test]
async fn a_401_that_persists_is_surfaced() {
    let mut peer = Peer::tcp().await;
    let mut reader = read(renewing(peer.get()));
    for _ in 0..2 {
        peer.accept().await.reply(401, "", "").await;
    }
    reader.disconnect().await;
    assert_eq!(reader.error().await.refusal().unwrap().status(), 401);
}

#[tokio::test]
async fn a_failing_hook_is_a_failed_attempt() {
    let peer = Peer::tcp().await;
    let (cause, _) = read(
        peer.get()
            .fresh_headers(|_| async { Err("the vault is sealed".into()) }),
    )
    .disconnect()
    .await;
    assert!(matches!(cause, Cause::Headers(_)) && full_text(&cause).contains("sealed"));
    assert!(peer.has_no_caller());
}

#[tokio::test]
async fn credentials_in_the_url_become_basic_authentication() {
    let mut peer = Peer::tcp().await;
    let _reader = read(peer.source(Request::get(&peer.url.replace("//", "//me:p%40ss@")).unwrap()));
    let call = peer.accept().await;
    assert_eq!(call.header("authorization"), Some("Basic bWU6cEBzcw=="));
    assert!(!call.head.contains('@'));
}

#[tokio::test]
async fn no_secret_shows_in_an_error_debug_output_or_a_log() {
    // A process of its own, so that the subscriber can be global and see every line.
    if reran_with(&[]).await {
        return;
    }
    let mut log = tempfile::tempfile().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(log.try_clone().unwrap())
        .init();
    let (_socket, closed) = closed_port();
    let mut peer = Peer::tcp().await;
    let request = |address: &str| {
        let request =
            Request::post(&format!("http://me:SECRET1@{address}/path?key=SECRET2")).unwrap();
        request
            .bearer("SECRET3")
            .unwrap()
            .header("x-key", "SECRET4")
            .unwrap()
            .body("SECRET5")
    };

    let builder = EventSource::builder(request(&closed));
    let mut shown = format!(
        "{builder:?} {:?}",
        EventSource::builder(request(&closed)).build().unwrap()
    );
    shown += &full_text(&read(builder).disconnect().await.0);

    let mut reader = read(EventSource::builder(request(
        peer.url.trim_start_matches("http://"),
    )));
    let mut call = peer.accept().await;
    let echo = call.head.clone();
    call.reply(403, "Set-Cookie: SECRET6\r\n", &echo).await;
    shown += &full_text(&reader.error().await);

    for error in [
        Request::get("ftp://me:SECRET7@host").unwrap_err(),
        Request::get("http://me:SECRET7@host:port").unwrap_err(),
        request(&closed).bearer("SECRET8\n").unwrap_err(),
        request(&closed).header("SECRET9 x", "").unwrap_err(),
        Connector::builder()
            .proxy(Some("socks5://me:SECRET0@host"))
            .unwrap_err(),
    ] {
        shown += &full_text(&error);
    }
    log.rewind().unwrap();
    log.read_to_string(&mut shown).unwrap();
    assert!(shown.contains("reconnecting") && shown.contains("[secret]"));
    assert!(!shown.contains("SECRET"), "{shown}");
}

#[tokio::test]
async fn a_credential_goes_over_plain_http_only_to_loopback_unless_allowed() {
    let check = |connector: &Connector, url: &str| {
        connector.check(&Request::get(url).unwrap().header("x-key", "k").unwrap())
    };
    let strict = Connector::builder().proxy(None).unwrap().build();
    for url in [
        "http://localhost",
        "http://a.localhost:1",
        "http://127.8.0.1",
        "http://[::1]",
        "https://host.test",
    ] {
        assert!(check(&strict, url).is_ok(), "{url}");
    }
    for url in [
        "http://host.test",
        "http://localhost.test",
        "http://notlocalhost",
        "http://127.0.0.1.test",
    ] {
        assert!(
            matches!(check(&strict, url), Err(ConfigError::PlainHttp { .. })),
            "{url}"
        );
    }
    assert!(
        strict
            .check(&Request::post("http://host.test").unwrap().json("{}"))
            .is_ok()
    );
    assert!(
        check(
            &Connector::builder().allow_plain_http(true).build(),
            "http://host.test"
        )
        .is_ok()
    );

    let peer = Peer::memory();
    let mut reader = read(renewing(
        peer.source(Request::get("http://host.test").unwrap()),
    ));
    assert!(full_text(&reader.error().await).contains("unencrypted"));
    assert!(peer.has_no_caller());
}

#[test]
fn a_refusal_that_quotes_the_request_back_in_another_spelling_shows_no_secret() {
    let request = Request::post("https://host.test?key=SECRET+1&other=SECRET%2F2")
        .unwrap()
        .bearer("SECRET/3")
        .unwrap();
    let json = r#"{"api_key": "SECRET 4","conversation":{"text":"say \"SECRET\" to SECRET5"}}"#;
    for (body, reply) in [
        (
            json,
            r#"{"error":"bad conversation","input":{"conversation":1,"api_key":"SECRET 4"}}"#,
        ),
        (json, &format!("conversation: {}", serde_json::json!(json))),
        (
            "a=1&token=SECRET6",
            r#"conversation "SECRET6" SECRET 1 SECRET\/2 SECRET\/3"#,
        ),
    ] {
        let reply = mapier_stream::http::Response::new(reply.to_owned().into());
        let shown = mapier_stream::Refusal::new(&request.clone().body(body), reply).to_string();
        assert!(
            !shown.contains("SECRET") && shown.contains("conversation"),
            "{shown}"
        );
    }
}
