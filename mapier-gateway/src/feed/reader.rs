//! One client's position in the event log.

use std::sync::Arc;

use bytes::Bytes;

use super::frames::{CHUNK_BYTES, Chunk, MAX_SHARED_BYTES};
use super::{Feed, Loaded};
use crate::socket::SharedSocket;

/// It holds no frames between two calls, so a client that stops reading keeps none in memory.
pub(crate) struct Reader {
    feed: Arc<Feed>,
    /// Set if the feed may write to the client directly.
    socket: Option<SharedSocket>,
    /// The number of the last entry that it has been given in full.
    after: u64,
    partial: Option<PartialFrame>,
}

/// A large frame of which the client has had the first `sent` bytes.
#[derive(Clone, Copy)]
struct PartialFrame {
    sent: usize,
    length: usize,
}

impl Reader {
    pub(super) fn new(feed: &Arc<Feed>, after: u64, socket: Option<SharedSocket>) -> Self {
        Self {
            feed: Arc::clone(feed),
            socket,
            after,
            partial: None,
        }
    }

    /// The next bytes of the stream, [`MAX_SHARED_BYTES`] at most. It is not cancel-safe: drop the
    /// reader with the future.
    ///
    /// `None` ends the stream, and the client resumes: the ledger has failed, or no longer has a
    /// frame that is half sent.
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        loop {
            let latest = self.feed.waiters.latest();
            // It may also be ahead, if it comes from a gateway that has seen more.
            if latest != self.after || self.partial.is_some() {
                if let Some(chunk) = self.feed.cached(self.after) {
                    return self.take(&chunk);
                }
                // Boxed, or each idle reader would have room for this future.
                match Box::pin(self.feed.load(self.after)).await.ok()? {
                    Loaded::Chunk(chunk) => return self.take(&chunk),
                    _ if self.partial.is_some() => return None,
                    Loaded::LogIsShorter { last } => {
                        self.after = last;
                        return Some(self.feed.ids.unknown_id_gap(last));
                    }
                    Loaded::Nothing => {}
                }
            }
            let waiters = &self.feed.waiters;
            self.after = waiters.wait(latest, self.after, self.socket.clone()).await;
        }
    }

    fn take(&mut self, chunk: &Chunk) -> Option<Bytes> {
        let frames = chunk.frames_after(self.after)?;
        let length = frames.len();
        let sent = match self.partial {
            Some(partial) if partial.length != length => return None,
            Some(partial) => partial.sent,
            None => 0,
        };
        let end = if length - sent <= MAX_SHARED_BYTES {
            (self.after, self.partial) = (chunk.through, None);
            length
        } else {
            let sent = sent + CHUNK_BYTES;
            self.partial = Some(PartialFrame { sent, length });
            sent
        };
        // A slice would keep the whole of a large frame alive for as long as the client is slow.
        Some(if length <= MAX_SHARED_BYTES {
            chunk.frames.slice_ref(frames)
        } else {
            Bytes::copy_from_slice(&frames[sent..end])
        })
    }
}
