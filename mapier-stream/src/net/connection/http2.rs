//! HTTP/2, on h2. The connection runs on a task of its own, so that it answers the server's pings
//! while the reader is busy.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use http::header::{self, HeaderName};
use http::{Method, Request, Response};
use tokio::task::JoinHandle;

use super::SendError;
use crate::net::dial::Io;
use crate::net::error::is_refused_stream;

/// How much the server may send ahead of the reader.
const WINDOW: u32 = 2 << 20;
/// h2 closes a connection whose unread frames exceed a budget, counting each as 256 bytes. Its
/// default allows only a few thousand short events. This one fits a window full of 4-byte frames, so
/// that flow control slows the server down first.
const FRAME_BUDGET: usize = WINDOW as usize / 4 * 256;
/// Read bytes are given back to the window in steps of this size, since each step takes a lock.
const WINDOW_STEP: usize = 64 << 10;
const MAX_HEAD_SIZE: u32 = 64 << 10;
/// HTTP/2 forbids these, or has its own form of them.
const HTTP1_HEADERS: [HeaderName; 7] = [
    header::CONNECTION,
    header::HOST,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
];

pub(in crate::net) struct Connection {
    sender: SendRequest<Bytes>,
    /// Ends by itself once the sender and the response are dropped.
    task: JoinHandle<Result<(), h2::Error>>,
}

pub(in crate::net) struct BusyConnection {
    connection: Connection,
    stream: h2::RecvStream,
    unreleased: usize,
}

impl Connection {
    pub(super) async fn new(io: Io) -> Result<Self, h2::Error> {
        let (sender, future) = Builder::new()
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_header_list_size(MAX_HEAD_SIZE)
            .data_frame_budget(FRAME_BUDGET)
            .enable_push(false)
            .handshake(io)
            .await?;
        let task = tokio::spawn(future);
        Ok(Self { sender, task })
    }

    pub(super) async fn send(
        mut self,
        request: Request<Bytes>,
    ) -> Result<Response<BusyConnection>, SendError> {
        let (mut head, body) = request.into_parts();
        for name in HTTP1_HEADERS {
            head.headers.remove(name);
        }
        if !body.is_empty() || head.method != Method::GET {
            (head.headers).insert(header::CONTENT_LENGTH, body.len().into());
        }
        let started = (self.sender).send_request(Request::from_parts(head, ()), body.is_empty());
        let (response, mut upload) = started.map_err(|error| SendError {
            cause: error.into(),
            is_unsent: true,
        })?;
        if !body.is_empty() {
            // If the stream has failed, the response says why.
            let _ = upload.send_data(body, true);
        }
        let response = response.await.map_err(|error| SendError {
            // h2 gives a GOAWAY only to the streams that the server says it will not process.
            is_unsent: is_refused_stream(&error) || (error.is_go_away() && error.is_remote()),
            cause: error.into(),
        })?;
        Ok(response.map(|stream| BusyConnection {
            connection: self,
            stream,
            unreleased: 0,
        }))
    }

    pub(super) fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.task).poll(cx).map(drop)
    }
}

impl BusyConnection {
    #[inline]
    pub(super) fn poll_data(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, h2::Error>>> {
        let Some(data) = ready!(self.stream.poll_data(cx)?) else {
            return Poll::Ready(None);
        };
        self.unreleased += data.len();
        if self.unreleased >= WINDOW_STEP {
            let read = std::mem::take(&mut self.unreleased);
            self.stream.flow_control().release_capacity(read)?;
        }
        Poll::Ready(Some(Ok(data)))
    }

    pub(super) fn into_connection(self) -> Connection {
        self.connection
    }
}
