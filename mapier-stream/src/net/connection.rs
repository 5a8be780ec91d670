//! A connection that carries one streamed response at a time.

mod http1;
mod http2;

use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};

use super::dial::Transport;
use super::endpoint::Endpoint;
use super::{BoxError, TransportError};

/// A connection with no request under way. Dropping it closes it.
pub(super) enum Connection {
    Http1(http1::Connection),
    Http2(http2::Connection),
}

/// A connection that is receiving a response's body.
pub(super) enum BusyConnection {
    Http1(http1::BusyConnection),
    Http2(http2::BusyConnection),
}

/// Why a request got no response.
pub(super) struct SendError {
    pub(super) cause: BoxError,
    /// Whether it is certain that the server did not act on the request.
    pub(super) is_unsent: bool,
}

impl SendError {
    pub(super) fn about(self, endpoint: &Endpoint) -> TransportError {
        TransportError::interrupted(endpoint, self.cause).unsent(self.is_unsent)
    }
}

impl Connection {
    pub(super) async fn new(transport: Transport) -> Result<Self, BoxError> {
        let io = transport.io;
        Ok(if transport.is_http2 {
            Self::Http2(http2::Connection::new(io.into_inner()).await?)
        } else {
            Self::Http1(http1::Connection::new(io, transport.is_forwarded).await?)
        })
    }

    /// Sends a request with an absolute URI, and waits for the head of its response.
    pub(super) async fn send(
        self,
        request: Request<Bytes>,
    ) -> Result<Response<BusyConnection>, SendError> {
        Ok(match self {
            Self::Http1(connection) => connection.send(request).await?.map(BusyConnection::Http1),
            Self::Http2(connection) => connection.send(request).await?.map(BusyConnection::Http2),
        })
    }

    /// Is ready once the connection has closed.
    pub(super) fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match self {
            Self::Http1(connection) => connection.poll_closed(cx),
            Self::Http2(connection) => connection.poll_closed(cx),
        }
    }
}

impl BusyConnection {
    #[inline]
    pub(super) fn poll_data(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, BoxError>>> {
        match self {
            Self::Http1(body) => body.poll_data(cx).map_err(Into::into),
            Self::Http2(body) => body.poll_data(cx).map_err(Into::into),
        }
    }

    /// The connection, if it can take another request. Call this once the body has ended.
    pub(super) fn into_connection(self) -> Option<Connection> {
        match self {
            Self::Http1(body) => body.into_connection().map(Connection::Http1),
            Self::Http2(body) => Some(Connection::Http2(body.into_connection())),
        }
    }
}
