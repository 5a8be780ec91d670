//! Bytes to text: whole characters out of chunks that are cut anywhere.

use alloc::{string::String, vec, vec::Vec};
use core::{mem, ops::Range};

use fearless_simd::{Level, Simd, dispatch};

use crate::{
    gather::Gate,
    scan::{self, BLOCK},
};

pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The most that is gathered from small chunks. It keeps the buffer in the nearest cache.
const MAX_GATHERED: usize = 4096;

/// Holds back the bytes that cannot be decoded yet, or need not be: a character that a chunk has
/// cut, and small chunks with nothing [due](Gate) in them.
#[derive(Clone, Debug)]
pub(crate) struct Decoder {
    /// At least a block that has been handed out or is padding, then what is held.
    buffer: Vec<u8>,
    held_from: usize,
    gate: Gate,
    level: Level,
}

/// Bytes that start and end between characters.
pub(crate) enum Ready<'a> {
    /// This part of the chunk.
    InChunk(Range<usize>),
    /// Chunks that were joined.
    Gathered(Padded<'a>),
    /// None yet.
    Nothing,
}

/// Bytes with spaces in front that fill them up to whole blocks, which validate much faster.
#[derive(Clone, Copy)]
pub(crate) struct Padded<'a> {
    blocks: &'a [u8],
    padding: usize,
}

impl<'a> Padded<'a> {
    #[inline(always)]
    pub(crate) fn none(blocks: &'a [u8]) -> Self {
        Self { blocks, padding: 0 }
    }

    /// The bytes as text, if they are valid.
    #[inline(always)]
    pub(crate) fn validate(self) -> Option<&'a str> {
        // Below a block, simdutf8 falls back to the standard library, which is slower than this.
        let text = if self.blocks.len() < BLOCK {
            smoothutf8::from_utf8(self.blocks)?
        } else {
            simdutf8::basic::from_utf8(self.blocks).ok()?
        };
        text.get(self.padding..)
    }

    /// Appends the bytes to `text`, with U+FFFD for each invalid sequence.
    #[inline(always)]
    pub(crate) fn push_to(self, text: &mut String) {
        match self.validate() {
            Some(valid) => text.push_str(valid),
            None => text.push_str(&String::from_utf8_lossy(&self.blocks[self.padding..])),
        }
    }
}

impl Decoder {
    pub(crate) fn new() -> Self {
        Self {
            buffer: vec![b' '; BLOCK],
            held_from: BLOCK,
            gate: Gate::UNKNOWN,
            level: scan::best_level(),
        }
    }

    /// Takes a chunk, and holds back less than `max_held` bytes, or a cut character. A character
    /// that comes before the result and is not joined to it goes to `lead`.
    #[inline(always)]
    pub(crate) fn push(&mut self, chunk: &[u8], max_held: usize, lead: &mut String) -> Ready<'_> {
        let is_holding = self.held_from < self.buffer.len();
        if !is_holding {
            if chunk.last() == Some(&b'\n') {
                return Ready::InChunk(0..chunk.len());
            }
            self.gate = Gate::UNKNOWN;
        }
        if chunk.len() <= BLOCK {
            return self.gather(chunk, max_held);
        }
        self.push_large(chunk, lead)
    }

    /// The bytes that are held back.
    #[inline(always)]
    pub(crate) fn held(&self) -> &[u8] {
        &self.buffer[self.held_from..]
    }

    pub(crate) fn clear(&mut self) {
        self.buffer.truncate(BLOCK);
        self.held_from = BLOCK;
    }

    #[inline(always)]
    fn gather(&mut self, chunk: &[u8], max_held: usize) -> Ready<'_> {
        let due = match chunk.first_chunk::<BLOCK>() {
            // Most blocks lie inside a line, and this spares them the call into vector code.
            Some(block) if self.gate.is_inside_line(block) => {
                self.hold(block);
                None
            }
            _ => dispatch!(self.level, simd => self.hold_small(simd, chunk)),
        };
        match due {
            Some(end) => Ready::Gathered(self.take(self.buffer.len() - chunk.len() + end)),
            None if self.buffer.len() - self.held_from < max_held.min(MAX_GATHERED) => {
                Ready::Nothing
            }
            None => Ready::Gathered(self.take_all()),
        }
    }

    /// Holds a chunk of at most a block, and returns how much of it is due.
    #[inline(always)]
    fn hold_small<S: Simd>(&mut self, simd: S, chunk: &[u8]) -> Option<usize> {
        // The same twice, but a whole block is copied and scanned with no branch and no call.
        if let Some(block) = chunk.first_chunk::<BLOCK>() {
            self.hold(block);
            self.gate.due(simd, block)
        } else if chunk.is_empty() {
            None
        } else {
            self.hold(chunk);
            self.gate.due(simd, chunk)
        }
    }

    #[inline]
    fn push_large(&mut self, chunk: &[u8], lead: &mut String) -> Ready<'_> {
        let mut start = 0;
        if whole_characters(self.held()) > 0 {
            self.hold(chunk);
            return Ready::Gathered(self.take_all());
        } else if !self.held().is_empty() {
            start = chunk[..3]
                .iter()
                .take_while(|byte| matches!(byte, 0x80..=0xBF))
                .count();
            self.hold(&chunk[..start]);
            lead.push_str(&String::from_utf8_lossy(self.held()));
            self.clear();
        }
        let end = whole_characters(chunk);
        if end < chunk.len() {
            self.hold(&chunk[end..]);
            self.gate = Gate::UNKNOWN;
        }
        Ready::InChunk(start..end)
    }

    #[inline(always)]
    fn hold(&mut self, bytes: &[u8]) {
        if self.held_from >= MAX_GATHERED {
            self.compact();
        }
        self.buffer.extend_from_slice(bytes);
    }

    #[cold]
    fn compact(&mut self) {
        self.buffer.drain(BLOCK..self.held_from);
        self.held_from = BLOCK;
    }

    #[inline(always)]
    fn take(&mut self, end: usize) -> Padded<'_> {
        let start = mem::replace(&mut self.held_from, end);
        let padding = start.wrapping_sub(end) % BLOCK;
        self.buffer[start - BLOCK..start].fill(b' ');
        Padded {
            blocks: &self.buffer[start - padding..end],
            padding,
        }
    }

    fn take_all(&mut self) -> Padded<'_> {
        self.gate = Gate::UNKNOWN;
        self.take(self.held_from + whole_characters(self.held()))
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
