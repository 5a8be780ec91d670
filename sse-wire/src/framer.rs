//! The framer for borrowed chunks.

use alloc::{string::String, vec::Vec};
use core::{fmt, mem, time::Duration};

use crate::{
    Event, EventTooLarge, Kind, OwnedEvent,
    builder::MAX_STRAY_TEXT,
    decoder::{Decoded, Decoder, Padded},
    fields,
    parser::Parser,
    scan::{self, BLOCK},
};

/// The size limit of a new framer: 16 MiB, which holds a large image in base64.
pub const DEFAULT_MAX_EVENT_SIZE: usize = 16 << 20;

/// Turns the chunks of a response body, cut anywhere, into events.
///
/// An event borrows from its chunk, unless it spans chunks or has several data lines. Then it is
/// joined in a buffer that the framer reuses.
///
/// ```
/// let mut framer = sse_wire::Framer::new();
/// let mut seen = Vec::new();
/// for chunk in ["id: 1\ndata: hel", "lo\n\ndata: world\n\n"] {
///     let mut events = framer.feed(chunk.as_bytes());
///     while let Some(event) = events.next_event()? {
///         seen.push(format!("{} {} {}", event.name(), event.id(), event.data()));
///     }
/// }
/// assert_eq!(seen, ["message 1 hello", "message 1 world"]);
/// # Ok::<(), sse_wire::EventTooLarge>(())
/// ```
#[derive(Clone)]
pub struct Framer {
    decoder: Decoder,
    pub(crate) parser: Parser,
    /// Text that had to be copied from its chunk: the caller left it unread, or it was not valid UTF-8.
    pub(crate) backlog: String,
}

impl Framer {
    /// A framer at the start of a stream.
    pub fn new() -> Self {
        Self {
            decoder: Decoder::new(),
            parser: Parser::new(),
            backlog: String::new(),
        }
        .with_max_event_size(DEFAULT_MAX_EVENT_SIZE)
    }

    /// Sets the size limit, in bytes. The default is [`DEFAULT_MAX_EVENT_SIZE`].
    ///
    /// It applies to the `data`, `event` and `id` lines of a frame together, and to any other line
    /// alone, so heartbeats never add up to it. Field names count, and line ends do not.
    ///
    /// ```
    /// let mut framer = sse_wire::Framer::new().with_max_event_size(10);
    /// let mut events = framer.feed(b"data: far too long\n\ndata: fits\n\n");
    /// assert_eq!(events.next_event().unwrap_err().limit, 10);
    /// assert_eq!(events.next_event().unwrap().unwrap().data(), "fits");
    /// ```
    #[must_use]
    pub fn with_max_event_size(mut self, limit: usize) -> Self {
        self.parser.builder.set_limit(limit);
        self
    }

    /// Takes the next chunk.
    ///
    /// Whatever is unread when the result is dropped is copied, and comes first in the next call,
    /// whose chunk may be empty. The size limit does not cover that copy: read what you feed.
    #[inline(always)]
    pub fn feed<'a>(&'a mut self, chunk: &'a [u8]) -> Events<'a> {
        if self.is_heartbeat_chunk(chunk) {
            let Self {
                parser, backlog, ..
            } = self;
            return Events {
                parser,
                text: "",
                backlog: Some(backlog),
                heartbeat: chunk,
            };
        }
        let (decoded, parser, backlog) = self.decode(chunk);
        let bytes = match decoded {
            Decoded::InChunk(range) => {
                parser.scanner.index_ahead(&chunk[range.clone()]);
                Padded::none(&chunk[range])
            }
            Decoded::Joined(bytes) => bytes,
            Decoded::Nothing => return Events::in_backlog(parser, backlog),
        };
        if backlog.is_empty()
            && let Some(text) = bytes.validate()
        {
            return Events {
                parser,
                text,
                backlog: Some(backlog),
                heartbeat: &[],
            };
        }
        parser.scanner.clear_index();
        bytes.push_to(backlog);
        Events::in_backlog(parser, backlog)
    }

