//! Finds line ends, 64 bytes at a time.
//!
//! The vector code looks for control bytes, which here means 0 to CR. That takes one comparison
//! where CR and LF would take two, and it also finds NUL, which makes an id invalid. Other control
//! bytes, such as a tab, are rare and are skipped one by one.

use core::{hint::select_unpredictable, ops::RangeInclusive};

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

/// The bytes that one bitmask covers.
pub(crate) const BLOCK: usize = 64;
/// The blocks that are indexed at once. It is 64 so that one `u64` has a bit for each.
const WINDOW: usize = 64;
const CONTROLS: RangeInclusive<u8> = 0..=b'\r';

/// The widest vector instructions that this CPU is known to have.
pub(crate) fn best_level() -> Level {
    Level::try_detect().unwrap_or(Level::baseline())
}

/// An index of the control bytes in a window of the text.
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
    /// A bit for each block that holds a control byte.
    nonzero_blocks: u64,
    has_seen_nul: bool,
}

impl Scanner {
    pub(crate) fn new() -> Self {
        Self {
            level: best_level(),
            start: 0,
            len: 0,
            blocks: [0; WINDOW],
            nonzero_blocks: 0,
            has_seen_nul: false,
        }
    }

    /// Drops the index, before another text is scanned.
    #[inline]
    pub(crate) fn clear_index(&mut self) {
        self.len = 0;
    }

    /// Indexes the start of the next text before it is validated, so that the CPU does both at once.
    /// If other bytes are scanned after all, call [`clear_index`](Self::clear_index) first.
    #[inline(always)]
    pub(crate) fn index_ahead(&mut self, text: &[u8]) {
        // A short text may well be a heartbeat, which needs no index.
        if text.len() > BLOCK {
            self.index(text, 0);
        }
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
            let at = self.next_control(text, from)?;
            match text[at] {
                b'\n' | b'\r' => return Some(at),
                other => self.has_seen_nul |= other == 0,
            }
            from = at + 1;
        }
    }

    /// The first control byte at or after `from`.
    #[inline(always)]
    fn next_control(&mut self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            let offset = from.wrapping_sub(self.start);
            if offset < self.len {
                let block = offset / BLOCK % WINDOW;
                let in_block = self.blocks[block] >> (offset % BLOCK);
                let later = self.nonzero_blocks & (!1 << block);
                if in_block | later != 0 {
                    // Whether the line ends in this block is unpredictable, so avoid a branch.
                    let next = lowest_set_bit(later) % WINDOW;
                    let in_next = self.start + next * BLOCK + lowest_set_bit(self.blocks[next]);
                    return Some(select_unpredictable(
                        in_block != 0,
                        from + lowest_set_bit(in_block),
                        in_next,
                    ));
                }
                from = self.start + self.len;
            }
            if from >= text.len() {
                return None;
            }
            self.index(text, from);
        }
    }

    #[inline(always)]
    fn index(&mut self, text: &[u8], start: usize) {
        let window = &text[start..text.len().min(start + WINDOW * BLOCK)];
        (self.start, self.len) = (start, window.len());
        let blocks = &mut self.blocks;
        self.nonzero_blocks = dispatch!(self.level, simd => index_window(simd, window, blocks));
    }
}

/// A bit for each control byte in at most one block. It uses the instructions that every CPU of the
/// target has, which saves the call that choosing wider ones takes.
#[inline(always)]
pub(crate) fn short_control_mask(bytes: &[u8]) -> u64 {
    dispatch!(Level::baseline(), simd => short_mask(simd, bytes, CONTROLS))
}

/// The same, for a length that varies. That takes much code, which would slow the caller's loop.
#[inline(never)]
pub(crate) fn control_mask_out_of_line(bytes: &[u8]) -> u64 {
    short_control_mask(bytes)
}

/// Fills `masks` for a window, and returns which of them are not zero.
#[inline(always)]
fn index_window<S: Simd>(simd: S, window: &[u8], masks: &mut [u64; WINDOW]) -> u64 {
    let Some(last) = window.last_chunk() else {
        masks[0] = short_mask(simd, window, CONTROLS);
        return 0;
    };
    // Every block but the last is whole. That one is covered by a load that overlaps the one before.
    let (whole, cut) = (
        (window.len() - 1) / BLOCK,
        window.len().wrapping_neg() % BLOCK,
    );
    masks[whole % WINDOW] = block_mask(simd, last, CONTROLS) >> cut;
    let last_bit = u64::from(masks[whole % WINDOW] != 0);
    // Built backwards and then reversed, so that each block costs it only one addition.
    let mut nonzero_blocks = 0;
    for (block, mask) in window.as_chunks().0[..whole].iter().zip(masks) {
        *mask = block_mask(simd, block, CONTROLS);
        nonzero_blocks = 2 * nonzero_blocks + u64::from(*mask != 0);
    }
    (2 * nonzero_blocks + last_bit).reverse_bits() >> (WINDOW - 1 - whole)
}

/// A bit for each byte that is `wanted`, in at most one block. Loads overlap, since none may read
/// past the end.
#[inline(always)]
pub(crate) fn short_mask<S: Simd>(simd: S, bytes: &[u8], wanted: RangeInclusive<u8>) -> u64 {
    if let Some(block) = bytes.first_chunk() {
        block_mask(simd, block, wanted)
    } else if let Some(last) = bytes.len().checked_sub(16) {
        let mut found = 0;
        for start in [0, last.min(16), last.min(32), last] {
            found |= lane_mask(simd, &bytes[start..start + 16], &wanted) << start;
        }
        found
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk::<8>(), bytes.last_chunk()) {
        let both = lane_mask(simd, [head, tail].as_flattened(), &wanted);
        both & 0xFF | both >> 8 << (bytes.len() - 8)
    } else {
        bytes.iter().rfold(0, |found, byte| {
            found << 1 | u64::from(wanted.contains(byte))
        })
    }
}

#[inline(always)]
fn block_mask<S: Simd>(simd: S, block: &[u8; BLOCK], wanted: RangeInclusive<u8>) -> u64 {
    let (low, span) = (*wanted.start(), wanted.end() - wanted.start());
    (u8x64::from_slice(simd, block) - low)
        .simd_le(span)
        .to_bitmask()
}

#[inline(always)]
fn lane_mask<S: Simd>(simd: S, lane: &[u8], wanted: &RangeInclusive<u8>) -> u64 {
    let (low, span) = (*wanted.start(), wanted.end() - wanted.start());
    (u8x16::from_slice(simd, lane) - low)
        .simd_le(span)
        .to_bitmask()
}

#[inline]
fn lowest_set_bit(mask: u64) -> usize {
    mask.trailing_zeros() as usize
}
