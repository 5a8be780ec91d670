//! A connection's socket, which hyper shares with the feed.
//!
//! Waking a connection's task costs half as much again as the write itself, so the feed writes a
//! small event straight to the sockets of the readers that wait for it. That is safe between two
//! chunks of a chunked body, once hyper has flushed all that it was given.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::lock;

/// Clones are the same socket.
#[derive(Clone)]
pub(crate) struct SharedSocket(Arc<Mutex<State>>);

struct State {
    stream: TcpStream,
    is_flushed: bool,
    /// The rest of a direct write that did not fit. It goes ahead of anything that hyper writes.
    unsent: Bytes,
}

/// Bytes of a body, in HTTP/1.1's chunked coding.
pub(crate) struct HttpChunk(Bytes);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DirectWrite {
    Done,
    /// The rest is sent once the connection's task has been woken.
    Started,
    /// Nothing was written.
    Refused,
}

impl HttpChunk {
    /// `data` must not be empty, since an empty chunk ends the body.
    pub(crate) fn new(data: &[u8]) -> Self {
        let size = format!("{:x}\r\n", data.len());
        Self([size.as_bytes(), data, b"\r\n"].concat().into())
    }
}

impl SharedSocket {
    pub(crate) fn new(stream: TcpStream) -> Self {
        Self(Arc::new(Mutex::new(State {
            stream,
            is_flushed: false,
            unsent: Bytes::new(),
        })))
    }

    /// Refuses direct writes until the next flush, because hyper may have bytes in its buffer.
    pub(crate) fn require_flush(&self) {
        lock(&self.0).is_flushed = false;
    }

    /// Never waits. An error counts as a refusal, and hyper then meets it too.
    pub(crate) fn write_directly(&self, HttpChunk(bytes): &HttpChunk) -> DirectWrite {
        let mut state = lock(&self.0);
        match state.is_flushed.then(|| state.stream.try_write(bytes)) {
            Some(Ok(written)) if written == bytes.len() => DirectWrite::Done,
            Some(Ok(written)) => {
                (state.is_flushed, state.unsent) = (false, bytes.slice(written..));
                DirectWrite::Started
            }
            Some(Err(_)) | None => DirectWrite::Refused,
        }
    }
}

impl State {
    /// Gives the stream once `unsent` is written.
    fn poll_stream(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Pin<&mut TcpStream>>> {
        self.is_flushed = false;
        while !self.unsent.is_empty() {
            let written = ready!(Pin::new(&mut self.stream).poll_write(cx, &self.unsent))?;
            self.unsent.advance(written);
        }
        Poll::Ready(Ok(Pin::new(&mut self.stream)))
    }
}

impl AsyncRead for SharedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for SharedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(lock(&self.0).poll_stream(cx))?.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(lock(&self.0).poll_stream(cx))?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Hyper calls this only once it has written its whole buffer.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = lock(&self.0);
        ready!(ready!(state.poll_stream(cx))?.poll_flush(cx))?;
        state.is_flushed = true;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(lock(&self.0).poll_stream(cx))?.poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests;