    /// Whether the chunk is one short comment between frames, which changes no state.
    #[inline(always)]
    fn is_heartbeat_chunk(&self, chunk: &[u8]) -> bool {
        matches!(chunk, [b':', .., b'\n', b'\n'])
            && chunk.len() <= BLOCK
            // The limit counts decoded text, in which an invalid byte takes three.
            && 3 * chunk.len() <= self.parser.builder.limit()
            && scan::short_control_mask(chunk).trailing_zeros() as usize == chunk.len() - 2
            && self.backlog.is_empty()
            && self.decoder.held().is_empty()
            && self.parser.is_between_frames()
    }

    /// Passes a chunk to the decoder. If the backlog is not empty, the result must be appended to it.
    #[inline(always)]
    pub(crate) fn decode(&mut self, chunk: &[u8]) -> (Decoded<'_>, &mut Parser, &mut String) {
        let Self {
            decoder,
            parser,
            backlog,
        } = self;
        // Waiting until half is read keeps the cost of moving the rest linear.
        if parser.position > backlog.len() / 2 {
            backlog.drain(..mem::take(&mut parser.position));
        }
        let limit = parser.builder.limit();
        let lead = if backlog.is_empty() {
            &mut parser.line
        } else {
            &mut *backlog
        };
        (decoder.push(chunk, limit, lead), parser, backlog)
    }

    /// The id to resume from, or `""`.
    ///
    /// An `id` field counts once a blank line has ended its frame, even if that frame has no data
    /// or is over the size limit.
    ///
    /// ```
    /// let mut framer = sse_wire::Framer::new();
    /// framer.feed(b"id: 7\n\nid: 8\n").next_event()?;
    /// assert_eq!(framer.last_event_id(), "7");
    /// # Ok::<(), sse_wire::EventTooLarge>(())
    /// ```
    pub fn last_event_id(&self) -> &str {
        self.parser.builder.last_id.get("")
    }

    /// Replaces the last event id, as when a stream is resumed from a stored one.
    pub fn set_last_event_id(&mut self, id: &str) {
        self.parser.builder.last_id.set(id);
    }

    /// The latest valid `retry` field since the last call. The server picks it, so bound it before
    /// you wait for it.
    ///
    /// ```
    /// let mut framer = sse_wire::Framer::new();
    /// framer.feed(b"retry: 3000\n").next_event()?;
    /// assert_eq!(framer.take_retry(), Some(std::time::Duration::from_secs(3)));
    /// assert_eq!(framer.take_retry(), None);
    /// # Ok::<(), sse_wire::EventTooLarge>(())
    /// ```
    #[inline]
    pub fn take_retry(&mut self) -> Option<Duration> {
        self.parser.builder.retry.take()
    }

    /// Whether input is unread, or has begun a line or an event and not ended it. At the end of a
    /// body, it means that the body was cut short.
    pub fn is_mid_frame(&self) -> bool {
        self.parser.position < self.backlog.len() || self.parser.is_mid_frame(self.decoder.held())
    }

    /// Up to 16 KiB of the text since the last event that is neither a field nor a comment. The
    /// standard ignores such text, but some servers report a failure with it, so look at it when a
    /// body has ended.
    ///
    /// ```
    /// let mut framer = sse_wire::Framer::new();
    /// assert_eq!(framer.feed(br#"{"error":"overloaded"}"#).next_event()?, None);
    /// assert_eq!(framer.stray_text(), r#"{"error":"overloaded"}"#);
    /// # Ok::<(), sse_wire::EventTooLarge>(())
    /// ```
    pub fn stray_text(&self) -> String {
        let mut text = Vec::from(self.parser.builder.stray_lines());
        let unfinished = self
            .parser
            .line
            .as_bytes()
            .iter()
            .chain(self.decoder.held());
        let unfinished: Vec<u8> = unfinished.copied().take(MAX_STRAY_TEXT).collect();
        // The decoder may hold several short lines.
        let lines = unfinished.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
        text.extend(lines.filter(|line| !fields::may_be_field(line)).flatten());
        text.truncate(MAX_STRAY_TEXT);
        String::from_utf8_lossy(text.trim_ascii()).into_owned()
    }

    /// Starts a new connection: drops the half frame and any unread input, and expects a byte order
    /// mark again. The last event id, an untaken `retry` and the size limit stay.
    ///
    /// ```
    /// let mut framer = sse_wire::Framer::new();
    /// framer.feed(b"id: 7\n\ndata: cut sh").next_event()?;
    /// assert!(framer.is_mid_frame());
    /// framer.reset();
    /// assert!(!framer.is_mid_frame());
    /// assert_eq!(framer.last_event_id(), "7");
    /// # Ok::<(), sse_wire::EventTooLarge>(())
    /// ```
    pub fn reset(&mut self) {
        self.decoder.clear();
        self.parser.reset();
        self.backlog.clear();
    }
}

