//! Joins two writes of a batch's row into one, on a line so fast that the ledger limits the rate.
//!
//! | This waits | For | If the worker dies meanwhile |
//! |---|---|---|
//! | The row's first write | Its attempt | The row never left, and a rerun of the batch sends it. |
//! | Its `202` | Its settlement | The row is resent under the same key, as after a lost reply. |

use std::sync::Arc;
use std::time::Duration;

use super::Commands;
use crate::key::Key;
use crate::worker::Now;

/// A line is fast if it settles a command in less than this.
const FAST_LINE: Duration = Duration::from_millis(100);
/// After this long a deferred change is written by itself.
const LONGEST_DEFERRAL: Duration = Duration::from_millis(250);

impl Commands {
    pub(super) fn is_fast_line(&self) -> bool {
        self.pacer.quickest().is_some_and(|it| it < FAST_LINE)
    }

    /// Whether the line is fast and is sending now. It is not while a rerun passes over finished rows.
    pub(super) fn is_sending_fast(&self, now: Now) -> bool {
        self.is_fast_line() && self.pacer.line_sent_at().age(now.stamp) < FAST_LINE
    }

    /// Lets the key's queued changes wait for its next one.
    pub(super) fn defer(&mut self, now: Now, key: &Key) {
        (self.deferred).push_back((now.moment + LONGEST_DEFERRAL, Arc::clone(key)));
    }

    /// Has the next round write the changes that have waited too long.
    pub(super) fn write_overdue_changes(&mut self, now: Now) {
        while let Some((due, key)) = self.deferred.front() {
            let is_unwritten = (self.tracked.get(key)).is_some_and(|it| !it.changes.is_empty());
            if is_unwritten && now.moment < *due {
                break;
            }
            if let Some((_, key)) = self.deferred.pop_front().filter(|_| is_unwritten) {
                self.mark_dirty(&key);
                self.step(now, &key);
            }
        }
    }
}
