//! Making the byte stream beneath TLS and HTTP.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::endpoint::is_loopback;
use super::{BoxError, BoxFuture};

const KEEPALIVE_AFTER: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_PROBES: u32 = 3;
/// The head start of each of a host's addresses over the next, as RFC 8305 advises.
const ADDRESS_HEAD_START: Duration = Duration::from_millis(250);

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Duplex for T {}

pub(super) type Io = Pin<Box<dyn Duplex>>;

/// A connection that is ready for HTTP.
pub(super) struct Transport {
    pub(super) io: TokioIo<Io>,
    pub(super) is_http2: bool,
    /// Whether the peer is a proxy that forwards requests, and so needs their whole URL.
    pub(super) is_forwarded: bool,
}

/// Connects to a URI's host and port.
pub(super) type Dialer = Arc<dyn Fn(Uri) -> BoxFuture<Result<Io, BoxError>> + Send + Sync>;

pub(super) fn tcp() -> Dialer {
    let connector = tcp_connector(Call(resolve));
    Arc::new(move |uri| {
        let connecting = connector.clone().call(uri);
        Box::pin(async { Ok(Box::pin(connecting.await?.into_inner()) as Io) })
    })
}

fn tcp_connector<R>(resolver: R) -> HttpConnector<R> {
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE_AFTER));
    connector.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    connector.set_connection_attempt_delay(Some(ADDRESS_HEAD_START));
    connector
}

/// Marks a failed look-up, which hyper-util's own error tells apart only by its text.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct NameNotFound(io::Error);

async fn resolve(name: Name) -> Result<std::vec::IntoIter<SocketAddr>, NameNotFound> {
    // Names under `localhost` are trusted with plain credentials, so DNS has no say in them (RFC 6761).
    let addresses = if is_loopback(name.as_str()) {
        vec![
            (Ipv4Addr::LOCALHOST, 0).into(),
            (Ipv6Addr::LOCALHOST, 0).into(),
        ]
    } else {
        let found = tokio::net::lookup_host((name.as_str(), 0)).await;
        found.map_err(NameNotFound)?.collect()
    };
    Ok(addresses.into_iter())
}

/// An async function as the always-ready service that hyper-util asks for.
#[derive(Clone)]
pub(super) struct Call<F>(pub(super) F);

impl<F, Input, Output, Error, Fut> Service<Input> for Call<F>
where
    F: Fn(Input) -> Fut,
    Fut: Future<Output = Result<Output, Error>>,
{
    type Response = Output;
    type Error = Error;
    type Future = Fut;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, input: Input) -> Fut {
        (self.0)(input)
    }
}

#[cfg(test)]
mod tests;
