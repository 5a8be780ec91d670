//! The driver's clock. It detects times in which the lanes went unread: a stopped process, a
//! blocked runtime, a machine that slept, or a full queue.

use std::task::{Context, Poll};
use std::time::Duration;

use jiff::Timestamp;

use crate::lanes::IN_FLIGHT;
use crate::{Clock, Moment};

/// The driver wakes at least this often, so a longer pause means that it could not run.
const TICK: Duration = Duration::from_secs(1);
/// If the wall clock advances this much more than the monotonic one, the machine has slept.
const MIN_SLEEP: Duration = Duration::from_secs(10);

pub(super) struct SuspendDetector {
    clock: Clock,
    /// How long the machine has slept in all. It is added to every `Moment`.
    slept: Duration,
    now: Moment,
    wall: Timestamp,
    queue_was_full: bool,
}

impl SuspendDetector {
    pub(super) fn new() -> Self {
        Self {
            clock: Clock::new(),
            slept: Duration::ZERO,
            now: Moment::ZERO,
            wall: Timestamp::now(),
            queue_was_full: false,
        }
    }

    /// The queue is full, so the driver stops reading. The next update reports that, however brief.
    pub(super) fn handle_queue_full(&mut self) {
        self.queue_was_full = true;
    }

    /// Reads the clocks. Returns the time since the last update, if the lanes went unread in it.
    pub(super) fn update(&mut self) -> Option<Duration> {
        self.advance(self.clock.now(), Timestamp::now())
    }

    fn advance(&mut self, monotonic: Moment, wall: Timestamp) -> Option<Duration> {
        let wall_elapsed = Duration::try_from(wall.duration_since(self.wall)).unwrap_or_default();
        let skipped = wall_elapsed.saturating_sub(monotonic + self.slept - self.now);
        if skipped >= MIN_SLEEP {
            self.slept += skipped;
        }
        let pause = monotonic + self.slept - self.now;
        (self.now, self.wall) = (monotonic + self.slept, wall);
        (std::mem::take(&mut self.queue_was_full) || pause > IN_FLIGHT).then_some(pause)
    }

    /// The time of the last update.
    pub(super) fn now(&self) -> Moment {
        self.now
    }

    /// Converts a past moment to wall-clock time.
    pub(super) fn timestamp(&self, past: Moment) -> Timestamp {
        self.wall
            .checked_sub(self.now - past)
            .unwrap_or(Timestamp::MIN)
    }

    /// Is ready at `deadline`, or at the next tick if that comes first.
    pub(super) fn poll_until(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Moment>,
    ) -> Poll<()> {
        let tick = self.now + TICK;
        self.clock.poll_until(
            cx,
            Some(deadline.map_or(tick, |at| at.min(tick)) - self.slept),
        )
    }
}

#[cfg(test)]
mod tests;
