use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::Response;
use http::header::{HOST, HeaderValue};
use http_body_util::Full;
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::connector::{HTTP2_PING, Transport};
use super::endpoint::Endpoint;
use super::{BoxFuture, TransportError};

/// A response body with a connection of its own, which closes when this is dropped.
///
/// The connection runs in the task that reads the body, which spares each chunk a trip between tasks.
pub struct StreamBody {
    connection: Driver,
    incoming: Incoming,
    is_http2: bool,
    /// hyper reads no HTTP/1 body until it has been asked for once.
    is_wanted: bool,
    url: String,
}

/// The future that moves a connection's bytes, until it is done. Its errors reach the body too.
struct Driver(Option<BoxFuture<hyper::Result<()>>>);

impl Driver {
    fn new(connection: impl Future<Output = hyper::Result<()>> + Send + 'static) -> Self {
        Self(Some(Box::pin(connection)))
    }

    #[inline]
    fn drive(&mut self, cx: &mut Context<'_>) {
        if self
            .0
            .as_mut()
            .is_some_and(|connection| connection.as_mut().poll(cx).is_ready())
        {
            self.0 = None;
        }
    }

    async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            self.drive(cx);
            work.as_mut().poll(cx)
        })
        .await
    }
}

/// Sends the one request of this connection, and waits for the head of its response.
pub(super) async fn exchange(
    transport: Transport,
    endpoint: &Endpoint,
    mut request: http::Request<Full<Bytes>>,
) -> hyper::Result<Response<StreamBody>> {
    let Transport {
        io,
        is_http2,
        is_forwarded,
    } = transport;
    let mut connection;
    let response = if is_http2 {
        let (mut sender, running) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(HTTP2_PING)
            .keep_alive_timeout(HTTP2_PING)
            .handshake(io)
            .await?;
        connection = Driver::new(running);
        connection.alongside(sender.send_request(request)).await?
    } else {
        if let Ok(host) = HeaderValue::from_str(endpoint.authority()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        if let Some(path) = endpoint.uri().path_and_query().filter(|_| !is_forwarded) {
            *request.uri_mut() = path.clone().into();
        }
        let (mut sender, running) = http1::handshake(io).await?;
        connection = Driver::new(running);
        connection.alongside(sender.send_request(request)).await?
    };
    let url = endpoint.to_string();
    Ok(response.map(|incoming| StreamBody {
        connection,
        incoming,
        is_http2,
        is_wanted: false,
        url,
    }))
}

impl StreamBody {
    #[inline]
    fn poll_incoming(&mut self, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if self.is_http2 {
            self.connection.drive(cx);
            return Pin::new(&mut self.incoming).poll_frame(cx);
        }
        // An HTTP/1 body fills only while its connection is driven, so it has nobody to wake.
        let unwatched = &mut Context::from_waker(Waker::noop());
        if !self.is_wanted {
            self.is_wanted = true;
            if let ready @ Poll::Ready(_) = Pin::new(&mut self.incoming).poll_frame(unwatched) {
                return ready;
            }
        }
        self.connection.drive(cx);
        Pin::new(&mut self.incoming).poll_frame(unwatched)
    }
}

impl Body for StreamBody {
    type Data = Bytes;
    type Error = TransportError;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        self.poll_incoming(cx)
            .map_err(|error| TransportError::interrupted(&self.url, error))
    }
}

impl fmt::Debug for StreamBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamBody")
            .field("url", &self.url)
            .finish_non_exhaustive()
    }
}
