//! The pooled client, and what its errors prove.

use axum::Router;
use axum::extract::Extension;
use axum::routing::get;
use mapier_sandbox::{Listen, Server, Socket};
use mapier_stream::{Client, Connector, Request, TransportErrorKind as Kind};

use super::tls::trusting;
use crate::peer::{Peer, closed_port};
use crate::{millis, secs};

#[tokio::test]
async fn a_connection_is_used_again_and_no_redirect_is_followed() {
    let mut peer = Peer::tcp().await;
    let (client, request) = (
        Client::new(Connector::new()),
        Request::post(&peer.url).unwrap().json("{}"),
    );
    let (first, mut call) = tokio::join!(client.send(&request, secs(60)), async {
        let mut call = peer.accept().await;
        call.raw("HTTP/1.1 302 X\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n")
            .await;
        call
    });
    assert_eq!(first.unwrap().status(), 302);
    let (second, ()) = tokio::join!(client.send(&request, secs(60)), async {
        call.read_request().await;
        call.reply(202, "", "queued").await;
    });
    assert_eq!(second.unwrap().body(), "queued");
}

#[tokio::test]
async fn only_a_request_that_got_no_connection_is_unsent() {
    let (_socket, closed) = closed_port();
    let client = Client::new(Connector::builder().proxy(None).unwrap().build()).with_body_limit(4);
    // A label this long fails in the resolver itself, before any query.
    let nameless = format!("http://{}.invalid", "x".repeat(64));
    for (url, kind) in [
        (format!("http://{closed}"), Kind::Connect),
        (nameless, Kind::Dns),
    ] {
        let error = client
            .send(&Request::post(&url).unwrap(), secs(60))
            .await
            .unwrap_err();
        assert_eq!((error.kind(), error.is_unsent()), (kind, true));
    }

    let mut peer = Peer::tcp().await;
    let request = Request::post(&peer.url).unwrap();
    for (reply, kind) in [
        ("", Kind::Interrupted),
        (
            "HTTP/1.1 202 X\r\nContent-Length: 3\r\n\r\na",
            Kind::Interrupted,
        ),
        (
            "HTTP/1.1 202 X\r\nContent-Length: 5\r\n\r\nlarge",
            Kind::BodyTooLarge,
        ),
    ] {
        let (outcome, ()) = tokio::join!(client.send(&request, secs(60)), async {
            peer.accept().await.raw(reply).await;
        });
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.is_unsent()), (kind, false));
        assert!(peer.has_no_caller());
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_unsent_during_the_handshake_and_in_doubt_after_it() {
    let peer = Peer::memory();
    let client = Client::new(peer.connector.clone());
    let error = client
        .send(&Request::post(&peer.url).unwrap(), secs(10))
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.is_unsent()), (Kind::Timeout, false));

    let error = client
        .send(&Request::post("https://localhost").unwrap(), secs(10))
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.is_unsent()), (Kind::Timeout, true));
}

#[tokio::test(start_paused = true)]
async fn an_idle_pooled_connection_is_closed() {
    let mut peer = Peer::memory();
    let (client, request) = (
        Client::new(peer.connector.clone()),
        Request::get(&peer.url).unwrap(),
    );
    let (reply, ()) = tokio::join!(client.send(&request, secs(10)), async {
        let mut call = peer.accept().await;
        call.raw("HTTP/1.1 200 X\r\nContent-Length: 0\r\n\r\n")
            .await;
        tokio::time::timeout(secs(600), call.closed())
            .await
            .unwrap();
    });
    assert_eq!(reply.unwrap().status(), 200);
}

#[tokio::test]
async fn an_http2_connection_that_timed_out_is_not_used_again() {
    let router = Router::new()
        .route(
            "/",
            get(async |Extension(socket): Extension<Socket>| socket.number().to_string()),
        )
        .route("/hang", get(std::future::pending::<()>));
    let server = Server::start(router, Listen::default().tls(true))
        .await
        .unwrap();
    let client = Client::new(trusting(&server, Connector::builder()));
    let send = async |path, timeout| {
        client
            .send(
                &Request::get(&format!("{}{path}", server.url())).unwrap(),
                timeout,
            )
            .await
    };
    for _ in 0..2 {
        assert_eq!(send("/", secs(60)).await.unwrap().body(), "1");
    }
    send("/hang", millis(100)).await.unwrap_err();
    assert_eq!(send("/", secs(60)).await.unwrap().body(), "2");
}
