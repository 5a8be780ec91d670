//! A TLS server on a thread of its own, which answers each request with the same pieces.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional_with_sizes, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::server;

pub(crate) struct TlsServer {
    pub(crate) address: SocketAddr,
    pub(crate) certificate_pem: String,
    /// Trusts this server and offers its protocol.
    pub(crate) client_config: ClientConfig,
    accepted: Arc<AtomicUsize>,
    _stop: oneshot::Sender<()>,
}

impl TlsServer {
    /// Each piece is one HTTP/1.1 chunk or one HTTP/2 frame. Requests must have no body.
    #[expect(deprecated, reason = "all contenders use ring")]
    pub(crate) fn start(http2: bool, pieces: Vec<Bytes>) -> Self {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let protocols = vec![if http2 { "h2" } else { "http/1.1" }.into()];
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let mut config = (ServerConfig::builder().with_no_client_auth())
            .with_single_cert(vec![identity.cert.der().clone()], key.into())
            .unwrap();
        config.alpn_protocols.clone_from(&protocols);
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let mut client_config = ClientConfig::builder()
            .with_root_certificates(roots)
            .with_no_client_auth();
        client_config.alpn_protocols = protocols;

        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let accepted = Arc::<AtomicUsize>::default();
        let (stop, stopped) = oneshot::channel();
        let counter = Arc::clone(&accepted);
        std::thread::spawn(move || {
            let runtime = server::runtime();
            runtime.spawn(accept(
                listener,
                Arc::new(config).into(),
                pieces.into(),
                counter,
            ));
            runtime.block_on(stopped)
        });
        Self {
            address,
            certificate_pem: identity.cert.pem(),
            client_config,
            accepted,
            _stop: stop,
        }
    }

    pub(crate) fn connections(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}

async fn accept(
    listener: std::net::TcpListener,
    acceptor: TlsAcceptor,
    pieces: Arc<[Bytes]>,
    accepted: Arc<AtomicUsize>,
) {
    let listener = TcpListener::from_std(listener).unwrap();
    let response: Bytes = [
        server::HEAD.as_bytes(),
        &server::chunked(&*pieces),
        b"0\r\n\r\n",
    ]
    .concat()
    .into();
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        accepted.fetch_add(1, Ordering::Relaxed);
        socket.set_nodelay(true).unwrap();
        let (handshake, pieces, response) =
            (acceptor.accept(socket), pieces.clone(), response.clone());
        tokio::spawn(async move {
            let stream = handshake.await.ok()?;
            match stream.get_ref().1.alpn_protocol() {
                Some(b"h2") => serve_http2(stream, &pieces).await,
                _ => serve_http1(stream, &response).await,
            }
        });
    }
}

async fn serve_http1(stream: TlsStream<TcpStream>, response: &[u8]) -> Option<()> {
    let mut lines = BufReader::new(stream).lines();
    loop {
        if lines.next_line().await.ok()??.is_empty() {
            lines.get_mut().write_all(response).await.ok()?;
            lines.get_mut().flush().await.ok()?;
        }
    }
}

async fn serve_http2(mut stream: TlsStream<TcpStream>, pieces: &[Bytes]) -> Option<()> {
    // h2 flushes each frame. The pipe joins them into full records, as the HTTP/1.1 side's are.
    let (inner, mut outer) = duplex(1 << 20);
    tokio::spawn(async move {
        copy_bidirectional_with_sizes(&mut stream, &mut outer, 1 << 10, 64 << 10).await
    });
    let mut connection = h2::server::handshake(inner).await.ok()?;
    loop {
        let (_, mut respond) = connection.accept().await?.ok()?;
        let head = http::Response::builder().header("content-type", "text/event-stream");
        let mut body = respond.send_response(head.body(()).ok()?, false).ok()?;
        for piece in pieces {
            body.send_data(piece.clone(), false).ok()?;
        }
        body.send_data(Bytes::new(), true).ok()?;
    }
}
