//! Turns chunks that are cut anywhere into runs of whole UTF-8 characters.

use alloc::{string::String, vec, vec::Vec};
use core::{mem, ops::Range};

use fearless_simd::{Level, Simd, dispatch};

use crate::{
    flush::FlushDetector,
    scan::{self, BLOCK},
};

pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The most that is joined from small chunks. It keeps the buffer in the L1 cache.
const MAX_JOINED: usize = 4096;

/// Holds back a character that a chunk has cut, and small chunks until a [`FlushDetector`] says
/// that the parser needs them.
#[derive(Clone, Debug)]
pub(crate) struct Decoder {
    /// The held bytes start at `held_from`. At least one block before them is free for padding.
    buffer: Vec<u8>,
    held_from: usize,
    detector: FlushDetector,
    level: Level,
}

/// What a chunk has made ready for the parser. It starts and ends between characters.
pub(crate) enum Decoded<'a> {
    /// This part of the chunk.
    InChunk(Range<usize>),
    /// Chunks that were joined.
    Joined(Padded<'a>),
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
            detector: FlushDetector::UNKNOWN,
            level: scan::best_level(),
        }
    }

    /// Takes a chunk. It holds back a cut character, or less than `max_held` bytes of small chunks.
    /// If a large chunk completes a cut character, that character is appended to `lead`, so that
    /// the chunk need not be copied.
    #[inline(always)]
    pub(crate) fn push(&mut self, chunk: &[u8], max_held: usize, lead: &mut String) -> Decoded<'_> {
        let is_holding = self.held_from < self.buffer.len();
        if !is_holding {
            if chunk.last() == Some(&b'\n') {
                return Decoded::InChunk(0..chunk.len());
            }
            self.detector = FlushDetector::UNKNOWN;
        }
        if chunk.len() <= BLOCK {
            return self.push_small(chunk, max_held);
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
    fn push_small(&mut self, chunk: &[u8], max_held: usize) -> Decoded<'_> {
        let flush_offset = match chunk.first_chunk::<BLOCK>() {
            // Most blocks lie inside a line, and this spares them the call into vector code.
            Some(block) if self.detector.is_inside_line(block) => {
                self.hold(block);
                None
            }
            _ => dispatch!(self.level, simd => self.hold_small(simd, chunk)),
        };
        match flush_offset {
            Some(end) => Decoded::Joined(self.take(self.buffer.len() - chunk.len() + end)),
            None if self.buffer.len() - self.held_from < max_held.min(MAX_JOINED) => {
                Decoded::Nothing
            }
            None => Decoded::Joined(self.take_all()),
        }
    }

    /// Holds a chunk of at most a block, and returns how much of it must be passed on now.
    #[inline(always)]
    fn hold_small<S: Simd>(&mut self, simd: S, chunk: &[u8]) -> Option<usize> {
        // The first and last arms do the same, but a known length compiles to faster code.
        if let Some(block) = chunk.first_chunk::<BLOCK>() {
            self.hold(block);
            self.detector.flush_offset(simd, block)
        } else if chunk.is_empty() {
            None
        } else {
            self.hold(chunk);
            self.detector.flush_offset(simd, chunk)
        }
    }

    #[inline]
    fn push_large(&mut self, chunk: &[u8], lead: &mut String) -> Decoded<'_> {
        let mut start = 0;
        if whole_characters_len(self.held()) > 0 {
            self.hold(chunk);
            return Decoded::Joined(self.take_all());
        } else if !self.held().is_empty() {
            start = chunk[..3]
                .iter()
                .take_while(|byte| matches!(byte, 0x80..=0xBF))
                .count();
            self.hold(&chunk[..start]);
            lead.push_str(&String::from_utf8_lossy(self.held()));
            self.clear();
        }
        let end = whole_characters_len(chunk);
        if end < chunk.len() {
            self.hold(&chunk[end..]);
            self.detector = FlushDetector::UNKNOWN;
        }
        Decoded::InChunk(start..end)
    }

    #[inline(always)]
    fn hold(&mut self, bytes: &[u8]) {
        if self.held_from >= MAX_JOINED {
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
        self.detector = FlushDetector::UNKNOWN;
        self.take(self.held_from + whole_characters_len(self.held()))
    }
}

/// The length of `bytes` without a last character that has not fully arrived.
#[inline]
fn whole_characters_len(bytes: &[u8]) -> usize {
    let cut = match bytes {
        [.., 0xC0..=0xFF] => 1,
        [.., 0xE0..=0xFF, 0x80..=0xBF] => 2,
        [.., 0xF0..=0xFF, 0x80..=0xBF, 0x80..=0xBF] => 3,
        _ => 0,
    };
    bytes.len() - cut
}
