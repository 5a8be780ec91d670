//! When some lane of some worker was up, and so when none was. No I/O and no clock.

use std::time::Duration;

use crate::Gap;
use crate::listeners::LEASE;
use crate::stamp::Stamp;

/// How many spans of each kind of worker are looked at, and so how many gaps can be named.
pub(crate) const RECENT_SPANS: usize = 32;
/// How late a gap can come to light: a lane that died in silence is found out by a timeout.
const LATEST_DISCOVERY: Duration = Duration::from_secs(15 * 60);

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
pub(crate) struct Hole {
    pub(crate) from: Stamp,
    pub(crate) to: Stamp,
}

impl From<Hole> for Gap {
    fn from(hole: Hole) -> Self {
        Self {
            from: hole.from.into(),
            to: hole.to.into(),
        }
    }
}

/// The holes between the most recent spans, oldest first, with one that ends `now` if it goes on.
pub(crate) fn holes(spans: &[Span], now: Stamp) -> Vec<Hole> {
    let mut spans = spans.to_vec();
    spans.sort_unstable_by_key(|span| span.started_at);
    let known_from = known_from(&spans);
    let (mut holes, mut covered_until) = (Vec::new(), None);
    for span in &spans {
        holes.extend(covered_until.map(|from| Hole {
            from,
            to: span.started_at,
        }));
        let is_live = span.is_open && span.ended_at.age(now) < LEASE;
        covered_until = covered_until.max(Some(if is_live { now } else { span.ended_at }));
    }
    holes.extend(covered_until.map(|from| Hole { from, to: now }));
    holes.retain(|hole| hole.from < hole.to && hole.to <= now && Some(hole.to) > known_from);
    holes
}

/// Set if there may be older spans than these, which could cover what looks like a hole before it.
pub(crate) fn known_from(spans: &[Span]) -> Option<Stamp> {
    let long = spans.iter().filter(|span| span.may_listen);
    (long.clone().count() >= RECENT_SPANS)
        .then(|| long.map(|span| span.ended_at).min())
        .flatten()
}

/// Tells each gap once, when it is over, and again if it turns out to have been longer.
#[derive(Default)]
pub(crate) struct GapReporter {
    /// Gaps that ended before this are not news. `None` before the first look.
    since: Option<Stamp>,
    told: Vec<Hole>,
}

impl GapReporter {
    pub(crate) fn has_looked(&self) -> bool {
        self.since.is_some()
    }

    /// The first look must come before this worker has a span of its own.
    pub(crate) fn news(&mut self, spans: &[Span], now: Stamp) -> Vec<Hole> {
        // A worker that starts reports the time since the last long-running one stopped hearing.
        let last_heard = spans
            .iter()
            .filter(|span| span.may_listen)
            .map(|span| span.ended_at)
            .max();
        let is_first_look = self.since.is_none();
        let since = *self.since.get_or_insert(last_heard.unwrap_or(now));
        let mut news = holes(spans, now);
        news.retain(|hole| {
            let is_told = |told: &Hole| {
                told.from < hole.to
                    && hole.from < told.to
                    && told.from - LEASE <= hole.from
                    && hole.to <= told.to + LEASE
            };
            hole.to > since && hole.to < now && !self.told.iter().any(is_told)
        });
        self.told.extend(&news);
        if !is_first_look && news.is_empty() {
            let since = since.max(now - LATEST_DISCOVERY);
            self.told.retain(|told| told.to > since);
            self.since = Some(since);
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Stamp {
        Stamp(seconds * 1_000_000)
    }

    fn span(from: i64, to: i64, is_open: bool) -> Span {
        Span {
            id: from,
            may_listen: true,
            started_at: at(from),
            ended_at: at(to),
            is_open,
        }
    }

    fn hole(from: i64, to: i64) -> Hole {
        Hole {
            from: at(from),
            to: at(to),
        }
    }

    #[test]
    fn a_gap_is_a_time_that_no_span_covers_in_whatever_order_they_come() {
        let spans =
            [(30, 40), (0, 10), (5, 20), (6, 7), (40, 45)].map(|(from, to)| span(from, to, false));
        assert_eq!(holes(&spans, at(45)), [hole(20, 30)]);
        assert_eq!(holes(&spans, at(50)), [hole(20, 30), hole(45, 50)]);
    }

    #[test]
    fn a_killed_listener_covers_only_up_to_what_it_had_stored() {
        let spans = [span(0, 10, true), span(11, 12, true)];
        assert_eq!(holes(&spans, at(12)), [], "its lease still runs");
        assert_eq!(holes(&spans, at(13)), [hole(10, 11)]);
    }

    #[test]
    fn a_gap_that_starts_where_a_told_one_ended_is_told_too() {
        let mut reporter = GapReporter::default();
        reporter.news(&[], at(0));
        // A lane that drops before it has brought a byte leaves a span of no length.
        let mut spans = vec![span(1, 2, false), span(3, 3, false)];
        assert_eq!(reporter.news(&spans, at(4)), [hole(2, 3)]);
        spans.push(span(60, 61, true));
        assert_eq!(reporter.news(&spans, at(61)), [hole(3, 60)]);
    }

    #[test]
    fn a_restart_reports_the_time_away_once_and_no_older_gap() {
        let mut spans = vec![span(0, 10, false), span(20, 30, false)];
        let mut reporter = GapReporter::default();
        assert_eq!(reporter.news(&spans, at(90_000)), []);
        spans.push(span(90_001, 90_002, true));
        assert_eq!(reporter.news(&spans, at(90_002)), [hole(30, 90_001)]);
        assert_eq!(reporter.news(&spans, at(90_003)), []);
        spans[1].ended_at = at(21);
        assert_eq!(reporter.news(&spans, at(90_003)), [hole(21, 90_001)]);
    }
}
