//! The framer for borrowed chunks.

use alloc::string::String;
use core::{mem, time::Duration};

use crate::{Event, EventTooLarge, Kind, parser::Parser, text::Decoder};

/// The size limit of a new framer: 16 MiB, which holds an image in base64.
pub const DEFAULT_MAX_EVENT_SIZE: usize = 16 << 20;

/// Turns the chunks of a response body, cut anywhere, into events.
#[derive(Clone, Debug)]
pub struct Framer {
    pub(crate) decoder: Decoder,
    pub(crate) parser: Parser,
    pub(crate) buffer: String,
}

impl Framer {
    /// A framer at the start of a stream.
    pub fn new() -> Self {
        Self {
            decoder: Decoder::default(),
            parser: Parser::default(),
            buffer: String::new(),
        }
        .with_max_event_size(DEFAULT_MAX_EVENT_SIZE)
    }

    /// Sets the size limit for one event, in bytes.
    #[must_use]
    pub fn with_max_event_size(mut self, limit: usize) -> Self {
        self.parser.limit = limit;
        self
    }

    /// Takes the next chunk. What is unread when the result is dropped comes first in the next call.
    pub fn feed<'a>(&'a mut self, chunk: &'a [u8]) -> Events<'a> {
        self.buffer.drain(..mem::take(&mut self.parser.pos));
        self.decoder.decode(chunk, &mut self.buffer);
        Events {
            parser: &mut self.parser,
            text: &self.buffer,
        }
    }

    /// The id to resume from, or `""`. An `id` field counts once its frame has ended.
    pub fn last_event_id(&self) -> &str {
        &self.parser.last_id
    }

    /// Replaces the last event id.
    pub fn set_last_event_id(&mut self, id: &str) {
        self.parser.last_id = id.into();
    }

    /// The latest valid `retry` field since the last call.
    pub fn take_retry(&mut self) -> Option<Duration> {
        self.parser.retry.take()
    }

    /// Whether input has been taken that no blank line has ended: at the end of a body, a cut answer.
    pub fn is_mid_frame(&self) -> bool {
        self.parser.is_mid_frame()
            || !self.decoder.is_empty()
            || self.parser.pos < self.buffer.len()
    }

    /// Starts a new connection: drops all unread input and expects a byte order mark again. The
    /// last event id, an untaken `retry` and the size limit stay.
    pub fn reset(&mut self) {
        let old = mem::take(self).parser;
        (self.parser.limit, self.parser.last_id, self.parser.retry) =
            (old.limit, old.last_id, old.retry);
    }
}

impl Default for Framer {
    fn default() -> Self {
        Self::new()
    }
}

/// The events of one chunk. It borrows the framer until it is dropped.
#[derive(Debug)]
#[must_use = "a chunk is framed only as its events are read"]
pub struct Events<'a> {
    parser: &'a mut Parser,
    text: &'a str,
}

impl Events<'_> {
    /// The next event, or `None` when more input is needed.
    ///
    /// # Errors
    /// Fails once for each event over the size limit. The next call goes on after that event.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, EventTooLarge> {
        while let Some(kind) = self.parser.advance(self.text)? {
            if kind == Kind::Event {
                return Ok(Some(self.parser.event()));
            }
        }
        Ok(None)
    }

    /// The next event or comment, or `None` when more input is needed.
    ///
    /// # Errors
    /// As for [`next_event`](Self::next_event).
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, EventTooLarge> {
        Ok(self.parser.advance(self.text)?.map(|kind| match kind {
            Kind::Event => Item::Event(self.parser.event()),
            Kind::Comment => Item::Comment(&self.parser.comment),
        }))
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {}
}

/// An event or a comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// An event.
    Event(Event<'a>),
    /// A comment line, without its colon and the one space after it.
    Comment(&'a str),
}
