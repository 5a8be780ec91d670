//! A blocking HTTP/1.1 server on loopback that does next to nothing, so that it keeps ahead.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

pub(crate) const HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

pub(crate) struct Server(TcpListener);

impl Server {
    pub(crate) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    /// Waits for a request, and answers with the head of an event stream.
    pub(crate) fn accept(&self) -> TcpStream {
        let (mut socket, _) = self.0.accept().unwrap();
        socket.set_nodelay(true).unwrap();
        BufReader::new(&socket)
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        socket.write_all(HEAD.as_bytes()).unwrap();
        socket
    }
}

/// Each piece as one HTTP chunk.
pub(crate) fn chunked(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut wire = Vec::new();
    for piece in pieces {
        write!(wire, "{:x}\r\n", piece.as_ref().len()).unwrap();
        wire.extend_from_slice(piece.as_ref());
        wire.extend_from_slice(b"\r\n");
    }
    wire
}

/// A runtime on the calling thread, so that the thread's CPU time is all of the client's.
pub(crate) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
}
