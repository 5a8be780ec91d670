//! Decides how long small chunks can be put by.
//!
//! Decoding has a fixed cost that a small chunk cannot repay, so such chunks are joined first. That
//! must delay nothing. A `data`, `event` or `id` line has no effect before its frame ends, so it can
//! wait; any other line is *urgent*, and is due as soon as it ends.

use fearless_simd::Simd;

use crate::scan;

/// The state of the line that the last chunk left open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gate {
    is_urgent: bool,
    after_line_end: bool,
    after_cr: bool,
}

impl Gate {
    /// For a place in the stream about which nothing is known.
    pub(crate) const UNKNOWN: Self = Self {
        is_urgent: true,
        after_line_end: false,
        after_cr: false,
    };

    /// Whether no line starts or ends in `block`, so that it changes nothing here.
    #[inline(always)]
    pub(crate) fn is_inside_line(self, block: &[u8; scan::BLOCK]) -> bool {
        !self.after_line_end && scan::short_controls(block) == 0
    }

    /// The place just after the last urgent line that ends in `chunk`, of 1 to 64 bytes.
    #[inline(always)]
    pub(crate) fn due<S: Simd>(&mut self, simd: S, chunk: &[u8]) -> Option<usize> {
        let cr = scan::short_mask(simd, chunk, b'\r'..=b'\r');
        let lf = scan::short_mask(simd, chunk, b'\n'..=b'\n');
        let ends = cr | lf;
        if ends == 0 && !self.after_line_end {
            return None;
        }
        // The initials of the three fields, and of none that matters sooner.
        let can_wait = scan::short_mask(simd, chunk, b'd'..=b'i');
        let last = chunk.len() - 1;

        let second_of_crlf = lf & (cr << 1 | u64::from(self.after_cr));
        let starts = (ends << 1 | u64::from(self.after_line_end))
            & !second_of_crlf
            & u64::MAX >> (63 - last);
        // The carry of each addition runs along its line and stops at the end, or overflows.
        let (carried, is_urgent) =
            (!ends).overflowing_add(starts & !can_wait | u64::from(self.is_urgent));
        let due = carried & ends;
        *self = Self {
            is_urgent,
            after_line_end: ends >> last != 0,
            after_cr: cr >> last != 0,
        };
        (due | due << 1 & second_of_crlf)
            .checked_ilog2()
            .map(|bit| bit as usize + 1)
    }
}
