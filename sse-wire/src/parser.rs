//! Text to events.

use alloc::{borrow::ToOwned, string::String};
use core::{mem, time::Duration};

use crate::{
    Event,
    fields::{self, Field},
    scan,
};

/// What a [`BytesFramer`](crate::BytesFramer) has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An event.
    Event,
    /// A comment line, which servers send as a heartbeat.
    Comment,
}

/// An event passed the size limit. The framer skips the rest of it and can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "an event is larger than the limit of {limit} bytes; raise the limit if such events are expected"
)]
#[non_exhaustive]
pub struct EventTooLarge {
    /// The limit, in bytes.
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(crate) struct Parser {
    pub(crate) limit: usize,
    pub(crate) pos: usize,
    pub(crate) last_id: String,
    pub(crate) retry: Option<Duration>,
    pub(crate) comment: String,
    line: String,
    name: String,
    data: String,
    id: Option<String>,
    size: usize,
    has_own_id: bool,
    after_cr: bool,
    dispatched: bool,
    skip_line: bool,
    skip_frame: bool,
}

impl Parser {
    pub(crate) fn advance(&mut self, text: &str) -> Result<Option<Kind>, EventTooLarge> {
        while self.pos < text.len() {
            if mem::take(&mut self.dispatched) {
                self.name.clear();
                self.data.clear();
            }
            let rest = &text[self.pos..];
            if mem::take(&mut self.after_cr) && rest.starts_with('\n') {
                self.pos += 1;
                continue;
            }
            let end = scan::line_end(rest.as_bytes());
            let piece = &rest[..end.unwrap_or(rest.len())];
            if !self.skip_line && self.size + self.line.len() + piece.len() > self.limit {
                (self.skip_line, self.size) = (true, 0);
                self.line.clear();
                self.data.clear();
                if !mem::replace(&mut self.skip_frame, true) {
                    return Err(EventTooLarge { limit: self.limit });
                }
            }
            if !self.skip_line {
                self.line.push_str(piece);
            }
            self.pos += piece.len();
            let Some(end) = end else { break };
            self.pos += 1;
            self.after_cr = rest.as_bytes()[end] == b'\r';
            if self.after_cr && rest[end + 1..].starts_with('\n') {
                (self.pos, self.after_cr) = (self.pos + 1, false);
            }
            if !mem::take(&mut self.skip_line) {
                let kind = self.end_line();
                self.line.clear();
                if kind.is_some() {
                    return Ok(kind);
                }
            }
        }
        Ok(None)
    }

    fn end_line(&mut self) -> Option<Kind> {
        if self.line.is_empty() {
            self.has_own_id = self.id.is_some();
            if let Some(id) = self.id.take() {
                self.last_id = id;
            }
            (self.size, self.dispatched, self.skip_frame) = (0, true, false);
            return self.data.pop().map(|_| Kind::Event);
        }
        match fields::split(&self.line) {
            (Field::Data, value) if !self.skip_frame => {
                self.size += self.line.len();
                self.data.extend([value, "\n"]);
            }
            (Field::Name, value) => value.clone_into(&mut self.name),
            (Field::Id, value) if !value.contains('\0') => self.id = Some(value.into()),
            (Field::Retry, value) => self.retry = fields::retry(value).or(self.retry),
            (Field::Comment, value) => {
                value.clone_into(&mut self.comment);
                return Some(Kind::Comment);
            }
            _ => {}
        }
        None
    }

    pub(crate) fn event(&self) -> Event<'_> {
        Event {
            id: &self.last_id,
            has_own_id: self.has_own_id,
            ..Event::new(&self.data).with_name(&self.name)
        }
    }

    pub(crate) fn is_mid_frame(&self) -> bool {
        let has_fields =
            self.size > 0 || self.id.is_some() || !(self.dispatched || self.name.is_empty());
        has_fields || self.skip_frame || !self.line.is_empty()
    }
}
