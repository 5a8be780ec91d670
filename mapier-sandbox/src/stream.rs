//! The body of an event stream, under a test's control.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use tokio::sync::Notify;

use crate::{Frame, lock};

/// A reader that falls this far behind is cut off, which it can see, instead of losing frames.
const MAX_BACKLOG: usize = 64 << 20;
/// The backlog above which [`SseStream::ready`] waits.
const READY_BACKLOG: usize = 256 << 10;
const MAX_CHUNK: usize = 64 << 10;
/// hyper discards what it has not flushed when a body fails, so a cut waits this long first.
const FLUSH_BEFORE_CUT: Duration = Duration::from_millis(10);

/// The writing end of one `text/event-stream` response. Clones share the stream.
///
/// Dropping it leaves the response open and silent.
///
/// ```
/// # use mapier_sandbox::*;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (stream, response) = SseStream::open();
/// stream.send(Frame::new("1").name("tick"));
/// stream.end();
/// let body = axum::body::to_bytes(response.into_body(), 1024).await?;
/// assert_eq!(body, "event: tick\ndata: 1\n\n");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct SseStream(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct State {
    backlog: BytesMut,
    ending: Option<Ending>,
    stalled: bool,
    overflowed: bool,
    body_dropped: bool,
}

#[derive(Debug, Clone, Copy)]
enum Ending {
    Clean,
    Cut,
}

impl State {
    fn is_open(&self) -> bool {
        self.ending.is_none() && !self.body_dropped
    }
}

impl SseStream {
    /// A new stream, and the `200` response that a handler returns for it.
    pub fn open() -> (Self, Response) {
        let stream = Self(Arc::default());
        let chunks = futures_util::stream::unfold(Reader(stream.clone()), |reader| async {
            Some((reader.next_chunk().await?, reader))
        });
        let headers = [
            (CONTENT_TYPE, "text/event-stream"),
            (CACHE_CONTROL, "no-cache"),
        ];
        (stream, (headers, Body::from_stream(chunks)).into_response())
    }

    /// Queues a frame. Returns `false` if the stream is no longer open.
    pub fn send(&self, frame: Frame<'_>) -> bool {
        self.send_raw(frame.to_string())
    }

    /// Queues a comment, such as a heartbeat. Returns `false` if the stream is no longer open.
    pub fn comment(&self, text: &str) -> bool {
        self.send_raw(format!(": {text}\n\n"))
    }

    /// Queues any bytes. Returns `false` if the stream is no longer open.
    ///
    /// A reader that is 64 MiB behind is [cut](Self::cut); [`ready`](Self::ready) avoids that.
    pub fn send_raw(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.change(|state| {
            if state.backlog.len() > MAX_BACKLOG {
                state.backlog = BytesMut::new();
                state.overflowed = true;
                state.ending = Some(Ending::Cut);
            }
            if state.is_open() {
                state.backlog.extend_from_slice(bytes.as_ref());
            }
            state.is_open()
        })
    }

    /// Ends the response in good order, after what is queued.
    pub fn end(&self) {
        self.change(|state| {
            state.ending.get_or_insert(Ending::Clean);
        });
    }

    /// Breaks the response off after what is queued, which may be half a frame: HTTP/1.1 closes
    /// with its chunked body unfinished, and HTTP/2 resets. What a stall holds back is lost.
    pub fn cut(&self) {
        self.change(|state| state.ending = Some(Ending::Cut));
    }

    /// Holds back every byte, and an orderly end too, while the connection stays open.
    pub fn stall(&self) {
        self.change(|state| state.stalled = true);
    }

    /// Ends a stall, and delivers what it held back.
    pub fn resume(&self) {
        self.change(|state| state.stalled = false);
    }

    /// Whether neither side has ended it. A stalled stream is open.
    pub fn is_open(&self) -> bool {
        lock(&self.0.state).is_open()
    }

    /// Whether it is stalled.
    pub fn is_stalled(&self) -> bool {
        lock(&self.0.state).stalled
    }

    /// Whether it was cut because its reader fell too far behind.
    pub fn overflowed(&self) -> bool {
        lock(&self.0.state).overflowed
    }

    /// Waits until the reader has nearly caught up, or the stream is stalled or closed.
    pub async fn ready(&self) {
        self.wait_for(|state| {
            (state.backlog.len() < READY_BACKLOG || state.stalled || !state.is_open()).then_some(())
        })
        .await;
    }

    /// Waits until either side has ended it.
    pub async fn closed(&self) {
        self.wait_for(|state| (!state.is_open()).then_some(()))
            .await;
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.0.state));
        self.0.changed.notify_waiters();
        result
    }

    async fn wait_for<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.0.changed.notified();
            if let Some(result) = check(&mut lock(&self.0.state)) {
                return result;
            }
            changed.await;
        }
    }
}

/// The reading end of the stream, inside the response's body. hyper drops it when the client goes
/// away.
struct Reader(SseStream);

impl Reader {
    async fn next_chunk(&self) -> Option<io::Result<Bytes>> {
        let next = self.0.wait_for(|state| match state.ending {
            Some(Ending::Cut) if state.stalled => Some(Err(Ending::Cut)),
            _ if state.stalled => None,
            ending if state.backlog.is_empty() => ending.map(Err),
            _ => {
                let length = state.backlog.len().min(MAX_CHUNK);
                Some(Ok(state.backlog.split_to(length).freeze()))
            }
        });
        match next.await {
            Ok(chunk) => {
                self.0.0.changed.notify_waiters();
                Some(Ok(chunk))
            }
            Err(Ending::Clean) => None,
            Err(Ending::Cut) => {
                tokio::time::sleep(FLUSH_BEFORE_CUT).await;
                Some(Err(io::ErrorKind::ConnectionAborted.into()))
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.change(|state| {
            state.body_dropped = true;
            state.backlog = BytesMut::new();
        });
    }
}
