//! Bytes to text: whole characters out of chunks that are cut anywhere.

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use crate::scan;

pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The most that is gathered from small chunks. It keeps the buffer in the nearest cache.
const MAX_GATHERED: usize = 4096;

/// Holds back the bytes that are not worth decoding yet: a character that a chunk has cut, or a
/// line that comes in small pieces. They never include a line end, so nothing is delayed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decoder {
    buffer: Vec<u8>,
    /// How much of `buffer` has been handed out.
    taken: usize,
}

/// Bytes that start and end between characters.
pub(crate) enum Ready<'a> {
    /// This part of the chunk.
    InChunk(Range<usize>),
    /// Small chunks, joined.
    Gathered(&'a [u8]),
    /// None yet.
    Nothing,
}

impl Decoder {
    /// Takes a chunk. Text that comes before the result and is not joined to it goes to `lead`.
    /// Less than `max_held` bytes of a line are held back.
    #[inline(always)]
    pub(crate) fn push(&mut self, chunk: &[u8], max_held: usize, lead: &mut String) -> Ready<'_> {
        let is_holding = self.taken < self.buffer.len();
        if !is_holding && chunk.last() == Some(&b'\n') {
            Ready::InChunk(0..chunk.len())
        } else if chunk.len() <= scan::BLOCK {
            self.gather(chunk, max_held)
        } else {
            let start = if is_holding {
                self.flush(chunk, lead)
            } else {
                0
            };
            let end = whole_characters(chunk);
            if end < chunk.len() {
                self.hold(&chunk[end..]);
            }
            Ready::InChunk(start..end)
        }
    }

    /// The bytes that are held back.
    pub(crate) fn held(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }

    pub(crate) fn clear(&mut self) {
        self.buffer.clear();
        self.taken = 0;
    }

    /// Validation has a fixed cost that a small chunk cannot repay, so it waits for the line's end.
    #[inline(always)]
    fn gather(&mut self, chunk: &[u8], max_held: usize) -> Ready<'_> {
        self.hold(chunk);
        let start = self.taken;
        self.taken = match scan::after_last_control(chunk) {
            Some(end) => self.buffer.len() - chunk.len() + end,
            None if self.buffer.len() - start < max_held.min(MAX_GATHERED) => {
                return Ready::Nothing;
            }
            None => start + whole_characters(self.held()),
        };
        Ready::Gathered(&self.buffer[start..self.taken])
    }

    #[inline(always)]
    fn hold(&mut self, bytes: &[u8]) {
        if self.taken >= MAX_GATHERED {
            self.compact();
        }
        self.buffer.extend_from_slice(bytes);
    }

    #[cold]
    fn compact(&mut self) {
        self.buffer.drain(..self.taken);
        self.taken = 0;
    }

    /// Decodes what is held, with the bytes of `chunk` that finish its last character. Returns
    /// how many those are.
    fn flush(&mut self, chunk: &[u8], lead: &mut String) -> usize {
        let rest = chunk
            .iter()
            .take(3)
            .take_while(|&&byte| is_continuation(byte))
            .count();
        self.buffer.extend_from_slice(&chunk[..rest]);
        push_lossy(lead, self.held());
        self.clear();
        rest
    }
}

/// The bytes as text, if they are valid.
#[inline]
pub(crate) fn validate(bytes: &[u8]) -> Option<&str> {
    simdutf8::basic::from_utf8(bytes).ok()
}

/// Appends the bytes to `text`, with U+FFFD for each invalid sequence.
pub(crate) fn push_lossy(text: &mut String, bytes: &[u8]) {
    match validate(bytes) {
        Some(valid) => text.push_str(valid),
        None => text.push_str(&String::from_utf8_lossy(bytes)),
    }
}

/// The length of `bytes` without a last character that has not fully arrived.
#[inline]
fn whole_characters(bytes: &[u8]) -> usize {
    let cut = match bytes {
        [.., 0xC0..=0xFF] => 1,
        [.., 0xE0..=0xFF, 0x80..=0xBF] => 2,
        [.., 0xF0..=0xFF, 0x80..=0xBF, 0x80..=0xBF] => 3,
        _ => 0,
    };
    bytes.len() - cut
}

fn is_continuation(byte: u8) -> bool {
    matches!(byte, 0x80..=0xBF)
}
