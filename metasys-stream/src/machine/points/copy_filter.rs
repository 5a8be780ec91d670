//! Tells a copy from a repeated value, for a point that two subscriptions may carry.
//!
//! Where that cannot be told, the update is handed out.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::{Reading, Value};

/// A subscription that is further behind another than this has its copies handed out.
const MAX_LAG: usize = 256;
/// Beyond this, the subscription that was heard first is forgotten.
const MAX_SOURCES: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Copies {
    /// Hashes of the latest readings that were handed out, newest first.
    recent: VecDeque<u64>,
    /// For each subscription that updates name, how many of those readings it has yet to send.
    lags: VecDeque<(Vec<String>, usize)>,
    /// How often the newest reading has come again, in updates that name no subscription.
    echoes: usize,
    /// The same for the change before it, which shows how many subscriptions are alive.
    earlier_echoes: Option<usize>,
}

impl Copies {
    /// Notes a reading from the subscription `source`, if the update names one, and says whether
    /// it is a copy. As many as `leftovers` other subscriptions may carry the point.
    pub(super) fn is_copy(
        &mut self,
        reading: Reading<'_>,
        source: &[String],
        leftovers: usize,
    ) -> bool {
        let hash = FixedState::default().hash_one(format!("{reading:?}"));
        let is_newest = self.recent.front() == Some(&hash);
        let known = self.lags.iter_mut().find(|(ids, _)| ids == source);
        let (is_copy, is_known) = match known {
            Some((_, lag)) if *lag > 0 && self.recent.get(*lag - 1) == Some(&hash) => {
                *lag -= 1;
                return true;
            }
            Some(_) => (false, true),
            None if source.is_empty() => {
                // Notifications all read the same, so a copy of one cannot be told.
                let can_be_copy = is_newest && reading.value != Value::Absent;
                (self.count_unnamed(can_be_copy, leftovers), true)
            }
            // A subscription starts with the current value.
            None => (is_newest, false),
        };
        if !is_copy {
            self.recent.truncate(MAX_LAG - 1);
            self.recent.push_front(hash);
            for (ids, lag) in &mut self.lags {
                *lag = if ids == source { 0 } else { *lag + 1 };
            }
        }
        if !is_known {
            self.lags.truncate(MAX_SOURCES - 1);
            self.lags.push_front((source.to_vec(), 0));
        }
        is_copy
    }

    /// A reading is expected once from each subscription. More than that is a repeated value.
    fn count_unnamed(&mut self, is_same: bool, leftovers: usize) -> bool {
        if !is_same {
            // The first value shows nothing, since the old subscription may never send one.
            self.earlier_echoes = (self.recent.len() > 1).then_some(self.echoes);
            self.echoes = 0;
            return false;
        }
        self.echoes += 1;
        let copies = leftovers.min(self.earlier_echoes.unwrap_or(leftovers));
        !self.echoes.is_multiple_of(copies + 1)
    }
}
