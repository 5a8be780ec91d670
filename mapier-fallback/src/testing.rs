//! A transport whose server is the test itself.
//!
//! Each request waits until the test takes it and answers. With Tokio's clock paused, a test of an
//! hour takes no time.
//!
//! ```
//! use mapier_fallback::{Binding, Fallback, Origin, testing};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (transport, mut server) = testing::scripted();
//! let binding = Binding::<u64>::snapshot_event("count").version(|count| *count);
//! let mut counts = Fallback::new(binding, transport).subscribe()?;
//!
//! let _stream = server.next_connect().await.accept();
//! server.next_poll().await.answer("1");
//! // The stream stays silent, so the deadman polls again.
//! server.next_poll().await.answer("2");
//!
//! counts.next().await;
//! let event = counts.next().await.unwrap();
//! assert_eq!((*event.data(), event.origin()), (2, Origin::Poll));
//! # Ok(()) }
//! ```

use bytes::Bytes;
use futures_util::stream;
use tokio::sync::{mpsc, oneshot};

use crate::machine::Head;
use crate::{Body, BoxError, Piece, Transport};

/// A transport, and the server's end of it.
pub fn scripted() -> (ScriptedTransport, ScriptedServer) {
    let (send_polls, polls) = mpsc::unbounded_channel();
    let (send_connects, connects) = mpsc::unbounded_channel();
    let transport = ScriptedTransport {
        polls: send_polls,
        connects: send_connects,
    };
    (transport, ScriptedServer { polls, connects })
}

/// Passes each request to a [`ScriptedServer`]. Clones pass theirs to the same one.
#[derive(Debug, Clone)]
pub struct ScriptedTransport {
    polls: mpsc::UnboundedSender<PendingPoll>,
    connects: mpsc::UnboundedSender<PendingConnect>,
}

const UNANSWERED: &str = "the scripted server dropped the request";

impl Transport for ScriptedTransport {
    async fn fetch(&self, key: &str) -> Result<(Head, Bytes), BoxError> {
        let (reply, answer) = oneshot::channel();
        let key = key.to_owned();
        drop(self.polls.send(PendingPoll { key, reply }));
        Ok(answer.await.map_err(|_| UNANSWERED)?)
    }

    async fn open(&self, last_event_id: Option<&str>) -> Result<(Head, Body), BoxError> {
        let (reply, answer) = oneshot::channel();
        let last_event_id = last_event_id.map(str::to_owned);
        drop(self.connects.send(PendingConnect {
            last_event_id,
            reply,
        }));
        let (head, mut pieces) = answer.await.map_err(|_| UNANSWERED)?;
        let body = stream::poll_fn(move |cx| pieces.poll_recv(cx));
        Ok((head, Box::pin(body) as Body))
    }
}

/// The requests of a [`ScriptedTransport`], each kind in the order made.
#[derive(Debug)]
pub struct ScriptedServer {
    polls: mpsc::UnboundedReceiver<PendingPoll>,
    connects: mpsc::UnboundedReceiver<PendingConnect>,
}

impl ScriptedServer {
    /// Waits for the next poll.
    ///
    /// # Panics
    /// Panics if the transport is gone, so that none can come.
    pub async fn next_poll(&mut self) -> PendingPoll {
        self.polls.recv().await.expect("no further poll was made")
    }

    /// Waits for the next request for the stream.
    ///
    /// # Panics
    /// Panics if the transport is gone, so that none can come.
    pub async fn next_connect(&mut self) -> PendingConnect {
        let connect = self.connects.recv().await;
        connect.expect("no further connect was made")
    }

    /// How many polls have been made and not yet taken.
    pub fn polls_waiting(&self) -> usize {
        self.polls.len()
    }

    /// How many requests for the stream have been made and not yet taken.
    pub fn connects_waiting(&self) -> usize {
        self.connects.len()
    }
}

/// A poll that awaits its answer. Dropping it is a network error.
#[derive(Debug)]
pub struct PendingPoll {
    key: String,
    reply: oneshot::Sender<(Head, Bytes)>,
}

impl PendingPoll {
    /// The key of the subscription that made it.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Whether the client has given up on it.
    pub fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }

    /// Answers 200 with this body.
    pub fn answer(self, body: impl Into<Bytes>) {
        drop(self.reply.send((Head::new(200), body.into())));
    }

    /// Answers with a status or a [`Head`], and no body.
    pub fn reject(self, head: impl Into<Head>) {
        drop(self.reply.send((head.into(), Bytes::new())));
    }
}

type Pieces = mpsc::UnboundedReceiver<Result<Piece, BoxError>>;

/// A request for the stream that awaits its answer. Dropping it is a network error.
#[derive(Debug)]
pub struct PendingConnect {
    last_event_id: Option<String>,
    reply: oneshot::Sender<(Head, Pieces)>,
}

impl PendingConnect {
    /// Its `Last-Event-ID`.
    pub fn last_event_id(&self) -> Option<&str> {
        self.last_event_id.as_deref()
    }

    /// Whether the client has given up on it.
    pub fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }

    /// Answers 200, and keeps the stream open.
    pub fn accept(self) -> ScriptedStream {
        self.respond(Head::new(200).content_type("text/event-stream"))
    }

    /// Answers with a status or a [`Head`], and no body.
    pub fn reject(self, head: impl Into<Head>) {
        drop(self.respond(head.into()));
    }

    fn respond(self, head: Head) -> ScriptedStream {
        let (sender, pieces) = mpsc::unbounded_channel();
        drop(self.reply.send((head, pieces)));
        ScriptedStream(sender)
    }
}

/// An open stream. Dropping it ends the stream in good order.
#[derive(Debug)]
#[must_use = "dropping it ends the stream"]
pub struct ScriptedStream(mpsc::UnboundedSender<Result<Piece, BoxError>>);

impl ScriptedStream {
    /// Sends one frame. An empty `id` is left out.
    ///
    /// # Panics
    /// Panics if the name or the id holds a line break.
    pub fn event(&self, name: &str, id: &str, data: &str) {
        let frame = sse_wire::Frame::new().name(name).data(data);
        let frame = if id.is_empty() { frame } else { frame.id(id) };
        let mut bytes = Vec::new();
        frame.encode(&mut bytes).expect("a frame that can be sent");
        self.bytes(bytes);
    }

    /// Sends any bytes, such as `": ping\n\n"`.
    pub fn bytes(&self, bytes: impl Into<Bytes>) {
        self.send(Piece::Bytes(bytes.into()));
    }

    /// Sends any piece, such as a parsed frame.
    pub fn send(&self, piece: Piece) {
        drop(self.0.send(Ok(piece)));
    }

    /// Breaks the stream off with an error.
    pub fn fail(self, error: impl Into<BoxError>) {
        drop(self.0.send(Err(error.into())));
    }

    /// Whether the client has closed it.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}
