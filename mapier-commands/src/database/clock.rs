use jiff::Timestamp;
use tokio::time::Instant;

use crate::stamp::{CLOCK_SLACK, Stamp};

/// The database's clock, which all workers share, carried forward on this machine's monotonic one.
///
/// It runs behind by the time that the last answer took to arrive, and never ahead.
pub(super) struct LedgerClock {
    reading: Stamp,
    read_at: Instant,
    last_told: Stamp,
}

impl LedgerClock {
    pub(super) fn new() -> Self {
        Self {
            reading: Timestamp::now().into(),
            read_at: Instant::now(),
            last_told: Stamp::default(),
        }
    }

    pub(super) fn set(&mut self, reading: Stamp) {
        (self.reading, self.read_at) = (reading, Instant::now());
    }

    pub(super) fn estimate(&self) -> Stamp {
        self.reading + self.read_at.elapsed()
    }

    /// Makes each estimate later than the last, so that they can order commands, unless the clock was
    /// really set back.
    pub(super) fn rising(&mut self, now: Stamp) -> Stamp {
        let is_jitter = now <= self.last_told && self.last_told < now + CLOCK_SLACK;
        self.last_told = if is_jitter {
            self.last_told + Stamp::TICK
        } else {
            now
        };
        self.last_told
    }
}
