//! Serves an axum router on loopback, or in memory.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use crate::Dialer;
use crate::tls::{self, Certificates};

/// A router served on `127.0.0.1` over HTTP/1.1 and HTTP/2.
///
/// Dropping it closes the port and every connection.
///
/// ```
/// # use mapier_sandbox::*;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let router = axum::Router::new().route("/", axum::routing::get(async || "Hello"));
/// let server = Server::start(router, Listen::default().tls(true)).await?;
/// assert!(server.url().starts_with("https://127.0.0.1:"));
/// assert!(server.ca_pem().is_some());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    certificates: Option<Certificates>,
    sockets: Arc<Sockets>,
    dialer: Dialer,
    accepting: JoinHandle<()>,
}

/// Where and how a [`Server`] listens. The default is plain HTTP on a free port.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct Listen {
    port: u16,
    tls: bool,
}

impl Listen {
    /// Listens on this port; 0 picks a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// Serves HTTPS, with a certificate for `localhost` and `127.0.0.1` from a new test authority.
    pub fn tls(mut self, tls: bool) -> Self {
        self.tls = tls;
        self
    }
}

#[derive(Debug, Default)]
struct Sockets {
    accepted: AtomicU64,
    cut_all: Notify,
}

impl Server {
    /// Starts serving on the current Tokio runtime.
    ///
    /// # Errors
    /// Fails if the port cannot be bound.
    pub async fn start(router: Router, listen: Listen) -> io::Result<Self> {
        let (acceptor, certificates) = listen
            .tls
            .then(tls::acceptor)
            .transpose()
            .map_err(io::Error::other)?
            .unzip();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, listen.port)).await?;
        let address = listener.local_addr()?;
        let mut server = Self::serve(router, Some(listener), acceptor);
        (server.address, server.certificates) = (address, certificates);
        Ok(server)
    }

    /// Starts serving with no port: only its [`dialer`](Self::dialer) reaches it. Its address has
    /// port 0, so a client that forgets the dialer reaches nothing.
    ///
    /// # Panics
    /// Panics outside a Tokio runtime.
    pub fn in_memory(router: Router) -> Self {
        Self::serve(router, None, None)
    }

    fn serve(router: Router, listener: Option<TcpListener>, acceptor: Option<TlsAcceptor>) -> Self {
        let (dialer, pipes) = Dialer::new();
        let sockets = Arc::<Sockets>::default();
        let listeners = Listeners { listener, pipes };
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            certificates: None,
            sockets: Arc::clone(&sockets),
            dialer,
            accepting: tokio::spawn(accept(listeners, acceptor, router, sockets)),
        }
    }

    /// A way to connect without a socket. Its connections count, and are cut, as TCP ones are.
    pub fn dialer(&self) -> Dialer {
        self.dialer.clone()
    }

    /// The scheme, host and port, with no slash at the end.
    pub fn url(&self) -> String {
        let scheme = self.certificates.as_ref().map_or("http", |_| "https");
        format!("{scheme}://{}", self.address)
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The test authority's certificate as PEM, if it serves TLS.
    pub fn ca_pem(&self) -> Option<&str> {
        Some(&self.certificates.as_ref()?.ca_pem)
    }

    /// The server's own certificate as PEM, if it serves TLS.
    pub fn certificate_pem(&self) -> Option<&str> {
        Some(&self.certificates.as_ref()?.server_pem)
    }

    /// The server's own certificate as DER, if it serves TLS.
    pub fn certificate_der(&self) -> Option<&[u8]> {
        Some(&self.certificates.as_ref()?.server_der)
    }

    /// How many TCP connections it has accepted.
    pub fn sockets_accepted(&self) -> u64 {
        self.sockets.accepted.load(Ordering::Relaxed)
    }

    /// Closes every TCP connection at once, as a restart would. The port stays open.
    pub fn cut_sockets(&self) {
        self.sockets.cut_all.notify_waiters();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// The TCP connection that carries a request. A handler takes it as `Extension<Socket>`.
#[derive(Debug, Clone)]
pub struct Socket {
    number: u64,
    cut: Arc<Notify>,
}

impl Socket {
    /// Its number among the server's connections, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Closes the connection without a reply. Never returns: the handler is dropped with it.
    pub async fn hang_up<T>(&self) -> T {
        self.cut.notify_one();
        std::future::pending().await
    }
}

trait Io: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Io for T {}

/// Where connections come from.
struct Listeners {
    listener: Option<TcpListener>,
    pipes: mpsc::UnboundedReceiver<DuplexStream>,
}

impl Listeners {
    async fn next(&mut self) -> io::Result<Box<dyn Io>> {
        let tcp = async {
            match &self.listener {
                Some(listener) => listener.accept().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            Some(pipe) = self.pipes.recv() => Ok(Box::new(pipe)),
            accepted = tcp => {
                let (tcp, _) = accepted?;
                tcp.set_nodelay(true)?;
                Ok(Box::new(tcp))
            }
        }
    }
}

async fn accept(
    mut listeners: Listeners,
    acceptor: Option<TlsAcceptor>,
    router: Router,
    sockets: Arc<Sockets>,
) {
    // Dropped with this task, which aborts every connection.
    let mut connections = JoinSet::new();
    loop {
        let Ok(io) = listeners.next().await else {
            // Out of file descriptors, most likely: let connections end before the next try.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let socket = Socket {
            number: sockets.accepted.fetch_add(1, Ordering::Relaxed) + 1,
            cut: Arc::default(),
        };
        let serving = serve_connection(io, acceptor.clone(), router.clone(), socket.clone());
        let sockets = Arc::clone(&sockets);
        connections.spawn(async move {
            tokio::select! {
                biased;
                () = sockets.cut_all.notified() => {}
                () = socket.cut.notified() => {}
                // A connection that fails concerns its client alone.
                _ = serving => {}
            }
        });
    }
}

async fn serve_connection(
    io: impl Io,
    acceptor: Option<TlsAcceptor>,
    router: Router,
    socket: Socket,
) -> io::Result<()> {
    match acceptor {
        Some(acceptor) => serve_http(acceptor.accept(io).await?, router, socket).await,
        None => serve_http(io, router, socket).await,
    }
}

async fn serve_http(io: impl Io, router: Router, socket: Socket) -> io::Result<()> {
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(socket.clone());
        router.clone().call(request)
    });
    auto::Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(io), service)
        .await
        .map_err(io::Error::other)
}
