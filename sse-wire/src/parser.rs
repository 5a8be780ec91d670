//! Text to lines, across the ends of chunks.

use alloc::string::String;
use core::mem;

use crate::{
    draft::Draft,
    scan::{self, Scanner},
    text::BYTE_ORDER_MARK,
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

type Found = Result<Option<Kind>, EventTooLarge>;

/// Reads one text after another, each until [`release`](Self::release) is called.
#[derive(Clone, Debug)]
pub(crate) struct Parser {
    pub(crate) draft: Draft,
    /// How much of the text has been read.
    pub(crate) position: usize,
    /// The start of a line that an earlier text left unfinished.
    pub(crate) line: String,
    last_comment_len: usize,
    seam: Seam,
    pub(crate) scanner: Scanner,
}

/// What the end of the last text means for the start of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Seam {
    Plain,
    /// A byte order mark may come.
    StreamStart,
    /// The LF of a CRLF may come.
    AfterCr,
    /// The rest of a line over the size limit is to come.
    InLongLine,
}

impl Parser {
    pub(crate) fn new() -> Self {
        Self {
            draft: Draft::default(),
            position: 0,
            line: String::new(),
            last_comment_len: 0,
            seam: Seam::StreamStart,
            scanner: Scanner::new(),
        }
    }

    /// Reads on to the next event or, if `COMMENTS`, comment. `None` means that `text` is used up.
    #[inline(always)]
    pub(crate) fn advance<const COMMENTS: bool>(&mut self, text: &str) -> Found {
        if self.position >= text.len() {
            return Ok(None);
        }
        if self.seam != Seam::Plain || !self.line.is_empty() {
            let is_comment = self.cross_seam(text)?;
            if COMMENTS && is_comment {
                return Ok(Some(Kind::Comment));
            }
        }
        let bytes = text.as_bytes();
        let mut start = self.position;
        while let Some(&first) = bytes.get(start) {
            if matches!(first, b'\n' | b'\r') {
                start = self.pass_line_end(bytes, start);
                if let Some(kind) = self.draft.finish() {
                    return Ok(Some(kind));
                }
            } else if first == b':'
                && let Some(len) = self.heartbeat_len(&bytes[start..])
            {
                let line = start..start + len;
                start = self.pass_line_end(bytes, line.end);
                if COMMENTS {
                    self.draft.push_comment(text, line);
                    return Ok(Some(Kind::Comment));
                }
            } else if let Some(end) = self.scanner.line_end(bytes, start) {
                let line = start..end;
                start = self.pass_line_end(bytes, end);
                let is_comment = self
                    .draft
                    .push_line(text, line, self.scanner.has_seen_nul())?;
                if COMMENTS && is_comment {
                    return Ok(Some(Kind::Comment));
                }
            } else {
                self.position = text.len();
                self.draft.give_back(&mut self.line);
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
        let start = rest.first_chunk::<32>()?;
        let (controls, len) = (scan::short_controls(start), self.last_comment_len);
        // Not `trailing_zeros() == len`, which would let the compiler use the slower of the two.
        if len >= start.len() || controls & ((2 << len) - 1) != 1 << len {
            self.last_comment_len = controls.trailing_zeros() as usize;
            return None;
        }
        (matches!(start[len], b'\n' | b'\r') && len <= self.draft.limit()).then_some(len)
    }

    /// Moves past the CR, LF or CRLF at `end`. A CR that ends the text does not wait for its LF.
    #[inline(always)]
    fn pass_line_end(&mut self, bytes: &[u8], end: usize) -> usize {
        let mut next = end + 1;
        if bytes[end] == b'\r' {
            match bytes.get(next) {
                Some(b'\n') => next += 1,
                Some(_) => {}
                None => self.seam = Seam::AfterCr,
            }
        }
        self.position = next;
        next
    }

    /// Reads the start of a text as far as the one before has a bearing on it, and says whether
    /// that completed a comment.
    #[inline(never)]
    fn cross_seam(&mut self, text: &str) -> Result<bool, EventTooLarge> {
        let rest = &text[self.position..];
        let seam = mem::replace(&mut self.seam, Seam::Plain);
        match seam {
            Seam::StreamStart if self.line.starts_with(BYTE_ORDER_MARK) => {
                self.line.remove(0);
            }
            Seam::StreamStart if self.line.is_empty() && rest.starts_with(BYTE_ORDER_MARK) => {
                self.position += BYTE_ORDER_MARK.len();
            }
            Seam::AfterCr if self.line.is_empty() && rest.starts_with('\n') => self.position += 1,
            _ => {}
        }
        if self.line.is_empty() && seam != Seam::InLongLine {
            return Ok(false);
        }

        let start = self.position;
        let end = self.scanner.line_end(text.as_bytes(), start);
        let extended = if seam == Seam::InLongLine {
            self.skip_line()
        } else {
            self.extend_line(&text[start..end.unwrap_or(text.len())])
        };
        let Some(end) = end else {
            self.position = text.len();
            return extended.map(|()| false);
        };
        self.seam = Seam::Plain;
        self.pass_line_end(text.as_bytes(), end);
        extended?;
        if self.line.is_empty() {
            Ok(false)
        } else {
            self.finish_line()
        }
    }

    #[inline]
    fn extend_line(&mut self, piece: &str) -> Result<(), EventTooLarge> {
        if self.line.len() + piece.len() > self.draft.limit() {
            return self.skip_line();
        }
        self.line.push_str(piece);
        Ok(())
    }

    #[cold]
    fn skip_line(&mut self) -> Result<(), EventTooLarge> {
        self.line.clear();
        self.seam = Seam::InLongLine;
        self.draft.give_up()
    }

    #[inline]
    fn finish_line(&mut self) -> Result<bool, EventTooLarge> {
        let line = &mut self.line;
        let is_comment = self
            .draft
            .push_line(line, 0..line.len(), self.scanner.has_seen_nul());
        if is_comment == Ok(true) {
            self.draft.comment.copy_out_of(line);
        }
        self.draft.move_out_of(line);
        line.clear();
        is_comment
    }

    /// Stops depending on `text`. Its unread part is copied to `backlog`, which must be empty.
    /// Without one, `text` is the backlog, and the position in it stays.
    #[inline(always)]
    pub(crate) fn release(&mut self, text: &str, backlog: Option<&mut String>) {
        self.scanner.forget();
        let mut position = text.len();
        if backlog.is_some() {
            position = mem::take(&mut self.position);
        }
        if position < text.len() || self.draft.may_point_into_text() {
            self.copy_out_of(text, position, backlog);
        }
    }

    #[inline(never)]
    fn copy_out_of(&mut self, text: &str, unread: usize, backlog: Option<&mut String>) {
        self.draft.copy_out_of(text);
        if let Some(backlog) = backlog.filter(|_| unread < text.len()) {
            backlog.push_str(&text[unread..]);
        }
    }

    #[inline(always)]
    pub(crate) fn is_between_frames(&self) -> bool {
        self.seam == Seam::Plain && self.line.is_empty() && !self.draft.is_started()
    }

    /// Whether a frame is unfinished, counting the `held` bytes that are yet to be decoded.
    pub(crate) fn is_mid_frame(&self, held: &[u8]) -> bool {
        let is_only_mark = self.seam == Seam::StreamStart && held == BYTE_ORDER_MARK.as_bytes();
        self.draft.is_started() || !self.line.is_empty() || !(held.is_empty() || is_only_mark)
    }

    /// Starts a new stream. The last text must have been released.
    pub(crate) fn reset(&mut self) {
        self.draft.reset();
        self.line.clear();
        (self.position, self.seam) = (0, Seam::StreamStart);
    }
}
