//! Plain requests, whose whole reply is read.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Response, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{
    CaptureConnection, Connected, Connection, capture_connection,
};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower_service::Service;

use super::connector::CONNECT_TIMEOUT;
use super::dial::Transport;
use super::error::{find_cause, is_refused_stream};
use super::inflate::Inflated;
use super::pool::HTTP2_IDLE_TIMEOUT;
use super::{
    BoxFuture, Cause, Connector, Request, TransportError, TransportErrorKind as Kind, redirect,
};

const DEFAULT_BODY_LIMIT: usize = 16 * 1024 * 1024;
/// How often HTTP/2 pings, and how long it waits for the answer.
const HTTP2_PING: Duration = Duration::from_secs(30);

/// Sends plain requests over pooled connections. Clones share the pool.
///
/// It repeats no request that may have arrived.
///
/// ```
/// # use {mapier_stream::{Client, Connector, Request}, std::time::Duration};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mapier_stream::BoxError> {
/// # let server = mapier_sandbox::Server::replaying("data: hello\n\n").await?;
/// # let url = server.url();
/// let client = Client::new(Connector::new());
/// let reply = client.send(&Request::get(&url)?, Duration::from_secs(10)).await?;
/// assert_eq!(reply.status(), 200);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    pool: Arc<legacy::Client<PoolConnector, Full<Bytes>>>,
    connector: Connector,
    body_limit: usize,
}

impl Client {
    /// A client with an empty pool.
    pub fn new(connector: Connector) -> Self {
        let pool = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(HTTP2_IDLE_TIMEOUT)
            .http2_keep_alive_interval(HTTP2_PING)
            .http2_keep_alive_timeout(HTTP2_PING)
            .build(PoolConnector(connector.clone()));
        Self {
            pool: Arc::new(pool),
            connector,
            body_limit: DEFAULT_BODY_LIMIT,
        }
    }

    /// Sets the limit on a reply's body, which is 16 MiB by default.
    #[must_use]
    pub fn with_body_limit(self, body_limit: usize) -> Self {
        Self { body_limit, ..self }
    }

    /// As [`send`](Self::send), but follows redirects as a stream does, all within `timeout`.
    ///
    /// # Errors
    /// Fails if no whole reply came, or a redirect cannot be followed safely.
    pub async fn fetch(
        &self,
        request: &Request,
        timeout: Duration,
    ) -> Result<Response<Bytes>, Cause> {
        let start = tokio::time::Instant::now();
        let send = |hop: Request| async move {
            self.send(&hop, timeout.saturating_sub(start.elapsed()))
                .await
        };
        redirect::follow_all(request, send).await
    }

    /// Sends the request and reads the whole reply within `timeout`. Any status is a reply, a
    /// redirect too.
    ///
    /// # Errors
    /// Fails if no whole reply came. Unless [`TransportError::is_unsent`], the server may have acted.
    ///
    /// # Cancel safety
    /// After dropping the future, assume that the server may have acted.
    pub async fn send(
        &self,
        request: &Request,
        timeout: Duration,
    ) -> Result<Response<Bytes>, TransportError> {
        let url = &request.endpoint;
        let mut prepared = self.connector.prepare(request)?.map(Full::new);
        let mut connection = PoisonOnDrop(Some(capture_connection(&mut prepared)));
        let exchange = async {
            let response = self.pool.request(prepared).await.map_err(|error| {
                let of_connector = find_cause::<TransportError>(&error).cloned();
                let is_refused = find_cause(&error).is_some_and(is_refused_stream);
                of_connector
                    .unwrap_or_else(|| TransportError::interrupted(url, error).unsent(is_refused))
            })?;
            request.keep_cookies(response.headers());
            let (head, body) = Inflated::wrap(response, url)?.into_parts();
            match Limited::new(body, self.body_limit).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(TransportError::new(Kind::BodyTooLarge, url))
                }
                Err(error) => Err(TransportError::interrupted(url, error)),
            }
        };
        let outcome = tokio::time::timeout(timeout, exchange).await;
        match outcome.unwrap_or_else(|_| Err(TransportError::new(Kind::Timeout, url))) {
            Ok(response) => {
                connection.0 = None;
                Ok(response)
            }
            Err(error) if connection.was_never_made() => Err(error.unsent(true)),
            Err(error) => Err(error),
        }
    }
}

/// The connection of an unfinished request. It leaves the pool, since it may be silently dead,
/// and under HTTP/2 the next request would otherwise go onto it again.
struct PoisonOnDrop(Option<CaptureConnection>);

impl PoisonOnDrop {
    fn was_never_made(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|capture| capture.connection_metadata().is_none())
    }
}

impl Drop for PoisonOnDrop {
    fn drop(&mut self) {
        if let Some(capture) = &self.0 {
            capture
                .connection_metadata()
                .iter()
                .for_each(Connected::poison);
        }
    }
}

/// The connector, as hyper-util's pool calls it.
#[derive(Clone, Debug)]
struct PoolConnector(Connector);

impl Service<Uri> for PoolConnector {
    type Response = Transport;
    type Error = TransportError;
    type Future = BoxFuture<Result<Transport, TransportError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), TransportError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.0.clone();
        // The pool goes on connecting after the request that needed the connection has given up.
        Box::pin(async move { connector.connect(&uri, Some(CONNECT_TIMEOUT)).await })
    }
}

impl Connection for Transport {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        if self.is_http2 {
            connected.negotiated_h2()
        } else {
            connected
        }
    }
}

impl Read for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
