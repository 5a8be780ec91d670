//! Decides which webhooks to post, and when. No I/O and no clock.
//!
//! The queue keeps each conversation in order, by leasing one of its events at a time. So all the
//! events held here may be posted concurrently.
//!
//! After each `handle_*`, the driver drains [`Dispatcher::poll_action`]. It then waits for a reply,
//! for [`Dispatcher::poll_timeout`], and for more events if [`Dispatcher::wants_events`].

use std::collections::VecDeque;
use std::time::Duration;

use mapier_stream::{Backoff, Exponential, Moment, RetryRules};

/// The most POSTs at once. With a receiver that takes 100 ms, that allows 320 a second.
const MAX_WINDOW: usize = 32;
/// The POSTs at once at the start and after a pause. Each success adds one.
const FIRST_WINDOW: usize = 4;
/// No more events are taken while those held have this many bytes.
const MAX_HELD_BYTES: usize = 16 << 20;
/// An event that has waited this long is given back, so that no POST outlasts its lease of 60 s.
const MAX_HOLD: Duration = Duration::from_secs(30);
/// After this many tries, an event no longer holds up its conversation.
const STEP_ASIDE_AFTER: u32 = 10;
/// After this many failures in a row, the receiver is assumed to be down, and gets one POST at a
/// time (a probe) until it accepts one.
const PAUSE_AFTER: u32 = 5;
/// How many events a probe is chosen from.
const PROBE_CANDIDATES: usize = 128;
/// Of the probes that find the receiver busy, one in this many counts as a try of its event. So an
/// event that always causes a 502 stops blocking its conversation in the end, while a short outage
/// leaves every conversation in order.
const BUSY_PROBES_PER_TRY: u32 = 20;
const RETRY_RULES: RetryRules = RetryRules {
    longest_retry_after: Duration::from_secs(600),
    ..RetryRules::DEFAULT
};
/// The time between two probes.
const PROBE_DELAY: Exponential =
    Exponential::new(Duration::from_millis(250), Duration::from_secs(5));
/// The time between two tries of one event.
const RETRY_DELAY: Exponential =
    Exponential::new(Duration::from_secs(1), Duration::from_secs(300)).factor(1.5);

/// An event that is leased from the queue.
pub(super) trait Event {
    fn name(&self) -> &str;
    /// The memory that it takes.
    fn bytes(&self) -> usize;
    /// How often it has been tried, this time included.
    fn tries(&self) -> u32;
}

/// What became of a POST. A duration is what `Retry-After` asks for, or zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Accepted,
    /// No connection was made.
    Unreachable,
    /// 429, 502, 503 or 504.
    Busy(Duration),
    /// Any other status, or no answer. The event itself may be the cause.
    Failed(Duration),
}

#[derive(Debug, PartialEq)]
pub(super) enum Action<E> {
    Post(E),
    Acknowledge(E),
    /// Return it to the queue, with no try counted.
    GiveBack(E),
    RetryAfter(E, Duration),
    /// Retry it after the delay, and take it out of its conversation's order.
    StepAside(E, Duration),
}

pub(super) struct Dispatcher<E> {
    /// Each with the time when it was leased.
    waiting: VecDeque<(E, Moment)>,
    /// The memory of the events that wait or are being posted.
    held_bytes: usize,
    /// The number of POSTs under way.
    posting: usize,
    /// The most POSTs that may be under way now.
    window: usize,
    failures_in_a_row: u32,
    /// The name of the event that failed last. A probe prefers an event with another name.
    last_failed_name: String,
    /// Set while the receiver is being probed: how many probes have gone.
    probes: Option<u32>,
    /// Set while nothing may be posted.
    resume_at: Option<Moment>,
    is_stopping: bool,
    actions: VecDeque<Action<E>>,
    jitter: fastrand::Rng,
}

impl<E: Event> Dispatcher<E> {
    pub(super) fn new(jitter_seed: u64) -> Self {
        Self {
            waiting: VecDeque::new(),
            held_bytes: 0,
            posting: 0,
            window: FIRST_WINDOW,
            failures_in_a_row: 0,
            last_failed_name: String::new(),
            probes: None,
            resume_at: None,
            is_stopping: false,
            actions: VecDeque::new(),
            jitter: fastrand::Rng::with_seed(jitter_seed),
        }
    }

    /// How many more events it could use, if any.
    pub(super) fn wants_events(&self) -> Option<usize> {
        if self.resume_at.is_some() || self.is_stopping {
            None
        } else if self.probes.is_some() {
            (self.posting == 0).then_some(PROBE_CANDIDATES)
        } else {
            // It asks for no more than it needs, because a lease that cannot be filled reads the
            // queue's whole backlog.
            let count = self.window.saturating_sub(self.waiting.len());
            (count > 0 && self.held_bytes < MAX_HELD_BYTES).then_some(count)
        }
    }

