//! A field's value, which is copied out of its chunk only when it must be.

use alloc::string::String;
use core::{mem, ops::Range};

/// A value up to this long is copied as exactly this many bytes, and then truncated.
const SHORT_COPY: usize = 128;
/// The size from which an owned event takes a value's buffer instead of copying it.
const MIN_MOVED: usize = 4096;

/// A range of the text that is being parsed or, once the value has been copied, of its own buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldValue {
    range: Range<usize>,
    is_in_text: bool,
    buffer: String,
    /// The size for the buffer that replaces one given away. It is allocated only when a line needs
    /// it. By then the event is often dropped, so the same memory comes back, still in the cache.
    next_capacity: usize,
}

impl FieldValue {
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, text: &'a str) -> &'a str {
        let source = if self.is_in_text { text } else { &self.buffer };
        source.get(self.range.clone()).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn is_in_text(&self) -> bool {
        self.is_in_text
    }

    #[inline(always)]
    pub(crate) fn point_at(&mut self, range: Range<usize>) {
        (self.range, self.is_in_text) = (range, true);
    }

    #[inline]
    pub(crate) fn set(&mut self, value: &str) {
        self.buffer.clear();
        self.buffer.push_str(value);
        (self.range, self.is_in_text) = (0..value.len(), false);
    }

    /// Moves the value of `other` here. `other` must be set before it is read again.
    #[inline(always)]
    pub(crate) fn take_from(&mut self, other: &mut Self) {
        (self.range, self.is_in_text) = (other.range.clone(), other.is_in_text);
        if !other.is_in_text {
            mem::swap(&mut self.buffer, &mut other.buffer);
        }
    }

    /// Appends a line feed and that range of `text`.
    #[inline(always)]
    pub(crate) fn push_line(&mut self, text: &str, line: Range<usize>) {
        self.copy_out_of(text);
        self.buffer.push('\n');
        self.append(text, line);
    }

    /// Copies the value into its own buffer, if it still points into `text`.
    #[inline(always)]
    pub(crate) fn copy_out_of(&mut self, text: &str) {
        if self.is_in_text {
            self.copy_from(text);
        }
    }

    #[inline(never)]
    fn copy_from(&mut self, text: &str) {
        self.is_in_text = false;
        self.buffer.clear();
        let range = mem::take(&mut self.range);
        self.append(text, range);
    }

    /// A copy of a fixed length has no branches to mispredict, so it is faster for short values.
    #[inline(always)]
    fn append(&mut self, text: &str, range: Range<usize>) {
        let len = range.end - range.start;
        self.range.end = self.buffer.len() + len;
        match text.get(range.start..range.start + SHORT_COPY) {
            Some(more) if len <= SHORT_COPY => {
                self.buffer.push_str(more);
                self.buffer.truncate(self.range.end);
            }
            _ => self.buffer.push_str(&text[range]),
        }
    }

    /// Whether the value is large, and fills at least a quarter of a buffer of its own. A smaller one is
    /// quick to copy, and would waste the rest of the buffer.
    #[inline(always)]
    pub(crate) fn is_worth_moving(&self) -> bool {
        !self.is_in_text && self.get("").len() >= MIN_MOVED.max(self.buffer.capacity() / 4)
    }

    /// Gives the buffer away, with the place where the value starts, and is left empty. The
    /// buffer has room for `spare` more bytes.
    #[inline(always)]
    pub(crate) fn take_buffer(&mut self, spare: usize) -> (String, usize) {
        self.buffer.reserve_exact(spare);
        let range = mem::take(&mut self.range);
        self.next_capacity = self.buffer.capacity().min(2 * range.end);
        (mem::take(&mut self.buffer), range.start)
    }

    /// Gives `other`, which is empty, the larger of the two buffers. This value must be set before
    /// it is read again.
    #[inline]
    pub(crate) fn give_larger_buffer(&mut self, other: &mut String) {
        if self.buffer.capacity() > other.capacity() {
            self.buffer.clear();
            mem::swap(&mut self.buffer, other);
        }
        other.reserve(mem::take(&mut self.next_capacity));
    }

    /// If the value points into `line`, swaps buffers with it. The value must reach the line's end.
    #[inline]
    pub(crate) fn move_out_of(&mut self, line: &mut String) {
        if mem::take(&mut self.is_in_text) {
            mem::swap(&mut self.buffer, line);
        }
    }
}
