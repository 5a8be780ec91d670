//! Larger reads from a socket than rustls makes.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::net::dial::Io;

const BUFFER_SIZE: usize = 64 << 10;

/// rustls reads 4 KiB with each system call. This reads ahead while the socket has more than that.
/// Unlike a `BufReader`, it holds no memory while the stream is quiet, as most open streams are.
pub(super) struct ReadAhead {
    io: Io,
    /// Set from a read that filled the caller's buffer, until the socket has nothing more.
    buffer: Option<BytesMut>,
}

impl ReadAhead {
    pub(super) fn new(io: Io) -> Self {
        Self { io, buffer: None }
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Some(mut buffer) = self.buffer.take() else {
            ready!(self.io.as_mut().poll_read(cx, out))?;
            self.buffer = (out.remaining() == 0).then(BytesMut::new);
            return Poll::Ready(Ok(()));
        };
        if buffer.is_empty() {
            buffer.reserve(BUFFER_SIZE);
            ready!(pin!(self.io.read_buf(&mut buffer)).poll(cx))?;
        }
        let length = buffer.len().min(out.remaining());
        out.put_slice(&buffer[..length]);
        buffer.advance(length);
        self.buffer = Some(buffer);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadAhead {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests;
