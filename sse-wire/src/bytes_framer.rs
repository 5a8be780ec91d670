//! The framer for owned chunks.

use core::time::Duration;

use bytes::Bytes;

use crate::{Event, EventTooLarge, Framer, Kind};

/// A [`Framer`] that keeps its chunk, and its place in it, from one call to the next.
///
/// Finding an item and lending it are separate steps, so an async `next()` can loop until
/// [`advance`](Self::advance) finds one, and only then borrow.
///
/// ```
/// use sse_wire::{BytesFramer, Kind};
///
/// let mut framer = BytesFramer::new();
/// framer.push(": ping\ndata: hello\n\n".into());
/// assert_eq!(framer.advance()?, Some(Kind::Comment));
/// assert_eq!(framer.comment(), "ping");
/// assert_eq!(framer.advance()?, Some(Kind::Event));
/// assert_eq!(framer.event().data(), "hello");
/// assert_eq!(framer.advance()?, None);
/// # Ok::<(), sse_wire::EventTooLarge>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct BytesFramer {
    framer: Framer,
}

impl BytesFramer {
    /// A framer at the start of a stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// See [`Framer::with_max_event_size`].
    #[must_use]
    pub fn with_max_event_size(self, limit: usize) -> Self {
        Self {
            framer: self.framer.with_max_event_size(limit),
        }
    }

    /// Takes the next chunk, behind whatever is unread.
    #[expect(
        clippy::needless_pass_by_value,
        reason = "the framer may keep the chunk"
    )]
    pub fn push(&mut self, chunk: Bytes) {
        drop(self.framer.feed(&chunk));
    }

    /// Moves to the next event or comment. `None` asks for another chunk.
    ///
    /// # Errors
    /// Fails once for each event over the size limit. The next call goes on after that event.
    pub fn advance(&mut self) -> Result<Option<Kind>, EventTooLarge> {
        self.framer.parser.advance(&self.framer.buffer)
    }

    /// The event that [`advance`](Self::advance) has just found. At any other time it is meaningless.
    pub fn event(&self) -> Event<'_> {
        self.framer.parser.event()
    }

    /// The comment that [`advance`](Self::advance) has just found. At any other time it is meaningless.
    pub fn comment(&self) -> &str {
        &self.framer.parser.comment
    }

    /// See [`Framer::last_event_id`].
    pub fn last_event_id(&self) -> &str {
        self.framer.last_event_id()
    }

    /// See [`Framer::set_last_event_id`].
    pub fn set_last_event_id(&mut self, id: &str) {
        self.framer.set_last_event_id(id);
    }

    /// See [`Framer::take_retry`].
    pub fn take_retry(&mut self) -> Option<Duration> {
        self.framer.take_retry()
    }

    /// See [`Framer::is_mid_frame`].
    pub fn is_mid_frame(&self) -> bool {
        self.framer.is_mid_frame()
    }

    /// See [`Framer::reset`].
    pub fn reset(&mut self) {
        self.framer.reset();
    }
}
