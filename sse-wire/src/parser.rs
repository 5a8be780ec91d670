//! Splits decoded text into lines, and joins a line that spans chunks.

use alloc::string::String;
use core::mem;

use crate::{
    builder::EventBuilder,
    decoder::BYTE_ORDER_MARK,
    scan::{self, Scanner},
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

type Advance = Result<Option<Kind>, EventTooLarge>;

/// Reads the decoded text of one chunk after another. Every call must pass the same `text` until
/// [`release`](Self::release) is called.
#[derive(Clone, Debug)]
pub(crate) struct Parser {
    pub(crate) builder: EventBuilder,
    /// How much of the text has been read.
    pub(crate) position: usize,
    /// The start of a line that an earlier text left unfinished.
    pub(crate) line: String,
    /// The expected length of the next comment line.
    last_comment_len: usize,
    boundary: Boundary,
    pub(crate) scanner: Scanner,
}

/// What the parser must allow for at the start of the next text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Boundary {
    Plain,
    /// A byte order mark may come.
    StreamStart,
    /// The LF of a CRLF may come.
    AfterCr,
    /// The rest of a line over the size limit is to come.
    InOversizedLine,
}

impl Parser {
    pub(crate) fn new() -> Self {
        Self {
            builder: EventBuilder::default(),
            position: 0,
            line: String::new(),
            last_comment_len: 0,
            boundary: Boundary::StreamStart,
            scanner: Scanner::new(),
        }
    }

    /// Reads on to the next event or, if `COMMENTS`, comment. `None` means that `text` is used up.
    #[inline(always)]
    pub(crate) fn advance<const COMMENTS: bool>(&mut self, text: &str) -> Advance {
        if self.position >= text.len() {
            return Ok(None);
        }
        if self.boundary != Boundary::Plain || !self.line.is_empty() {
            let is_comment = self.resume(text)?;
            if COMMENTS && is_comment {
                return Ok(Some(Kind::Comment));
            }
        }
        let bytes = text.as_bytes();
        let mut start = self.position;
        while let Some(&first) = bytes.get(start) {
            if matches!(first, b'\n' | b'\r') {
                start = self.skip_line_end(bytes, start);
                if let Some(kind) = self.builder.finish() {
                    return Ok(Some(kind));
                }
            } else if first == b':'
                && let Some(len) = self.heartbeat_len(&bytes[start..])
            {
                let line = start..start + len;
                start = self.skip_line_end(bytes, line.end);
                if COMMENTS {
                    self.builder.push_comment(text, line);
                    return Ok(Some(Kind::Comment));
                }
            } else if let Some(end) = self.scanner.line_end(bytes, start) {
                let line = start..end;
                start = self.skip_line_end(bytes, end);
                let is_comment = self
                    .builder
                    .push_line(text, line, self.scanner.has_seen_nul())?;
                if COMMENTS && is_comment {
                    return Ok(Some(Kind::Comment));
                }
            } else {
                self.position = text.len();
                self.builder.reuse_data_buffer(&mut self.line);
                self.extend_line(&text[start..])?;
                break;
            }
        }
        Ok(None)
    }

    /// The length of the line at the start of `rest`, if it is that of the last comment. A server's
    /// heartbeats are all alike, so the CPU can go on to the next line while this is being checked.
    #[inline(always)]
    fn heartbeat_len(&mut self, rest: &[u8]) -> Option<usize> {
        let controls = match rest.first_chunk::<32>() {
            Some(start) => scan::short_control_mask(start),
            None => scan::control_mask_out_of_line(rest),
        };
        let len = self.last_comment_len;
        // Not `trailing_zeros() == len`, which would let the compiler use the slower of the two.
        if len >= 32 || controls & ((2 << len) - 1) != 1 << len {
            self.last_comment_len = controls.trailing_zeros() as usize;
            return None;
        }
        (matches!(rest[len], b'\n' | b'\r') && len <= self.builder.limit()).then_some(len)
    }

    /// Moves past the CR, LF or CRLF at `end`. A CR that ends the text does not wait for its LF.
    #[inline(always)]
    fn skip_line_end(&mut self, bytes: &[u8], end: usize) -> usize {
        let mut next = end + 1;
        if bytes[end] == b'\r' {
            match bytes.get(next) {
                Some(b'\n') => next += 1,
                Some(_) => {}
                None => self.boundary = Boundary::AfterCr,
            }
        }
        self.position = next;
        next
    }

