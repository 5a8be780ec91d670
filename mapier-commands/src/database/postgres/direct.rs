//! Tells a direct connection from one through a pooler.
//!
//! At login the server gives a process id, with which a query can be cancelled. PostgreSQL gives that
//! of the process which serves the session, so it equals `pg_backend_pid()`. A pooler has no one
//! process to name, and makes an id up.
//!
//! tokio-postgres keeps the id private. It does write a cancel request, which holds the id, to any
//! stream that it is given, so it is given one in memory. Nothing is sent to the server.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::Client;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

pub(super) async fn login_pid(client: &Client) -> Option<i64> {
    let mut written = Vec::new();
    let token = client.cancel_token();
    let request = token.cancel_query_raw(Recorder(&mut written), NoHandshake);
    request.await.ok()?;
    // The request ends with the process id and a secret, of four bytes each.
    let [pid @ .., _, _, _, _] = *written.last_chunk::<8>()?;
    Some(i32::from_be_bytes(pid).into())
}

/// Keeps what is written to it, and agrees to TLS if it is asked.
struct Recorder<'a>(&'a mut Vec<u8>);

impl AsyncRead for Recorder<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        buffer.put_slice(b"S");
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Recorder<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Recorder<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

struct NoHandshake;

impl<'a> TlsConnect<Recorder<'a>> for NoHandshake {
    type Stream = Recorder<'a>;
    type Error = Infallible;
    type Future = Ready<Result<Recorder<'a>, Infallible>>;

    fn connect(self, stream: Recorder<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}
