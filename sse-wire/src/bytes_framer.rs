//! The framer for owned chunks.

use alloc::string::String;
use core::{fmt, time::Duration};

use bytes::{Buf, Bytes};
use bytestring::ByteString;

use crate::{
    Event, EventTooLarge, Framer, Kind, OwnedEvent,
    decoder::{Decoded, Padded},
};

/// A [`Framer`] that keeps its chunk, and its place in it, from one call to the next.
///
/// Finding an item and borrowing it are separate steps, so an async `next()` can loop until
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
#[derive(Clone, Default)]
pub struct BytesFramer {
    framer: Framer,
    /// The text that is being read, unless that is the framer's backlog.
    chunk: Option<ByteString>,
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
            ..self
        }
    }

    /// Takes the next chunk. It is read after whatever is still unread.
    #[inline(always)]
    pub fn push(&mut self, mut chunk: Bytes) {
        self.release();
        let (decoded, parser, backlog) = self.framer.decode(&chunk);
        match decoded {
            Decoded::InChunk(range) if backlog.is_empty() => {
                if range.len() < chunk.len() {
                    chunk.truncate(range.end);
                    chunk.advance(range.start);
                }
                parser.scanner.index_ahead(&chunk);
                match ByteString::from_utf8(chunk) {
                    Ok(text) => self.chunk = Some(text),
                    Err(invalid) => {
                        parser.scanner.clear_index();
                        Padded::none(&invalid.into_bytes()).push_to(backlog);
                    }
                }
            }
            Decoded::InChunk(range) => Padded::none(&chunk[range]).push_to(backlog),
            Decoded::Joined(bytes) => bytes.push_to(backlog),
            Decoded::Nothing => {}
        }
    }

    /// Moves to the next event or comment. `None` asks for another chunk.
    ///
    /// # Errors
    /// Fails once for each event over the size limit. The next call goes on after that event.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<Kind>, EventTooLarge> {
        self.advance_to::<true>()
    }

    /// Moves to the next event, passing over comments.
    #[cfg(any(feature = "io", feature = "stream"))]
    #[inline(always)]
    pub(crate) fn advance_to_event(&mut self) -> Result<Option<Kind>, EventTooLarge> {
        self.advance_to::<false>()
    }

    #[inline(always)]
    fn advance_to<const COMMENTS: bool>(&mut self) -> Result<Option<Kind>, EventTooLarge> {
        let text = self.chunk.as_deref().unwrap_or(&self.framer.backlog);
        let found = self.framer.parser.advance::<COMMENTS>(text)?;
        if found.is_none() {
            // An HTTP library can reuse its read buffer only once every chunk of it is dropped.
            self.release();
        }
        Ok(found)
    }

    /// The event that [`advance`](Self::advance) has just found. At any other time, its content is unspecified.
    #[inline(always)]
    pub fn event(&self) -> Event<'_> {
        self.framer.parser.builder.event(self.text())
    }

    /// The same event, owned. Unlike [`Event::into_owned`], this does not copy a large event that
    /// came in several chunks, so it can be called only once for each event.
    ///
    /// ```
    /// let mut framer = sse_wire::BytesFramer::new();
    /// framer.push("data: hello\n\n".into());
    /// assert_eq!(framer.advance()?, Some(sse_wire::Kind::Event));
    /// assert_eq!(framer.take_event().into_data(), "hello");
    /// # Ok::<(), sse_wire::EventTooLarge>(())
    /// ```
    #[inline(always)]
    pub fn take_event(&mut self) -> OwnedEvent {
        let text = self.chunk.as_deref().unwrap_or(&self.framer.backlog);
        self.framer.parser.builder.take_event(text)
    }

    /// The comment that [`advance`](Self::advance) has just found. At any other time, its text is unspecified.
    pub fn comment(&self) -> &str {
        self.framer.parser.builder.comment.get(self.text())
    }

    /// See [`Framer::last_event_id`].
    pub fn last_event_id(&self) -> &str {
        self.framer.parser.builder.last_id.get(self.text())
    }

    /// See [`Framer::set_last_event_id`].
    pub fn set_last_event_id(&mut self, id: &str) {
        self.framer.set_last_event_id(id);
    }

    /// See [`Framer::take_retry`].
    #[inline]
    pub fn take_retry(&mut self) -> Option<Duration> {
        self.framer.take_retry()
    }

    /// See [`Framer::is_mid_frame`].
    pub fn is_mid_frame(&self) -> bool {
        self.framer.parser.position < self.text().len() || self.framer.is_mid_frame()
    }

    /// See [`Framer::stray_text`].
    pub fn stray_text(&self) -> String {
        self.framer.stray_text()
    }

    /// See [`Framer::reset`].
    pub fn reset(&mut self) {
        self.release();
        self.framer.reset();
    }

    /// Frames a borrowed chunk. Call it only when [`advance`](Self::advance) has asked for one.
    #[cfg(feature = "stream")]
    #[inline(always)]
    pub(crate) fn feed<'a>(&'a mut self, chunk: &'a [u8]) -> crate::Events<'a> {
        self.framer.feed(chunk)
    }

    #[inline]
    fn text(&self) -> &str {
        self.chunk.as_deref().unwrap_or(&self.framer.backlog)
    }

    #[inline(always)]
    fn release(&mut self) {
        let Framer {
            parser, backlog, ..
        } = &mut self.framer;
        match self.chunk.take() {
            Some(chunk) => parser.release(&chunk, Some(backlog)),
            None if backlog.is_empty() => {}
            None => parser.release(backlog, None),
        }
    }
}

impl fmt::Debug for BytesFramer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BytesFramer")
            .field("framer", &self.framer)
            .finish_non_exhaustive()
    }
}
