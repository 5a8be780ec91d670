//! Connections to a server that need no socket.

use tokio::io::DuplexStream;
use tokio::sync::mpsc;

/// What a pipe holds in each direction before its writer waits.
const PIPE_SIZE: usize = 64 << 10;

/// Connects to a [`Server`](crate::Server) through memory. Clones reach the same server.
///
/// Tokio's paused clock does not wait for a socket, so a test on simulated time needs this.
#[derive(Debug, Clone)]
pub struct Dialer(mpsc::UnboundedSender<DuplexStream>);

impl Dialer {
    /// A dialer, and the server's ends of the connections that it makes.
    pub(crate) fn new() -> (Self, mpsc::UnboundedReceiver<DuplexStream>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// Makes a new connection. If the server is gone, it is closed from the start.
    pub fn connect(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_SIZE);
        _ = self.0.send(server);
        client
    }
}
