//! A worker's own lanes and subscriptions, and its last sight of the other workers. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use mapier_stream::Moment;

use crate::rules::capture::Topic;
use crate::rules::coverage::Span;
use crate::rules::crew::{Crew, Up};
use crate::stamp::Stamp;
use crate::tracker::Outage;

#[derive(Default)]
pub(crate) struct Presence {
    pub(super) topics: Vec<Topic>,
    pub(super) has_left: bool,
    /// When each open lane opened.
    lanes: BTreeMap<usize, Instant>,
    up_since: Option<Instant>,
    /// A time with a lane up that has ended and is not yet reported.
    pub(super) was_up: Option<(Instant, Instant)>,
    outage: Outage,
    was_covered: bool,
    pub(super) crew: Arc<Crew>,
    crew_topics: Vec<Topic>,
    /// `None` before the first sight of the crew, whose gaps are not news.
    known_gaps: Option<Vec<Span>>,
}

impl Presence {
    pub(super) fn handle_lane_up(&mut self, lane: usize, at: Instant) {
        self.lanes.insert(lane, at);
        self.up_since.get_or_insert(at);
    }

    pub(super) fn handle_lane_down(&mut self, lane: usize, up_until: Instant, cause: &str) {
        self.lanes.remove(&lane);
        self.outage.cause = Some(cause.to_owned());
        if let Some(since) = self.up_since.take_if(|_| self.lanes.is_empty()) {
            self.was_up = Some((since, up_until));
        }
    }

    /// A lane that died in silence shows only later that there was a gap.
    pub(super) fn handle_gap(&mut self, start: Instant, end: Instant) {
        if let Some(since) = self.up_since.filter(|since| *since < start) {
            self.was_up = Some((since, start));
            self.up_since = Some(end);
        }
    }

    /// Returns the gaps that have ended and were not known.
    pub(super) fn handle_crew(&mut self, crew: Arc<Crew>, now: Stamp) -> Vec<Span> {
        let gaps: Vec<_> = crew
            .gaps(now)
            .into_iter()
            .filter(|gap| gap.1 < now)
            .collect();
        let known = self.known_gaps.as_ref().unwrap_or(&gaps);
        let news = gaps
            .iter()
            .copied()
            .filter(|gap| !known.iter().any(|known| known.overlaps(*gap)))
            .collect();
        self.known_gaps = Some(gaps);
        self.crew_topics = crew.topics(now).cloned().collect();
        self.crew = crew;
        news
    }

    pub(super) fn up(&self) -> Option<Up<Instant>> {
        Some(Up {
            since: self.up_since?,
            newest: *self.lanes.values().max()?,
        })
    }

    /// The outage as of `now`, if there is one.
    ///
    /// Another worker's lane will do only once this one's has failed: that worker may be about to leave.
    pub(super) fn outage(&mut self, worker: i64, now: Moment) -> Option<Outage> {
        let is_covered = self.up_since.is_some()
            || (self.outage.cause.is_some() && self.crew.has_lane_besides(worker));
        if std::mem::replace(&mut self.was_covered, is_covered) {
            self.outage.since = Some(now);
        }
        (!is_covered).then(|| self.outage.clone())
    }

    /// Whether some queue takes events of this name, and since when this worker has been listening.
    pub(super) fn interest_in(&self, name: &str) -> (bool, Option<Instant>) {
        (
            self.topics
                .iter()
                .chain(&self.crew_topics)
                .any(|topic| topic.takes_event(name)),
            self.up_since,
        )
    }
}
