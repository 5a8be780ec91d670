//! Remembers which alarms and audits were delivered, so that a backfill can leave them out.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Reply;
use crate::decode::activities::{self, Page};
use crate::{Activity, Change};

/// How far a backfill reaches back before `until`. An engine dates an alarm by its own clock, and
/// the server may learn of it some time later.
const OVERLAP: SignedDuration = SignedDuration::from_mins(10);
/// How far the time of a reply may be off.
const CLOCK_ERROR: SignedDuration = SignedDuration::from_secs(2);
/// Beyond this many, the older half is forgotten, and a backfill may repeat it.
const MAX_KNOWN: usize = 100_000;

/// What one subscription has delivered. All times are by the server's clock.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct DeliveredActivities {
    /// When the server first accepted the subscription. Older activities are never fetched.
    start: Option<Timestamp>,
    /// Everything that the server knew of by this time has been delivered.
    until: Timestamp,
    /// The activities that a backfill could list again, by id.
    known: BTreeMap<String, Known>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Known {
    created: Timestamp,
    /// False if it was already in the server's list when the subscription was first made.
    #[serde(rename = "handed_out")]
    was_delivered: bool,
}

impl Known {
    fn new(activity: &Activity, was_delivered: bool) -> Self {
        Self {
            created: activity.created.unwrap_or(Timestamp::MAX),
            was_delivered,
        }
    }
}

impl DeliveredActivities {
    /// Records that the server accepted the subscription. Returns whether a backfill is needed.
    pub(super) fn begin(&mut self, reply: &Reply) -> bool {
        if self.start.is_some() {
            return true;
        }
        self.until = reply.time.checked_sub(CLOCK_ERROR).unwrap_or(reply.time);
        self.start = Some(self.until);
        // `start` is a little early, so remember the newest existing activities, or a backfill
        // would deliver them.
        let items = serde_json::from_slice(&reply.body).map_or(Vec::new(), |p: Page<'_>| p.items);
        for item in items {
            if let Ok(activity) = activities::decode(item.get(), Change::New) {
                let known = Known::new(&activity, false);
                self.known.entry(activity.id).or_insert(known);
            }
        }
        false
    }

    pub(super) fn extend_to(&mut self, time: Timestamp) {
        self.until = self.until.max(time);
        let from = self.backfill_from();
        self.known.retain(|_, known| known.created >= from);
    }

    pub(super) fn backfill_from(&self) -> Timestamp {
        let overlapping = self.until.checked_sub(OVERLAP).unwrap_or(self.until);
        overlapping.max(self.start.unwrap_or_default())
    }

    /// Records that an activity is being delivered. Returns whether this is the first time.
    pub(super) fn insert(&mut self, activity: &Activity) -> bool {
        if self.known.len() >= MAX_KNOWN {
            let mut oldest: Vec<_> = std::mem::take(&mut self.known).into_iter().collect();
            oldest.sort_by_key(|(_, known)| known.created);
            self.known = oldest.into_iter().skip(MAX_KNOWN / 2).collect();
        }
        let known = Known::new(activity, true);
        let before = self.known.insert(activity.id.clone(), known);
        !before.is_some_and(|before| before.was_delivered)
    }

    pub(super) fn was_missed(&self, activity: &Activity) -> bool {
        let is_recent = (activity.created).is_none_or(|created| created >= self.backfill_from());
        is_recent && !self.known.contains_key(&activity.id)
    }
}
