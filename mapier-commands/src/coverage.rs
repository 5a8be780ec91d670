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
mod tests;
