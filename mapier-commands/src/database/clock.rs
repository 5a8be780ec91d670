//! An estimate of the database's time between two round trips.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::stamp::{CLOCK_SLACK, Stamp};

/// The database's clock, which all workers share, carried forward on this machine's monotonic one.
///
/// It runs behind by the time that the last answer took to arrive, and never ahead.
pub(super) struct LedgerClock {
    reading: Stamp,
    read_at: Instant,
    last_returned: Stamp,
}

impl LedgerClock {
    pub(super) fn new() -> Self {
        Self {
            reading: Timestamp::now().into(),
            read_at: Instant::now(),
            last_returned: Stamp::default(),
        }
    }

    pub(super) fn set(&mut self, reading: Stamp) {
        (self.reading, self.read_at) = (reading, Instant::now());
    }

    pub(super) fn estimate(&self) -> Stamp {
        self.reading + self.read_at.elapsed()
    }

    /// Makes each estimate later than the last, so that the estimates can order commands. A step
    /// back of more than [`CLOCK_SLACK`] is real, and is passed on.
    pub(super) fn rising(&mut self, now: Stamp) -> Stamp {
        let is_jitter = now <= self.last_returned && self.last_returned < now + CLOCK_SLACK;
        self.last_returned = if is_jitter {
            self.last_returned + Stamp::TICK
        } else {
            now
        };
        self.last_returned
    }
}
