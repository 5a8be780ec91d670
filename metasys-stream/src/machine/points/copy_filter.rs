//! Distinguishes a copy from a repeated value, for a point that two subscriptions may carry.
//!
//! In case of doubt, the update is delivered.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::{Reading, Value};

/// If a subscription lags behind another by more readings than this, its copies are delivered.
const MAX_LAG: usize = 256;
/// Beyond this many subscriptions, the oldest is forgotten.
const MAX_SOURCES: usize = 16;

#[derive(Debug, Default)]
pub(super) struct CopyFilter {
    /// Hashes of the latest readings that were delivered, newest first.
    recent: VecDeque<u64>,
    /// For each subscription that updates name, how many of those readings it has yet to send.
    lags: VecDeque<(Vec<String>, usize)>,
    /// How often the newest reading has come again, in updates that name no subscription.
    repeats: usize,
    /// The same for the change before it, which shows how many subscriptions are alive.
    earlier_repeats: Option<usize>,
}

impl CopyFilter {
    /// Records a reading, and returns whether it is a copy. `source_ids` has the subscription ids in
    /// its update, if any. Up to `stale` old subscriptions may also carry the point.
    pub(super) fn is_copy(
        &mut self,
        reading: Reading<'_>,
        source_ids: &[String],
        stale: usize,
    ) -> bool {
        let hash = FixedState::default().hash_one(format!("{reading:?}"));
        let is_newest = self.recent.front() == Some(&hash);
        let known = self.lags.iter_mut().find(|(ids, _)| ids == source_ids);
        let (is_copy, is_known) = match known {
            Some((_, lag)) if *lag > 0 && self.recent.get(*lag - 1) == Some(&hash) => {
                *lag -= 1;
                return true;
            }
            Some(_) => (false, true),
            None if source_ids.is_empty() => {
                // All notifications for a point look the same, so none is taken for a copy.
                let can_be_copy = is_newest && reading.value != Value::Absent;
                (self.count_unnamed(can_be_copy, stale), true)
            }
            // A subscription starts with the current value.
            None => (is_newest, false),
        };
        if !is_copy {
            self.recent.truncate(MAX_LAG - 1);
            self.recent.push_front(hash);
            for (ids, lag) in &mut self.lags {
                *lag = if ids == source_ids { 0 } else { *lag + 1 };
            }
        }
        if !is_known {
            self.lags.truncate(MAX_SOURCES - 1);
            self.lags.push_front((source_ids.to_vec(), 0));
        }
        is_copy
    }

    /// Returns whether a reading with no subscription id is a copy. One copy is expected from each
    /// stale subscription, and a further equal reading is a repeated value.
    fn count_unnamed(&mut self, is_same: bool, stale: usize) -> bool {
        if !is_same {
            // The count for the first value is not used, since the old subscription may never send
            // that value.
            self.earlier_repeats = (self.recent.len() > 1).then_some(self.repeats);
            self.repeats = 0;
            return false;
        }
        self.repeats += 1;
        let copies = stale.min(self.earlier_repeats.unwrap_or(stale));
        !self.repeats.is_multiple_of(copies + 1)
    }
}
