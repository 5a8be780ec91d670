//! TLS and HTTP/2, against a real server with a test certificate.

use axum::Router;
use axum::extract::Extension;
use axum::http::Version;
use axum::response::Redirect;
use axum::routing::{any, get};
use mapier_sandbox::{Frame, Listen, Server, Socket, SseStream};
use mapier_stream::{
    Cause, Connector, ConnectorBuilder, Error, EventSource, EventSourceBuilder, Request,
    TransportErrorKind,
};
use tokio::sync::mpsc;

use super::tls_server::{Identity, TlsServer};
use crate::millis;
use crate::peer::{Peer, any_host_is_local, full_text, hasty, read, reran_with};

/// Each stream starts with an event that names its HTTP version and its TCP connection.
pub(super) async fn serve() -> (Server, mpsc::UnboundedReceiver<SseStream>) {
    let (opened, streams) = mpsc::unbounded_channel();
    let open = async move |version: Version, Extension(socket): Extension<Socket>| {
        let (stream, response) = SseStream::open();
        stream.send(Frame::new(&format!("{version:?} #{}", socket.number())));
        let _ = opened.send(stream);
        response
    };
    let router = Router::new()
        .route("/", any(open))
        .route("/down", get(Redirect::temporary("http://127.0.0.1:1")));
    (
        Server::start(router, Listen::default().tls(true))
            .await
            .unwrap(),
        streams,
    )
}

pub(crate) fn trusting(server: &Server, connector: ConnectorBuilder) -> Connector {
    connector
        .extra_ca_pem(server.ca_pem().unwrap().as_bytes())
        .unwrap()
        .build()
}

fn source(url: &str, connector: Connector) -> EventSourceBuilder {
    EventSource::builder(Request::get(url).unwrap())
        .connector(connector)
        .policy(hasty())
}

fn blames_the_certificate(error: &Error) -> bool {
    let Error::Failed(cause) = error else {
        return false;
    };
    matches!(&**cause, Cause::Transport(error) if error.kind() == TransportErrorKind::Certificate)
}

#[tokio::test]
async fn both_http_versions_work_with_a_private_ca() {
    let (server, _streams) = serve().await;
    for (http2, greeting) in [(true, "HTTP/2.0 #1"), (false, "HTTP/1.1 #2")] {
        let connector = trusting(&server, Connector::builder().http2(http2));
        assert_eq!(
            read(source(&server.url(), connector)).data().await,
            greeting
        );
    }
}

