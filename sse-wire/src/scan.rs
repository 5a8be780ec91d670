//! Finds line ends, 64 bytes at a time.
//!
//! The vector code looks for *controls*: bytes up to CR. That takes one comparison where CR and LF
//! would take two, and it turns up the NUL that voids an id for nothing. The others, such as a
//! tab, are rare, and are stepped over.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

/// The bytes that one bitmask covers.
pub(crate) const BLOCK: usize = 64;
/// The blocks that are indexed at once: as many as one more bitmask can sum up.
const WINDOW: usize = 64;

/// An index of the controls in a window of the text.
///
/// Indexing ahead keeps the vector loop free of branches, and makes a line cost the same whatever
/// its length.
#[derive(Clone, Debug)]
pub(crate) struct Scanner {
    level: Level,
    start: usize,
    len: usize,
    /// A bit for each byte of the window.
    blocks: [u64; WINDOW],
    /// A bit for each block that holds a control.
    occupied: u64,
    has_seen_nul: bool,
}

impl Scanner {
    pub(crate) fn new() -> Self {
        Self {
            level: Level::try_detect().unwrap_or(Level::baseline()),
            start: 0,
            len: 0,
            blocks: [0; WINDOW],
            occupied: 0,
            has_seen_nul: false,
        }
    }

    /// Drops the index, before another text is scanned.
    #[inline]
    pub(crate) fn forget(&mut self) {
        self.len = 0;
    }

    /// Whether any line so far has held a NUL.
    #[inline]
    pub(crate) fn has_seen_nul(&self) -> bool {
        self.has_seen_nul
    }

    /// The first CR or LF at or after `from`.
    #[inline(always)]
    pub(crate) fn line_end(&mut self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            let at = self.control(text, from)?;
            match text[at] {
                b'\n' | b'\r' => return Some(at),
                other => self.has_seen_nul |= other == 0,
            }
            from = at + 1;
        }
    }

    #[inline(always)]
    fn control(&mut self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            let offset = from.wrapping_sub(self.start);
            if offset < self.len {
                let block = offset / BLOCK % WINDOW;
                let in_block = self.blocks[block] >> (offset % BLOCK);
                if in_block != 0 {
                    return Some(from + lowest(in_block));
                }
                let later = self.occupied & (!1 << block);
                if later != 0 {
                    let block = lowest(later);
                    return Some(self.start + block * BLOCK + lowest(self.blocks[block]));
                }
                from = self.start + self.len;
            }
            if from >= text.len() {
                return None;
            }
            self.index(text, from);
        }
    }

    #[inline]
    fn index(&mut self, text: &[u8], start: usize) {
        let window = &text[start..text.len().min(start + WINDOW * BLOCK)];
        (self.start, self.len) = (start, window.len());
        if window.len() <= BLOCK {
            (self.blocks[0], self.occupied) = (short_controls(window), 0);
        } else {
            self.index_blocks(window);
        }
    }

    #[inline(never)]
    fn index_blocks(&mut self, window: &[u8]) {
        let blocks = &mut self.blocks;
        self.occupied = dispatch!(self.level, simd => index_blocks(simd, window, blocks));
    }
}

/// Fills `masks` for a window of at least one block, and returns which of them are not zero.
#[inline(always)]
fn index_blocks<S: Simd>(simd: S, window: &[u8], masks: &mut [u64; WINDOW]) -> u64 {
    let (blocks, rest) = window.as_chunks::<BLOCK>();
    let mut occupied = 0;
    for (index, (block, mask)) in blocks.iter().zip(&mut *masks).enumerate() {
        *mask = block_controls(simd, block);
        occupied |= u64::from(*mask != 0) << index;
    }
    if let (1.., Some(last)) = (rest.len(), window.last_chunk()) {
        let mask = block_controls(simd, last) >> (BLOCK - rest.len());
        masks[blocks.len() % WINDOW] = mask;
        occupied |= u64::from(mask != 0) << blocks.len();
    }
    occupied
}

/// The place just after the last control in at most one block.
#[inline]
pub(crate) fn after_last_control(bytes: &[u8]) -> Option<usize> {
    short_controls(bytes)
        .checked_ilog2()
        .map(|bit| bit as usize + 1)
}

/// The controls in at most one block: too little work to pay for picking instructions at run time.
#[inline(always)]
fn short_controls(bytes: &[u8]) -> u64 {
    dispatch!(Level::baseline(), simd => overlapping_controls(simd, bytes))
}

/// Covers `bytes` with loads that overlap, since none may read past the end.
#[inline(always)]
fn overlapping_controls<S: Simd>(simd: S, bytes: &[u8]) -> u64 {
    let lane_controls = |lane: &[u8]| u8x16::from_slice(simd, lane).simd_le(b'\r').to_bitmask();
    if let Some(block) = bytes.first_chunk() {
        block_controls(simd, block)
    } else if let Some(last) = bytes.len().checked_sub(16) {
        let at = |start: usize| lane_controls(&bytes[start..start + 16]) << start;
        at(0) | at(last.min(16)) | at(last.min(32)) | at(last)
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk::<8>(), bytes.last_chunk()) {
        let both = lane_controls([head, tail].as_flattened());
        both & 0xFF | both >> 8 << (bytes.len() - 8)
    } else {
        bytes
            .iter()
            .rfold(0, |mask, &byte| mask << 1 | u64::from(byte <= b'\r'))
    }
}

#[inline(always)]
fn block_controls<S: Simd>(simd: S, block: &[u8; BLOCK]) -> u64 {
    u8x64::from_slice(simd, block).simd_le(b'\r').to_bitmask()
}

#[inline]
fn lowest(mask: u64) -> usize {
    mask.trailing_zeros() as usize
}
