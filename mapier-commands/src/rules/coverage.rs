//! When some lane of some worker was up, and so when none was.

use serde::{Deserialize, Serialize};

use crate::Gap;
use crate::stamp::Stamp;

/// How many separate spans are remembered, and so how many gaps.
const MAX_SPANS: usize = 64;

/// From one time to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Span(pub(crate) Stamp, pub(crate) Stamp);

impl Span {
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 <= other.1 && other.0 <= self.1
    }
}

impl From<Span> for Gap {
    fn from(span: Span) -> Self {
        Self {
            from: span.0.into(),
            to: span.1.into(),
        }
    }
}

/// Spans in order, none touching another.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coverage(Vec<Span>);

impl Coverage {
    pub(crate) fn add(&mut self, span: Span) {
        self.0.push(Span(span.0, span.1.max(span.0)));
        self.0.sort_unstable();
        self.0.dedup_by(|later, earlier| {
            let touches = later.overlaps(*earlier);
            if touches {
                earlier.1 = earlier.1.max(later.1);
            }
            touches
        });
        self.0.drain(..self.0.len().saturating_sub(MAX_SPANS));
    }

    /// The holes up to `now`, with one that is still open at the end.
    pub(crate) fn gaps(&self, now: Stamp) -> Vec<Span> {
        let starts = self.0.iter().skip(1).map(|span| span.0).chain([now]);
        self.0
            .iter()
            .zip(starts)
            .map(|(before, end)| Span(before.1, end.min(now)))
            .filter(|gap| gap.0 < gap.1)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_a_time_that_no_span_covers_in_whatever_order_they_are_told() {
        let span = |from, to| Span(Stamp(from), Stamp(to));
        let mut coverage = Coverage::default();
        for (from, to) in [(30, 40), (0, 10), (5, 20), (6, 7), (40, 45)] {
            coverage.add(span(from, to));
        }
        assert_eq!(coverage.gaps(Stamp(45)), [span(20, 30)]);
        assert_eq!(coverage.gaps(Stamp(50)), [span(20, 30), span(45, 50)]);
        coverage.add(span(15, 35));
        assert_eq!(coverage.gaps(Stamp(45)), []);
    }
}