#[tokio::test]
async fn an_unknown_ca_or_a_wrong_name_stops_the_source_and_names_the_certificate() {
    let (server, _streams) = serve().await;
    let error = read(source(&server.url(), Connector::new())).error().await;
    assert!(blames_the_certificate(&error) && error.to_string().contains("certificate"));

    let connector = trusting(&server, any_host_is_local().proxy(None).unwrap());
    let error = read(source(
        &server.url().replace("127.0.0.1", "other.test"),
        connector,
    ))
    .error()
    .await;
    assert!(blames_the_certificate(&error));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_ca_in_ssl_cert_file_is_trusted_and_plain_http_needs_no_roots() {
    let directory = tempfile::tempdir().unwrap();
    if reran_with(&[(
        "SSL_CERT_FILE",
        directory.path().join("ca.pem").to_str().unwrap(),
    )])
    .await
    {
        return;
    }
    let mut peer = Peer::tcp().await;
    let mut reader = read(peer.get());
    peer.stream().await.send("data: plain\n\n").await;
    assert_eq!(reader.data().await, "plain");

    let (server, _streams) = serve().await;
    std::fs::write(
        std::env::var("SSL_CERT_FILE").unwrap(),
        server.ca_pem().unwrap(),
    )
    .unwrap();
    assert_eq!(
        read(source(&server.url(), Connector::new())).data().await,
        "HTTP/2.0 #1"
    );
}

#[tokio::test]
async fn a_pin_trusts_its_certificate_under_any_name_and_no_other() {
    let ((server, _streams), (other, _)) = (serve().await, serve().await);
    let pinned = any_host_is_local().proxy(None).unwrap();
    let connector = trusting(
        &other,
        pinned
            .pinned_certificate_pem(server.certificate_pem().unwrap().as_bytes())
            .unwrap(),
    );
    let url = server.url().replace("127.0.0.1", "site.test");
    assert_eq!(
        read(source(&url, connector.clone())).data().await,
        "HTTP/2.0 #1"
    );
    assert!(blames_the_certificate(
        &read(source(&other.url(), connector)).error().await
    ));
}

#[test]
fn text_that_is_no_certificate_is_refused() {
    for pem in [
        "",
        "hello",
        "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
    ] {
        assert!(Connector::builder().extra_ca_pem(pem.as_bytes()).is_err());
    }
}

#[tokio::test]
async fn every_kind_of_http2_drop_is_ordinary_and_the_retry_has_a_new_connection() {
    let (server, mut streams) = serve().await;
    let mut reader = read(
        source(&server.url(), trusting(&server, Connector::builder()))
            .idle_timeout(Some(millis(1500))),
    );
    let drops: [&dyn Fn(&SseStream); 4] =
        [&SseStream::end, &SseStream::cut, &SseStream::stall, &|_| {
            server.cut_sockets();
        }];
    for (number, drop_it) in (1..).zip(drops) {
        assert_eq!(reader.data().await, format!("HTTP/2.0 #{number}"));
        let stream = streams.recv().await.unwrap();
        drop_it(&stream);
        reader.disconnect().await;
        stream.closed().await;
    }
    assert_eq!(reader.data().await, "HTTP/2.0 #5");
    drop(reader);
    streams.recv().await.unwrap().closed().await;
}

#[tokio::test]
async fn an_http2_goaway_is_an_ordinary_drop() {
    let identity = Identity::self_signed();
    let server = TlsServer::start(identity.server_config(&["h2"])).await;
    let mut reader = read(source(&server.url, identity.pinned()));

    for _ in 0..2 {
        let socket = server.accept().await.unwrap();
        let mut connection = h2::server::handshake(socket).await.unwrap();
        let (_, mut respond) = connection.accept().await.unwrap().unwrap();
        let head = axum::http::Response::builder()
            .header("content-type", "text/event-stream")
            .body(())
            .unwrap();
        let mut body = respond.send_response(head, false).unwrap();
        body.send_data("data: a\n\n".into(), false).unwrap();
        tokio::select! {
            data = reader.data() => assert_eq!(data, "a"),
            _ = connection.accept() => panic!("the client left"),
        }
        connection.abrupt_shutdown(h2::Reason::NO_ERROR);
        connection.accept().await;
        drop(connection);
        reader.disconnect().await;
    }
}

#[tokio::test]
async fn an_http2_reset_cuts_a_one_shot_answer() {
    let (server, mut streams) = serve().await;
    let mut reader =
        read(source(&server.url(), trusting(&server, Connector::builder())).one_shot(true));
    reader.data().await;
    streams.recv().await.unwrap().cut();
    assert!(matches!(reader.error().await, Error::Cut(_)));
}

#[tokio::test]
async fn a_redirect_never_leaves_tls() {
    let (server, _streams) = serve().await;
    let mut reader = read(source(
        &format!("{}/down", server.url()),
        trusting(&server, Connector::builder()),
    ));
    assert!(full_text(&reader.error().await).contains("plain HTTP"));
}

#[tokio::test]
async fn a_paused_reader_loses_nothing_to_a_burst_of_tiny_http2_frames() {
    const EVENTS: usize = 30_000;
    let identity = Identity::self_signed();
    let server = TlsServer::start(identity.server_config(&["h2"])).await;
    let source = source(&server.url, identity.pinned()).one_shot(true);
    let mut source = source.build().unwrap();
    let (_, (mut pings, mut body)) = tokio::join!(source.next(), async {
        let socket = server.accept().await.unwrap();
        let mut connection = h2::server::handshake(socket).await.unwrap();
        let (_, mut respond) = connection.accept().await.unwrap().unwrap();
        let head = axum::http::Response::builder().header("content-type", "text/event-stream");
        let body = respond
            .send_response(head.body(()).unwrap(), false)
            .unwrap();
        let pings = connection.ping_pong().unwrap();
        tokio::spawn(async move { connection.accept().await.map(drop) });
        (pings, body)
    });
    for number in 1..=EVENTS {
        body.send_data("data: a\n\n".into(), number == EVENTS)
            .unwrap();
    }
    // The client answers pings while it is not read. By the last, it has buffered the burst.
    for _ in 0..200 {
        pings.ping(h2::Ping::opaque()).await.unwrap();
    }
    for _ in 0..EVENTS {
        assert!(source.next().await.unwrap().unwrap().message().is_some());
    }
}
