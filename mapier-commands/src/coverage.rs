//! Finds the gaps, in which no worker had a lane up, from the spans in which one had. It does no
//! I/O and reads no clock.

use std::time::Duration;

use crate::Gap;
use crate::listeners::LEASE;
use crate::stamp::Stamp;

/// How many spans of each kind of worker are looked at, and so how many gaps can be named.
pub(crate) const RECENT_SPANS: usize = 32;
/// The longest that a gap can go unnoticed: a lane that dies silently is found only by a timeout.
const LONGEST_UNNOTICED: Duration = Duration::from_secs(15 * 60);

/// A time in which one worker had a lane up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) id: i64,
    /// Whether its worker was long-running. The many short spans of single sends are kept apart, so
    /// that they do not crowd the others out.
    pub(crate) may_listen: bool,
    pub(crate) started_at: Stamp,
    /// For an open span, the time up to which its worker has stored what it heard.
    pub(crate) ended_at: Stamp,
    pub(crate) is_open: bool,
}

/// A time that no span covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LedgerGap {
    pub(crate) from: Stamp,
    pub(crate) to: Stamp,
}

impl From<LedgerGap> for Gap {
    fn from(gap: LedgerGap) -> Self {
        Self {
            from: gap.from.into(),
            to: gap.to.into(),
        }
    }
}

/// The gaps between these spans, oldest first. A gap that is still going on ends at `now`.
pub(crate) fn find_gaps(spans: &[Span], now: Stamp) -> Vec<LedgerGap> {
    let mut spans = spans.to_vec();
    spans.sort_unstable_by_key(|span| span.started_at);
    let known_from = known_from(&spans);
    let (mut gaps, mut covered_until) = (Vec::new(), None);
    for span in &spans {
        gaps.extend(covered_until.map(|from| LedgerGap {
            from,
            to: span.started_at,
        }));
        let is_live = span.is_open && span.ended_at.age(now) < LEASE;
        covered_until = covered_until.max(Some(if is_live { now } else { span.ended_at }));
    }
    gaps.extend(covered_until.map(|from| LedgerGap { from, to: now }));
    gaps.retain(|gap| gap.from < gap.to && gap.to <= now && Some(gap.to) > known_from);
    gaps
}

/// The time before which gaps cannot be known, because older spans may not have been loaded. `None`
/// if all spans were loaded.
pub(crate) fn known_from(spans: &[Span]) -> Option<Stamp> {
    let long = spans.iter().filter(|span| span.may_listen);
    (long.clone().count() >= RECENT_SPANS)
        .then(|| long.map(|span| span.ended_at).min())
        .flatten()
}

/// Reports each gap once it is over, and again if it turns out to have been longer.
#[derive(Default)]
pub(crate) struct GapReporter {
    /// Gaps that ended before this time are not reported. It is `None` before the first check.
    since: Option<Stamp>,
    reported: Vec<LedgerGap>,
}

impl GapReporter {
    pub(crate) fn has_checked(&self) -> bool {
        self.since.is_some()
    }

    /// Returns the gaps to report. The first call must come before this worker has a span of its
    /// own.
    pub(crate) fn new_gaps(&mut self, spans: &[Span], now: Stamp) -> Vec<LedgerGap> {
        // A worker that starts reports the time since the last long-running one stopped hearing.
        let last_heard = spans
            .iter()
            .filter(|span| span.may_listen)
            .map(|span| span.ended_at)
            .max();
        let is_first_check = self.since.is_none();
        let since = *self.since.get_or_insert(last_heard.unwrap_or(now));
        let mut new_gaps = find_gaps(spans, now);
        new_gaps.retain(|gap| {
            let is_reported = |reported: &LedgerGap| {
                reported.from < gap.to
                    && gap.from < reported.to
                    && reported.from - LEASE <= gap.from
                    && gap.to <= reported.to + LEASE
            };
            gap.to > since && gap.to < now && !self.reported.iter().any(is_reported)
        });
        self.reported.extend(&new_gaps);
        if !is_first_check && new_gaps.is_empty() {
            let since = since.max(now - LONGEST_UNNOTICED);
            self.reported.retain(|reported| reported.to > since);
            self.since = Some(since);
        }
        new_gaps
    }
}

#[cfg(test)]
mod tests;