    /// Finishes what the previous text left open: a byte order mark, a CRLF or a line. Returns
    /// whether that completed a comment.
    #[inline(never)]
    fn resume(&mut self, text: &str) -> Result<bool, EventTooLarge> {
        let rest = &text[self.position..];
        let boundary = mem::replace(&mut self.boundary, Boundary::Plain);
        match boundary {
            Boundary::StreamStart if self.line.starts_with(BYTE_ORDER_MARK) => {
                self.line.remove(0);
            }
            Boundary::StreamStart if self.line.is_empty() && rest.starts_with(BYTE_ORDER_MARK) => {
                self.position += BYTE_ORDER_MARK.len();
            }
            Boundary::AfterCr if self.line.is_empty() && rest.starts_with('\n') => {
                self.position += 1;
            }
            _ => {}
        }
        if self.line.is_empty() && boundary != Boundary::InOversizedLine {
            return Ok(false);
        }

        let start = self.position;
        let end = self.scanner.line_end(text.as_bytes(), start);
        let extended = if boundary == Boundary::InOversizedLine {
            self.skip_oversized_line()
        } else {
            self.extend_line(&text[start..end.unwrap_or(text.len())])
        };
        let Some(end) = end else {
            self.position = text.len();
            return extended.map(|()| false);
        };
        self.boundary = Boundary::Plain;
        self.skip_line_end(text.as_bytes(), end);
        extended?;
        if self.line.is_empty() {
            Ok(false)
        } else {
            self.finish_line()
        }
    }

    #[inline]
    fn extend_line(&mut self, piece: &str) -> Result<(), EventTooLarge> {
        if self.line.len() + piece.len() > self.builder.limit() {
            return self.skip_oversized_line();
        }
        self.line.push_str(piece);
        Ok(())
    }

    #[cold]
    fn skip_oversized_line(&mut self) -> Result<(), EventTooLarge> {
        self.line.clear();
        self.boundary = Boundary::InOversizedLine;
        self.builder.reject_as_too_large()
    }

    #[inline]
    fn finish_line(&mut self) -> Result<bool, EventTooLarge> {
        let line = &mut self.line;
        let is_comment = self
            .builder
            .push_line(line, 0..line.len(), self.scanner.has_seen_nul());
        if is_comment == Ok(true) {
            self.builder.comment.copy_out_of(line);
        }
        self.builder.move_out_of(line);
        line.clear();
        is_comment
    }

    /// Copies what is still needed of `text`, so that it can be dropped. Its unread part goes to
    /// `backlog`, which must be empty. `None` means that `text` is the backlog itself, and then the
    /// position in it is kept.
    #[inline(always)]
    pub(crate) fn release(&mut self, text: &str, backlog: Option<&mut String>) {
        self.scanner.clear_index();
        let mut position = text.len();
        if backlog.is_some() {
            position = mem::take(&mut self.position);
        }
        if position < text.len() || self.builder.may_point_into_text() {
            self.copy_out_of(text, position, backlog);
        }
    }

    #[inline(never)]
    fn copy_out_of(&mut self, text: &str, unread: usize, backlog: Option<&mut String>) {
        self.builder.copy_out_of(text);
        if let Some(backlog) = backlog.filter(|_| unread < text.len()) {
            backlog.push_str(&text[unread..]);
        }
    }

    #[inline(always)]
    pub(crate) fn is_between_frames(&self) -> bool {
        self.boundary == Boundary::Plain && self.line.is_empty() && !self.builder.is_started()
    }

    /// Whether a frame is unfinished, counting the `held` bytes that are yet to be decoded.
    pub(crate) fn is_mid_frame(&self, held: &[u8]) -> bool {
        let is_only_mark =
            self.boundary == Boundary::StreamStart && held == BYTE_ORDER_MARK.as_bytes();
        self.builder.is_started() || !self.line.is_empty() || !(held.is_empty() || is_only_mark)
    }

    /// Starts a new stream. The last text must have been released.
    pub(crate) fn reset(&mut self) {
        self.builder.reset();
        self.line.clear();
        (self.position, self.boundary) = (0, Boundary::StreamStart);
    }
}