impl Default for Framer {
    fn default() -> Self {
        Self::new()
    }
}

/// Leaves out the buffers, which hold the stream's text.
impl fmt::Debug for Framer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Framer")
            .field("max_event_size", &self.parser.builder.limit())
            .finish_non_exhaustive()
    }
}

/// The events of one chunk. It borrows the framer until it is dropped.
#[must_use = "a chunk is framed only as its events are read"]
pub struct Events<'a> {
    parser: &'a mut Parser,
    text: &'a str,
    /// The backlog, to which unread text is copied on drop. `None` if `text` is the backlog itself.
    backlog: Option<&'a mut String>,
    /// A chunk that is one comment. Most callers skip it, so it is decoded only on demand.
    heartbeat: &'a [u8],
}

impl<'a> Events<'a> {
    #[inline(always)]
    fn in_backlog(parser: &'a mut Parser, backlog: &'a str) -> Self {
        Self {
            parser,
            text: backlog,
            backlog: None,
            heartbeat: &[],
        }
    }

    /// The next event, or `None` when more input is needed.
    ///
    /// # Errors
    /// Fails once for each event over the size limit. The next call goes on after that event.
    #[inline(always)]
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, EventTooLarge> {
        self.heartbeat = &[];
        let found = self.parser.advance::<false>(self.text)?;
        Ok(match found {
            Some(_) => Some(self.parser.builder.event(self.text)),
            None => None,
        })
    }

    /// The next event, owned. Unlike [`Event::into_owned`], this does not copy a large event that
    /// came in several chunks: the event gets the buffer in which it was joined.
    ///
    /// ```
    /// let mut framer = sse_wire::Framer::new();
    /// let event = framer.feed(b"data: hello\n\n").next_owned_event()?;
    /// assert_eq!(event.unwrap().into_data(), "hello");
    /// # Ok::<(), sse_wire::EventTooLarge>(())
    /// ```
    ///
    /// # Errors
    /// As for [`next_event`](Self::next_event).
    #[inline(always)]
    pub fn next_owned_event(&mut self) -> Result<Option<OwnedEvent>, EventTooLarge> {
        self.heartbeat = &[];
        let found = self.parser.advance::<false>(self.text)?;
        Ok(match found {
            Some(_) => Some(self.parser.builder.take_event(self.text)),
            None => None,
        })
    }

    /// The next event or comment, or `None` when more input is needed.
    ///
    /// ```
    /// use sse_wire::{Event, Framer, Item};
    ///
    /// let mut framer = Framer::new();
    /// let mut items = framer.feed(b": ping\ndata: hello\n\n");
    /// assert_eq!(items.next_item()?, Some(Item::Comment("ping")));
    /// assert_eq!(items.next_item()?, Some(Item::Event(Event::new("hello"))));
    /// # Ok::<(), sse_wire::EventTooLarge>(())
    /// ```
    ///
    /// # Errors
    /// As for [`next_event`](Self::next_event).
    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, EventTooLarge> {
        if !self.heartbeat.is_empty() {
            self.queue_heartbeat();
        }
        let found = self.parser.advance::<true>(self.text)?;
        Ok(match found {
            Some(Kind::Event) => Some(Item::Event(self.parser.builder.event(self.text))),
            Some(Kind::Comment) => Some(Item::Comment(self.parser.builder.comment.get(self.text))),
            None => None,
        })
    }

    /// Moves the heartbeat to the backlog, where it is parsed like any other text.
    #[cold]
    fn queue_heartbeat(&mut self) {
        if let Some(backlog) = self.backlog.take() {
            Padded::none(mem::take(&mut self.heartbeat)).push_to(backlog);
            self.text = backlog;
        }
    }
}

impl Drop for Events<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.heartbeat.is_empty() {
            self.queue_heartbeat();
        }
        self.parser.release(self.text, self.backlog.take());
    }
}

impl fmt::Debug for Events<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// An event or a comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// An event.
    Event(Event<'a>),
    /// A comment line, without its colon and the one space after it.
    Comment(&'a str),
}
