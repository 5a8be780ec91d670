//! Times on the ledger's clock, and a stopwatch on this machine's.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How far two readings of one moment may differ.
pub(crate) const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// A time on the ledger's clock, in Unix microseconds. That clock can step, either way.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct Stamp(pub(crate) i64);

impl Stamp {
    /// The smallest step between two stamps.
    pub(crate) const TICK: Duration = Duration::from_micros(1);

    /// The distance between this time and `now`. A time in the future means that the clock was set
    /// back. It counts as old too, so that setting the clock back does not reopen a window that has
    /// closed.
    pub(crate) fn age(self, now: Self) -> Duration {
        Duration::from_micros(now.0.abs_diff(self.0))
    }

    /// How much is left of a `limit` that began at this stamp.
    pub(crate) fn left_of(self, limit: Duration, now: Self) -> Duration {
        limit.saturating_sub(self.age(now))
    }

    /// The time from `now` to this stamp; zero if it has passed.
    pub(crate) fn ahead_of(self, now: Self) -> Duration {
        self.max(now).age(now)
    }

    /// Whether this time was taken after `other`. A time in the future was taken before the clock
    /// was set back, and so is the older.
    pub(crate) fn supersedes(self, other: Self, now: Self) -> bool {
        let is_past = |stamp: Self| stamp <= now + CLOCK_SLACK;
        is_past(self) && (self > other || !is_past(other))
    }
}

pub(crate) fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Stamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Stamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl From<Timestamp> for Stamp {
    fn from(time: Timestamp) -> Self {
        Self(time.as_microsecond())
    }
}

impl From<Stamp> for Timestamp {
    fn from(stamp: Stamp) -> Self {
        Self::from_microsecond(stamp.0).unwrap_or_default()
    }
}

/// Measures time on both the monotonic clock and the wall clock.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(Instant, SystemTime);

impl Stopwatch {
    pub(crate) fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    /// The longer of the two: the monotonic clock stands still while the machine sleeps, and the
    /// wall clock can be set back.
    pub(crate) fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}