    /// Takes events that were leased just now, oldest first.
    pub(super) fn handle_events(&mut self, now: Moment, events: impl IntoIterator<Item = E>) {
        for event in events {
            self.held_bytes += event.bytes();
            self.waiting.push_back((event, now));
        }
        self.handle_timeout(now);
    }

    /// Takes the result of an [`Action::Post`]. After a failure, returns the time until its next try.
    pub(super) fn handle_outcome(
        &mut self,
        now: Moment,
        event: E,
        outcome: Outcome,
    ) -> Option<Duration> {
        self.posting -= 1;
        self.held_bytes -= event.bytes();
        let retry_in = if outcome == Outcome::Accepted {
            (self.failures_in_a_row, self.probes) = (0, None);
            self.window = (self.window + 1).min(MAX_WINDOW);
            self.actions.push_back(Action::Acknowledge(event));
            None
        } else {
            Some(self.handle_failure(now, event, outcome))
        };
        self.handle_timeout(now);
        retry_in
    }

    /// Starts no more POSTs. Those under way still get their replies.
    pub(super) fn handle_stop(&mut self) {
        self.is_stopping = true;
        self.give_back(self.waiting.len());
    }

    pub(super) fn handle_timeout(&mut self, now: Moment) {
        self.resume_at = self.resume_at.filter(|at| *at > now);
        self.give_back(
            self.waiting
                .partition_point(|(_, since)| *since + MAX_HOLD <= now),
        );
        if self.resume_at.is_some() || self.is_stopping {
            self.give_back(self.waiting.len());
        } else if self.probes.is_some() {
            self.probe();
            // These go to the back of the queue, so each probe has other events to choose from.
            self.give_back(self.waiting.len());
        } else {
            while self.posting < self.window && !self.waiting.is_empty() {
                self.post(0);
            }
        }
    }

    pub(super) fn poll_action(&mut self) -> Option<Action<E>> {
        self.actions.pop_front()
    }

    pub(super) fn poll_timeout(&self) -> Option<Moment> {
        let oldest = self.waiting.front().map(|(_, since)| *since + MAX_HOLD);
        self.resume_at.or(oldest)
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.is_stopping && self.posting == 0
    }

    fn handle_failure(&mut self, now: Moment, event: E, outcome: Outcome) -> Duration {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        event.name().clone_into(&mut self.last_failed_name);
        let (is_try, asked) = match outcome {
            Outcome::Failed(asked) => (true, asked),
            Outcome::Busy(asked) => {
                let counts = |probes: u32| probes % BUSY_PROBES_PER_TRY == BUSY_PROBES_PER_TRY - 1;
                (self.probes.is_none_or(counts), asked)
            }
            Outcome::Unreachable | Outcome::Accepted => (false, Duration::ZERO),
        };
        let asked = RETRY_RULES.bound_retry_after(asked);
        let pause = match outcome {
            Outcome::Failed(_) if self.probes.is_none() && self.failures_in_a_row < PAUSE_AFTER => {
                Duration::ZERO
            }
            // With other statuses, `Retry-After` delays only that event.
            Outcome::Failed(_) => self.pause(now, Duration::ZERO),
            _ => self.pause(now, asked),
        };
        if !is_try {
            self.actions.push_back(Action::GiveBack(event));
            return pause;
        }
        let delay = RETRY_DELAY.delay(event.tries().saturating_sub(1), self.jitter.f64());
        let delay = delay.max(asked);
        self.actions.push_back(if event.tries() < STEP_ASIDE_AFTER {
            Action::RetryAfter(event, delay)
        } else {
            Action::StepAside(event, delay)
        });
        delay.max(pause)
    }

    /// Posts nothing until the next probe, and returns the time until then.
    fn pause(&mut self, now: Moment, at_least: Duration) -> Duration {
        let probes = *self.probes.get_or_insert(0);
        let delay = PROBE_DELAY.delay(probes, self.jitter.f64()).max(at_least);
        let resume_at = self.resume_at.unwrap_or(now).max(now + delay);
        (self.resume_at, self.window) = (Some(resume_at), FIRST_WINDOW);
        resume_at - now
    }

    /// Posts the event that is least likely to fail for a cause of its own, so that events which
    /// the receiver can never take do not keep the others waiting.
    fn probe(&mut self) {
        let best = (self.waiting.iter().enumerate())
            .min_by_key(|(_, (event, _))| (event.tries(), event.name() == self.last_failed_name));
        if let Some((index, _)) = best.filter(|_| self.posting == 0) {
            self.probes = self.probes.map(|probes| probes.saturating_add(1));
            self.post(index);
        }
    }

    fn post(&mut self, index: usize) {
        if let Some((event, _)) = self.waiting.remove(index) {
            self.posting += 1;
            self.actions.push_back(Action::Post(event));
        }
    }

    /// Gives back the `count` events that have waited longest.
    fn give_back(&mut self, count: usize) {
        for (event, _) in self.waiting.drain(..count) {
            self.held_bytes -= event.bytes();
            self.actions.push_back(Action::GiveBack(event));
        }
    }
}

#[cfg(test)]
mod tests;
