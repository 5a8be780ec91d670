//! Decides when small chunks that are being joined must be passed on to the parser.
//!
//! Each call to the validator has a fixed cost, so small chunks are joined first. That must not
//! delay an event. A `data`, `event` or `id` line has no effect before its frame ends, so it can
//! wait. Any other line, such as a blank one, is urgent: it is passed on as soon as it ends.

use fearless_simd::Simd;

use crate::scan;

/// The state of the line that the last chunk left open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FlushDetector {
    is_urgent: bool,
    after_line_end: bool,
    after_cr: bool,
}

impl FlushDetector {
    /// The safe state when the current line's start was not seen: it counts as urgent.
    pub(crate) const UNKNOWN: Self = Self {
        is_urgent: true,
        after_line_end: false,
        after_cr: false,
    };

    /// Whether no line starts or ends in `block`, so that it changes nothing here.
    #[inline(always)]
    pub(crate) fn is_inside_line(self, block: &[u8; scan::BLOCK]) -> bool {
        !self.after_line_end && scan::short_control_mask(block) == 0
    }

    /// The offset just after the last urgent line that ends in `chunk`, of 1 to 64 bytes.
    #[inline(always)]
    pub(crate) fn flush_offset<S: Simd>(&mut self, simd: S, chunk: &[u8]) -> Option<usize> {
        let cr = scan::short_mask(simd, chunk, b'\r'..=b'\r');
        let lf = scan::short_mask(simd, chunk, b'\n'..=b'\n');
        let ends = cr | lf;
        if ends == 0 && !self.after_line_end {
            return None;
        }
        // `d` to `i` covers the first letters of `data`, `event` and `id`, but not of `retry`.
        let can_wait = scan::short_mask(simd, chunk, b'd'..=b'i');
        let last = chunk.len() - 1;

        let second_of_crlf = lf & (cr << 1 | u64::from(self.after_cr));
        let starts = (ends << 1 | u64::from(self.after_line_end))
            & !second_of_crlf
            & u64::MAX >> (63 - last);
        // Adding a bit at an urgent line's start carries through its bytes and sets the bit of its
        // end. An overflow means that the line goes on in the next chunk.
        let (carried, is_urgent) =
            (!ends).overflowing_add(starts & !can_wait | u64::from(self.is_urgent));
        let urgent_ends = carried & ends;
        *self = Self {
            is_urgent,
            after_line_end: ends >> last != 0,
            after_cr: cr >> last != 0,
        };
        (urgent_ends | urgent_ends << 1 & second_of_crlf)
            .checked_ilog2()
            .map(|bit| bit as usize + 1)
    }
}
