//! A field's value, left where it arrived for as long as that is possible.

use alloc::string::String;
use core::{mem, ops::Range};

/// The bytes that are copied for any value up to this long.
const SHORT_COPY: usize = 128;
/// The size from which an owned event takes a value's buffer instead of copying it.
const MIN_MOVED: usize = 4096;

/// A range of the text that is being parsed or, once that text must go, of a copy.
#[derive(Clone, Debug, Default)]
pub(crate) struct Value {
    range: Range<usize>,
    is_in_text: bool,
    copy: String,
    /// The size for the buffer that replaces one given away. It is allocated only when a line needs
    /// it. By then the event is often dropped, so the same memory comes back, still in the cache.
    lost_capacity: usize,
}

impl Value {
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, text: &'a str) -> &'a str {
        let source = if self.is_in_text { text } else { &self.copy };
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
        self.copy.clear();
        self.copy.push_str(value);
        (self.range, self.is_in_text) = (0..value.len(), false);
    }

    /// Takes over the value of `other`, which is left with a meaningless one.
    #[inline(always)]
    pub(crate) fn take_from(&mut self, other: &mut Self) {
        (self.range, self.is_in_text) = (other.range.clone(), other.is_in_text);
        if !other.is_in_text {
            mem::swap(&mut self.copy, &mut other.copy);
        }
    }

    /// Appends a line feed and that range of `text`.
    #[inline(always)]
    pub(crate) fn push_line(&mut self, text: &str, line: Range<usize>) {
        self.copy_out_of(text);
        self.copy.push('\n');
        self.append(text, line);
    }

    /// Stops depending on `text`.
    #[inline(always)]
    pub(crate) fn copy_out_of(&mut self, text: &str) {
        if self.is_in_text {
            self.copy_from(text);
        }
    }

    #[inline(never)]
    fn copy_from(&mut self, text: &str) {
        self.is_in_text = false;
        self.copy.clear();
        let range = mem::take(&mut self.range);
        self.append(text, range);
    }

    /// Copying too much and cutting it off is cheaper than the branches that a varying length takes.
    #[inline(always)]
    fn append(&mut self, text: &str, range: Range<usize>) {
        let len = range.end - range.start;
        self.range.end = self.copy.len() + len;
        match text.get(range.start..range.start + SHORT_COPY) {
            Some(more) if len <= SHORT_COPY => {
                self.copy.push_str(more);
                self.copy.truncate(self.range.end);
            }
            _ => self.copy.push_str(&text[range]),
        }
    }

    /// Whether the value is large, and fills at least a quarter of a buffer of its own. A smaller one is
    /// quick to copy, and would waste the rest of the buffer.
    #[inline(always)]
    pub(crate) fn is_worth_moving(&self) -> bool {
        !self.is_in_text && self.get("").len() >= MIN_MOVED.max(self.copy.capacity() / 4)
    }

    /// Gives the buffer away, with the place where the value starts, and is left empty. The
    /// buffer has room for `spare` more bytes.
    #[inline(always)]
    pub(crate) fn take_buffer(&mut self, spare: usize) -> (String, usize) {
        self.copy.reserve_exact(spare);
        let range = mem::take(&mut self.range);
        self.lost_capacity = self.copy.capacity().min(2 * range.end);
        (mem::take(&mut self.copy), range.start)
    }

    /// Leaves `other` with the larger of the two buffers, and this value meaningless.
    #[inline]
    pub(crate) fn give_larger_buffer(&mut self, other: &mut String) {
        if self.copy.capacity() > other.capacity() {
            self.copy.clear();
            mem::swap(&mut self.copy, other);
        }
        other.reserve(mem::take(&mut self.lost_capacity));
    }

    /// Stops depending on `line`, which the value ends, by trading buffers with it.
    #[inline]
    pub(crate) fn move_out_of(&mut self, line: &mut String) {
        if mem::take(&mut self.is_in_text) {
            mem::swap(&mut self.copy, line);
        }
    }
}
