//! Pauses the stream for readers whose queues are full, and keeps the machine's time.

use std::task::{Context, Poll};
use std::time::Duration;

use crate::machine::{Moment, SubscriptionId, earliest};
use crate::runtime::Clock;

pub(super) struct Pause {
    limit: Option<Duration>,
    /// The readers that the stream is paused for, each with the time at which its pause ends.
    awaited: Vec<(SubscriptionId, Option<Moment>)>,
    clock: Clock,
    /// The machine's time: the clock's time, less `paused_time`.
    now: Moment,
    paused_time: Duration,
}

impl Pause {
    pub(super) fn new(limit: Option<Duration>) -> Self {
        Self {
            limit,
            awaited: Vec::new(),
            clock: Clock::new(),
            now: Moment::ZERO,
            paused_time: Duration::ZERO,
        }
    }

    pub(super) fn now(&mut self) -> Moment {
        if self.stops_time() {
            self.paused_time = self.clock.now() - self.now;
        } else {
            self.now = self.clock.now() - self.paused_time;
        }
        self.now
    }

    pub(super) fn is_active(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Whether the machine's time stands still, as it does in a pause without a limit. Otherwise
    /// the unread stream would look silent, and a poll would skip the waiting events or a timeout
    /// would close the connection.
    pub(super) fn stops_time(&self) -> bool {
        self.is_active() && self.limit.is_none()
    }

    pub(super) fn begin(&mut self, id: SubscriptionId, now: Moment) {
        self.awaited.push((id, self.limit.map(|limit| now + limit)));
    }

    /// Removes and returns the readers that have made room, were dropped, or whose pause has run
    /// out.
    pub(super) fn end(
        &mut self,
        now: Moment,
        blocks_stream: impl Fn(SubscriptionId) -> bool,
    ) -> Vec<SubscriptionId> {
        let ended = self.awaited.extract_if(.., |(id, until)| {
            until.is_some_and(|until| until <= now) || !blocks_stream(*id)
        });
        ended.map(|(id, _)| id).collect()
    }

    /// Is ready at the machine's `deadline`, or when a reader's pause runs out.
    pub(super) fn poll_until(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Moment>,
    ) -> Poll<()> {
        let pause_ends = self.awaited.first().and_then(|(_, until)| *until);
        let due = earliest([deadline, pause_ends]).map(|due| due + self.paused_time);
        self.clock.poll_until(cx, due)
    }
}
