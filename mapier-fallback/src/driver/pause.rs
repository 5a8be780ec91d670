//! The wait for readers whose queues are full, and the clock that it may stop.

use std::task::{Context, Poll};
use std::time::Duration;

use crate::machine::{Moment, SubscriptionId, earliest};
use crate::runtime::Clock;

pub(super) struct Pause {
    limit: Option<Duration>,
    /// The readers that the stream is left unread for, each until when.
    awaited: Vec<(SubscriptionId, Option<Moment>)>,
    clock: Clock,
    /// The machine's time, which is the clock's but for `stood_still`.
    now: Moment,
    stood_still: Duration,
}

impl Pause {
    pub(super) fn new(limit: Option<Duration>) -> Self {
        Self {
            limit,
            awaited: Vec::new(),
            clock: Clock::new(),
            now: Moment::ZERO,
            stood_still: Duration::ZERO,
        }
    }

    pub(super) fn now(&mut self) -> Moment {
        if self.stops_time() {
            self.stood_still = self.clock.now() - self.now;
        } else {
            self.now = self.clock.now() - self.stood_still;
        }
        self.now
    }

    pub(super) fn is_on(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// In a pause without a limit, an unread stream would pass for a silent one: the deadman's
    /// snapshot would skip the events that wait, or the connection would be closed on them.
    pub(super) fn stops_time(&self) -> bool {
        self.is_on() && self.limit.is_none()
    }

    pub(super) fn begin(&mut self, id: SubscriptionId, now: Moment) {
        self.awaited.push((id, self.limit.map(|limit| now + limit)));
    }

    /// Takes out the readers that have made room, have gone or have had their time.
    pub(super) fn end(
        &mut self,
        now: Moment,
        is_awaited: impl Fn(SubscriptionId) -> bool,
    ) -> Vec<SubscriptionId> {
        let ended = self.awaited.extract_if(.., |(id, until)| {
            until.is_some_and(|until| until <= now) || !is_awaited(*id)
        });
        ended.map(|(id, _)| id).collect()
    }

    /// Is ready at the machine's `deadline`, or once a reader has had its time.
    pub(super) fn poll_until(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Moment>,
    ) -> Poll<()> {
        let pause_ends = self.awaited.first().and_then(|(_, until)| *until);
        let due = earliest([deadline, pause_ends]).map(|due| due + self.stood_still);
        self.clock.poll_until(cx, due)
    }
}
