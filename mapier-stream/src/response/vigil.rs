//! The pump's sense of time, which notices when the pump itself was away.

use std::task::{Context, Poll};
use std::time::Duration;

use jiff::Timestamp;

use crate::lanes::IN_FLIGHT;
use crate::{Clock, Moment};

/// The pump runs at least this often, so a longer absence means a stopped process or a blocked runtime.
const TICK: Duration = Duration::from_secs(1);
/// A wall clock that leaps this far ahead of the monotonic one means that the machine has slept.
const LEAST_SLEEP: Duration = Duration::from_secs(10);

pub(super) struct Vigil {
    clock: Clock,
    /// The time that the monotonic clock has skipped. Moments include it.
    slept: Duration,
    now: Moment,
    wall: Timestamp,
    is_held_up: bool,
}

impl Vigil {
    pub(super) fn new() -> Self {
        Self {
            clock: Clock::new(),
            slept: Duration::ZERO,
            now: Moment::ZERO,
            wall: Timestamp::now(),
            is_held_up: false,
        }
    }

    /// Notes that the pump must wait for the caller, however briefly.
    pub(super) fn hold_up(&mut self) {
        self.is_held_up = true;
    }

    /// Reads the clocks. Returns for how long the lanes have gone unread, if that matters.
    pub(super) fn look(&mut self) -> Option<Duration> {
        self.advance(self.clock.now(), Timestamp::now())
    }

    fn advance(&mut self, monotonic: Moment, wall: Timestamp) -> Option<Duration> {
        let by_the_wall = Duration::try_from(wall.duration_since(self.wall)).unwrap_or_default();
        let skipped = by_the_wall.saturating_sub(monotonic + self.slept - self.now);
        if skipped >= LEAST_SLEEP {
            self.slept += skipped;
        }
        let away = monotonic + self.slept - self.now;
        (self.now, self.wall) = (monotonic + self.slept, wall);
        (std::mem::take(&mut self.is_held_up) || away > IN_FLIGHT).then_some(away)
    }

    /// The moment of the last look.
    pub(super) fn now(&self) -> Moment {
        self.now
    }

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
