//! Events to bytes.

use alloc::string::ToString;
use core::time::Duration;

use bytes::BufMut;

use crate::Event;

/// A frame to write. No value can end the frame early or add a field to it.
///
/// ```
/// let mut wire = Vec::new();
/// sse_wire::Frame::new().name("note").id("7").data("two\nlines").encode(&mut wire)?;
/// assert_eq!(wire, b"id: 7\nevent: note\ndata: two\ndata: lines\n\n");
/// # Ok::<(), sse_wire::EncodeError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Frame<'a> {
    name: Option<&'a str>,
    id: Option<&'a str>,
    retry: Option<Duration>,
    data: Option<&'a str>,
}

impl<'a> Frame<'a> {
    /// A frame with no fields. Without [`data`](Self::data), a reader sees no event in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the `event` field.
    pub fn name(self, name: &'a str) -> Self {
        Self {
            name: Some(name),
            ..self
        }
    }

    /// Sets the `id` field. An empty one clears the reader's last event id.
    pub fn id(self, id: &'a str) -> Self {
        Self {
            id: Some(id),
            ..self
        }
    }

    /// Sets the `retry` field, in whole milliseconds.
    pub fn retry(self, retry: Duration) -> Self {
        Self {
            retry: Some(retry),
            ..self
        }
    }

    /// Sets the data. The format cannot carry a carriage return: CR and CRLF arrive as LF.
    pub fn data(self, data: &'a str) -> Self {
        Self {
            data: Some(data),
            ..self
        }
    }

    /// Appends the frame and its blank line to `out`.
    ///
    /// # Errors
    /// Fails, having written nothing, if the name or the id cannot be put on the wire.
    pub fn encode(&self, out: &mut impl BufMut) -> Result<(), EncodeError> {
        if self.name.is_some_and(|name| name.contains(['\r', '\n'])) {
            return Err(EncodeError::InvalidName);
        }
        if self.id.is_some_and(|id| id.contains(['\r', '\n', '\0'])) {
            return Err(EncodeError::InvalidId);
        }
        let retry = self.retry.map(|retry| retry.as_millis().to_string());
        for (prefix, value) in [
            ("id: ", self.id),
            ("event: ", self.name),
            ("retry: ", retry.as_deref()),
            ("data: ", self.data),
        ] {
            if let Some(value) = value {
                put_lines(prefix, value, out);
            }
        }
        out.put_u8(b'\n');
        Ok(())
    }
}

impl<'a> From<Event<'a>> for Frame<'a> {
    /// The frame that a reader turns back into `event`, if it has read the same earlier frames.
    fn from(event: Event<'a>) -> Self {
        Self {
            name: Some(event.name()).filter(|name| *name != Event::DEFAULT_NAME),
            id: event.own_id(),
            retry: None,
            data: Some(event.data()),
        }
    }
}

/// Appends a comment and a blank line to `out`: the usual heartbeat.
///
/// ```
/// let mut wire = Vec::new();
/// sse_wire::encode_comment("ping", &mut wire);
/// assert_eq!(wire, b": ping\n\n");
/// ```
pub fn encode_comment(comment: &str, out: &mut impl BufMut) {
    put_lines(": ", comment, out);
    out.put_u8(b'\n');
}

/// Writes each line of `value` after `prefix`.
fn put_lines(prefix: &str, value: &str, out: &mut impl BufMut) {
    let mut rest = Some(value.as_bytes());
    while let Some(text) = rest {
        let end = memchr::memchr2(b'\r', b'\n', text).unwrap_or(text.len());
        out.put_slice(prefix.as_bytes());
        out.put_slice(&text[..end]);
        out.put_u8(b'\n');
        rest = match &text[end..] {
            [] => None,
            [b'\r', b'\n', rest @ ..] | [_, rest @ ..] => Some(rest),
        };
    }
}

/// A field that the wire format cannot carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// The name holds CR or LF.
    #[error("an event name cannot hold a line break; remove or escape it")]
    InvalidName,
    /// The id holds CR, LF or NUL.
    #[error("an event id cannot hold a line break or NUL; remove or escape it")]
    InvalidId,
}
