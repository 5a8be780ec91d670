//! An estimate of the database's time between two round trips.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::stamp::{CLOCK_SLACK, Stamp};

/// The database's clock, which all workers share, carried forward on this machine's monotonic one.
///
/// It runs behind by about the time that the quickest recent answer took to arrive.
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

    /// Takes a time that the database read at some point during the last `round_trip`.
    ///
    /// An answer that was slow to arrive does not set the estimate back: this worker's next command
    /// would then be ordered before one that another worker has already recorded.
    pub(super) fn set(&mut self, reading: Stamp, round_trip: Duration) {
        // Carried forward a little slowly, so that a fast local clock cannot take it ahead.
        let carried = self.reading + self.read_at.elapsed().mul_f64(0.999);
        self.reading = carried.clamp(reading, reading + round_trip);
        self.read_at = Instant::now();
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

#[cfg(test)]
mod tests;
