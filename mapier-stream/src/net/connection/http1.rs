//! HTTP/1.1, on hyper. The connection runs in the task that reads the body, which spares each chunk
//! a trip between tasks.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::header::{HOST, HeaderValue};
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::SendError;
use crate::net::dial::Io;

pub(in crate::net) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    driver: Driver,
    /// Whether the peer is a proxy that forwards requests, and so needs their whole URL.
    is_forwarded: bool,
}

pub(in crate::net) struct BusyConnection {
    connection: Connection,
    incoming: Incoming,
    /// hyper reads no body until it has been asked for once.
    was_polled: bool,
}

/// The future that moves the connection's bytes, until it is done. Its errors reach the body too.
struct Driver(Option<Box<http1::Connection<TokioIo<Io>, Full<Bytes>>>>);

impl Driver {
    #[inline]
    fn drive(&mut self, cx: &mut Context<'_>) {
        if (self.0.as_mut()).is_some_and(|future| Pin::new(future).poll(cx).is_ready()) {
            self.0 = None;
        }
    }
}

impl Connection {
    pub(super) async fn new(io: TokioIo<Io>, is_forwarded: bool) -> hyper::Result<Self> {
        let (sender, future) = http1::handshake(io).await?;
        Ok(Self {
            sender,
            driver: Driver(Some(Box::new(future))),
            is_forwarded,
        })
    }

    pub(super) async fn send(
        mut self,
        mut request: Request<Bytes>,
    ) -> Result<Response<BusyConnection>, SendError> {
        let uri = request.uri().clone();
        if let Some(Ok(host)) = uri.authority().map(|it| HeaderValue::from_str(it.as_str())) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        if let Some(path) = uri.path_and_query().filter(|_| !self.is_forwarded) {
            *request.uri_mut() = path.clone().into();
        }
        let mut sending = pin!(self.sender.try_send_request(request.map(Full::new)));
        let outcome = poll_fn(|cx| {
            self.driver.drive(cx);
            sending.as_mut().poll(cx)
        });
        let response = outcome.await.map_err(|mut error| SendError {
            // hyper hands a request back only if it has written none of it.
            is_unsent: error.take_message().is_some(),
            cause: error.into_error().into(),
        })?;
        Ok(response.map(|incoming| BusyConnection {
            connection: self,
            incoming,
            was_polled: false,
        }))
    }

    pub(super) fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.driver.drive(cx);
        match self.driver.0 {
            Some(_) => Poll::Pending,
            None => Poll::Ready(()),
        }
    }
}

impl BusyConnection {
    #[inline]
    pub(super) fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Bytes>>> {
        if !std::mem::replace(&mut self.was_polled, true)
            && let ready @ Poll::Ready(_) = self.take_data()
        {
            return ready;
        }
        self.connection.driver.drive(cx);
        self.take_data()
    }

    /// The body fills only while its connection is driven, so it needs no waker.
    #[inline]
    fn take_data(&mut self) -> Poll<Option<hyper::Result<Bytes>>> {
        Pin::new(&mut self.incoming)
            .poll_frame(&mut Context::from_waker(Waker::noop()))
            .map_ok(|frame| frame.into_data().unwrap_or_default())
    }

    pub(super) fn into_connection(self) -> Option<Connection> {
        let mut connection = self.connection;
        (connection.driver).drive(&mut Context::from_waker(Waker::noop()));
        connection.sender.is_ready().then_some(connection)
    }
}
