//! What the reset of an HTTP/2 stream proves about a command.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mapier_commands::stream::http::{Method, Response};
use mapier_commands::{Account, Client, Connector, Ledger, Verdict};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::support::{settle, with_deadline};

#[tokio::test]
async fn only_a_refused_stream_proves_that_an_attempt_was_not_processed() {
    for (reason, verdict) in [
        (h2::Reason::REFUSED_STREAM, Verdict::NotDone),
        (h2::Reason::INTERNAL_ERROR, Verdict::Unknown),
    ] {
        let client = Client::connect(start_server(reason).await, Ledger::memory());
        let outcome = with_deadline(settle(&client.await.unwrap(), "k")).await;
        assert_eq!(outcome.verdict(), verdict, "{outcome}");
        assert!(outcome.to_string().contains("422"), "{outcome}");
    }
}

/// Starts a server that resets the first POST for this reason, and answers its resend with 422.
async fn start_server(reason: h2::Reason) -> Account {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    #[expect(deprecated, reason = "the client uses ring too")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (tls, has_reset) = (TlsAcceptor::from(Arc::new(config)), Arc::default());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket, tls.clone(), reason, Arc::clone(&has_reset)));
        }
    });
    let connector = Connector::builder().pinned_certificate_pem(identity.cert.pem().as_bytes());
    let account = Account::new(&url, "key").unwrap();
    account.with_connector(connector.unwrap().build())
}

async fn serve(
    socket: TcpStream,
    tls: TlsAcceptor,
    reason: h2::Reason,
    has_reset: Arc<AtomicBool>,
) {
    let socket = tls.accept(socket).await.unwrap();
    let mut connection = h2::server::handshake(socket).await.unwrap();
    // Dropping either half of a stream would reset it.
    let mut open_streams = Vec::new();
    while let Some(Ok((request, mut respond))) = connection.accept().await {
        let is_post = request.method() == Method::POST;
        if is_post && !has_reset.swap(true, Ordering::Relaxed) {
            respond.send_reset(reason);
            continue;
        }
        let head = Response::builder()
            .status(if is_post { 422 } else { 200 })
            .header("content-type", "text/event-stream");
        let body = respond.send_response(head.body(()).unwrap(), is_post);
        open_streams.push((request, body.unwrap()));
    }
}
