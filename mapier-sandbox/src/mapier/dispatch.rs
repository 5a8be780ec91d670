//! The queue in front of the line: when each command is dispatched, expires and settles.
//!
//! Times count from the account's start. Each is worked out from the one before it, not read from
//! a timer, so a late wake-up does not slow the line.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::plan::Timing;
use super::{Line, Plan, Settings};

#[derive(Debug, Default)]
pub(super) struct Dispatcher {
    waiting: VecDeque<Waiting>,
    /// The commands that have left the queue, by the time of their settlement and their index.
    settling: BTreeMap<(Duration, usize), Plan>,
    /// When the settings last changed. The current settings do not apply to any time before this.
    configured_at: Duration,
    first_queued_at: Option<Duration>,
    /// When the line finishes the last command that it was given.
    free_at: Duration,
    busy: Duration,
}

#[derive(Debug)]
struct Waiting {
    index: usize,
    queued_at: Duration,
    plan: Plan,
}

/// How a command leaves the queue.
#[derive(Clone, Copy)]
enum Dequeue {
    /// It occupies the line for this long.
    Dispatched(Duration),
    Paused,
    Expired,
}

impl Dispatcher {
    pub(super) fn push(&mut self, now: Duration, index: usize, plan: Plan) {
        self.first_queued_at.get_or_insert(now);
        self.waiting.push_back(Waiting {
            index,
            queued_at: now,
            plan,
        });
    }

    /// Takes a command out of the queue, if it still waits there.
    pub(super) fn withdraw(&mut self, index: usize) {
        self.waiting.retain(|waiting| waiting.index != index);
    }

    pub(super) fn handle_configured(&mut self, now: Duration) {
        self.configured_at = now;
    }

    /// Runs the line up to `now`, and takes the next settlement that is due.
    pub(super) fn take_due(&mut self, now: Duration, settings: &Settings) -> Option<(usize, Plan)> {
        while let Some((at, dequeue)) = self.next_dequeue(settings).filter(|(at, _)| *at <= now) {
            let Waiting { index, plan, .. } = self.waiting.pop_front()?;
            let (settles_at, plan) = self.plan_settlement(at, dequeue, plan, settings);
            self.settling.insert((settles_at, index), plan);
        }
        let first = self.settling.first_entry();
        let ((_, index), plan) = first.filter(|first| first.key().0 <= now)?.remove_entry();
        Some((index, plan))
    }

    /// When to call [`take_due`](Self::take_due) again.
    pub(super) fn next_due(&self, settings: &Settings) -> Option<Duration> {
        let dequeue = self.next_dequeue(settings).map(|(at, _)| at);
        let settlement = self.settling.keys().next().map(|(at, _)| *at);
        dequeue.into_iter().chain(settlement).min()
    }

    pub(super) fn usage(&self) -> f64 {
        match self.first_queued_at {
            Some(start) if !self.busy.is_zero() => self
                .busy
                .div_duration_f64(self.free_at.saturating_sub(start)),
            _ => 0.0,
        }
    }

    /// When and how the first waiting command leaves the queue.
    fn next_dequeue(&self, settings: &Settings) -> Option<(Duration, Dequeue)> {
        let queued_at = self.waiting.front()?.queued_at;
        let ready_at = queued_at.max(self.configured_at);
        let expires_at = queued_at.saturating_add(settings.expire_after);
        let dequeue = match settings.line {
            Line::Online => time_on_line(settings.line_rate)
                .map(|length| (ready_at.max(self.free_at), Dequeue::Dispatched(length))),
            Line::Paused => Some((ready_at, Dequeue::Paused)),
            Line::Offline | Line::Away => None,
        };
        let in_time = dequeue.filter(|(at, _)| *at <= expires_at);
        in_time.or(Some((expires_at, Dequeue::Expired)))
    }

    /// Returns when the command settles, and how.
    fn plan_settlement(
        &mut self,
        at: Duration,
        dequeue: Dequeue,
        plan: Plan,
        settings: &Settings,
    ) -> (Duration, Plan) {
        let delay = match plan.timing {
            Timing::Usual => settings.settle_delay,
            Timing::After(delay) => delay,
            Timing::BeforeReply | Timing::Held => Duration::ZERO,
        };
        let unsent = |status| Plan {
            lose_frame: plan.lose_frame,
            ..Plan::settle(status)
        };
        match dequeue {
            Dequeue::Dispatched(length) => {
                self.free_at = at.saturating_add(length);
                self.busy = self.busy.saturating_add(length);
                (self.free_at.saturating_add(delay), plan)
            }
            Dequeue::Paused => (
                at.saturating_add(delay),
                unsent("failed").error_code("outbound_paused"),
            ),
            Dequeue::Expired => (at, unsent("expired")),
        }
    }
}

/// How long one command occupies the line. `None` for a rate at which nothing is sent.
fn time_on_line(rate: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(rate.map_or(0.0, f64::recip)).ok()
}
