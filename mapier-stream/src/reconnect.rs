//! The state machine that decides when to connect and when to give a connection up.

use std::time::Duration;

use crate::{Moment, Policy};

/// The least wait after a 429, so that a missing or zero `Retry-After` causes no tight loop.
const LEAST_THROTTLE: Duration = Duration::from_secs(1);

/// Decides when one connection is made, given up and made again. It does no I/O and reads no clock.
///
/// After each `handle_*`, the driver drains [`poll_action`](Self::poll_action), and calls
/// [`handle_timeout`](Self::handle_timeout) once [`poll_timeout`](Self::poll_timeout) has come.
/// An early call does no harm. The machine never gives up: to stop, the driver drops it.
///
/// ```
/// # use {mapier_stream::*, std::time::Duration};
/// let mut now = Moment::ZERO;
/// let mut machine = Reconnector::new(Policy::default(), now, 7);
/// for _ in 0..3 {
///     now = machine.poll_timeout().expect("a waiting machine has a deadline");
///     machine.handle_timeout(now);
///     assert_eq!(machine.poll_action(), Some(Action::Connect));
///     machine.handle_closed(now, Ending::Dropped);
/// }
/// assert_eq!(machine.failures(), 3);
/// assert!(machine.retry_in(now) >= Duration::from_secs(2));
/// ```
#[derive(Clone, Debug)]
pub struct Reconnector {
    policy: Policy,
    phase: Phase,
    action: Option<Action>,
    /// When the request of the attempt under way left.
    sent: Option<Moment>,
    failures: u32,
    retry_hint: Option<Duration>,
    /// No attempt starts before this, whatever the backoff or a nudge says.
    held_until: Moment,
    jitter: fastrand::Rng,
}

/// What the driver must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start an attempt, then call `handle_opened` or `handle_closed`.
    Connect,
    /// Drop the attempt or the connection. The next attempt is already planned.
    Close(Timeout),
}

/// Which limit a connection ran into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    /// The server was not reached within this time.
    Connect(Duration),
    /// The request left, but the response's head, or the first byte of its body, took longer than this.
    FirstByte(Duration),
    /// The stream fell silent for this long.
    Idle(Duration),
}

/// How an attempt or a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The attempt failed, or the stream ended.
    Dropped,
    /// The server refused, perhaps with a `Retry-After`. The backoff grows.
    Refused(Option<Duration>),
    /// The server said 429, perhaps with a `Retry-After`. The backoff stays as it is.
    Throttled(Option<Duration>),
}

/// Where the connection stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// There is no connection.
    Waiting {
        /// When the next attempt starts.
        until: Moment,
    },
    /// An attempt is under way.
    Connecting {
        /// When it started.
        since: Moment,
    },
    /// The stream is open.
    Open {
        /// When it was accepted.
        since: Moment,
        /// When it last carried a byte.
        heard: Option<Moment>,
    },
}

impl Reconnector {
    /// A machine whose first attempt is due at `now`.
    pub fn new(policy: Policy, now: Moment, jitter_seed: u64) -> Self {
        Self {
            policy,
            phase: Phase::Waiting { until: now },
            action: None,
            sent: None,
            failures: 0,
            retry_hint: None,
            held_until: now,
            jitter: fastrand::Rng::with_seed(jitter_seed),
        }
    }

    /// The attempt's request has left. The idle timeout replaces the connect timeout, because some
    /// servers hold back the response's head until they have an event.
    pub fn handle_sent(&mut self, now: Moment) {
        if let Phase::Connecting { .. } = self.phase {
            self.sent.get_or_insert(now);
        }
    }

    /// The server accepted the attempt.
    pub fn handle_opened(&mut self, now: Moment) {
        if let Phase::Connecting { .. } = self.phase {
            self.phase = Phase::Open {
                since: now,
                heard: None,
            };
        }
    }

    /// The open stream carried bytes.
    #[inline]
    pub fn handle_bytes(&mut self, now: Moment) {
        if let Phase::Open { heard, .. } = &mut self.phase {
            *heard = Some(now);
        }
    }

    /// The attempt or the connection ended. Plans the next attempt.
    pub fn handle_closed(&mut self, now: Moment, ending: Ending) {
        if let Phase::Waiting { .. } = self.phase {
            return;
        }
        self.action = None;
        let (wait, retry_after) = match ending {
            Ending::Dropped => (self.next_delay(now), None),
            Ending::Refused(retry_after) => (self.next_delay(now), retry_after),
            Ending::Throttled(retry_after) => {
                (Duration::ZERO, retry_after.max(Some(LEAST_THROTTLE)))
            }
        };
        self.phase = Phase::Waiting { until: now + wait };
        self.hold_until(now + retry_after.unwrap_or_default());
    }

    /// In place of [`handle_closed`](Self::handle_closed): the server delivered events and ended the
    /// stream in good order, as in long polling. That is no failure, however short the connection's
    /// life, so the next attempt follows after the server's `retry`.
    pub fn handle_completed(&mut self, now: Moment) {
        // Without a hint this leaves the backoff's first step, so that a server that always sends
        // one event and closes causes no tight loop.
        self.reset_backoff();
        self.handle_closed(now, Ending::Dropped);
        if let (Some(hint), Phase::Waiting { until }) = (self.retry_hint, &mut self.phase) {
            *until = self.held_until.max(now + hint);
        }
        self.reset_backoff();
    }

    /// Time has passed.
    pub fn handle_timeout(&mut self, now: Moment) {
        let Some((due, action)) = self.next_action() else {
            return;
        };
        if now < due {
            return;
        }
        match action {
            Action::Connect => (self.phase, self.sent) = (Phase::Connecting { since: now }, None),
            Action::Close(_) => self.handle_closed(now, Ending::Dropped),
        }
        self.action = Some(action);
    }

    /// Takes what the driver must do now.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.action.take()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). `None` only where a timeout is off.
    pub fn poll_timeout(&self) -> Option<Moment> {
        self.next_action().map(|(due, _)| due)
    }

    /// Sets or forgets the server's `retry` hint, which is the least wait after any ending but a 429.
    pub fn set_retry_hint(&mut self, hint: Option<Duration>) {
        let bounds = &self.policy.retry_hint_bounds;
        self.retry_hint = hint.map(|hint| hint.min(*bounds.end()).max(*bounds.start()));
    }

    /// The server's last `retry` hint, within the policy's bounds.
    pub fn retry_hint(&self) -> Option<Duration> {
        self.retry_hint
    }

    /// Starts no attempt before `moment`.
    pub fn hold_until(&mut self, moment: Moment) {
        self.held_until = self.held_until.max(moment);
        if let Phase::Waiting { until } = &mut self.phase {
            *until = self.held_until.max(*until);
        }
    }

    /// The moment before which no attempt starts, because of a `Retry-After` or a hold.
    pub fn held_until(&self) -> Moment {
        self.held_until
    }

    /// Cuts a backoff short. It leaves alone a `Retry-After`, an attempt and an open stream.
    pub fn nudge(&mut self, now: Moment) {
        if let Phase::Waiting { until } = &mut self.phase {
            *until = self.held_until.max(now.min(*until));
        }
    }

    /// Forgets the attempt under way and plans another at once, counting no failure.
    ///
    /// This is for a refusal whose cause is gone, such as a token that was renewed.
    pub fn repeat_attempt(&mut self, now: Moment) {
        if let Phase::Connecting { .. } = self.phase {
            self.phase = Phase::Waiting {
                until: self.held_until.max(now),
            };
        }
    }

    /// Forgets the failures so far, so that the next wait is at most the backoff's first step.
    pub fn reset_backoff(&mut self) {
        self.failures = 0;
    }

    /// Where the connection stands.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The time left until the next attempt: zero unless the machine is waiting.
    pub fn retry_in(&self, now: Moment) -> Duration {
        match self.phase {
            Phase::Waiting { until } => until - now,
            _ => Duration::ZERO,
        }
    }

    /// How many attempts in a row have ended without a healthy connection.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Whether the stream is open, and has lasted long enough to reset the backoff when it ends.
    pub fn is_healthy(&self, now: Moment) -> bool {
        matches!(self.phase, Phase::Open { since, heard }
            if now - since >= self.policy.healthy_after
                && (heard.is_some() || !self.policy.healthy_needs_bytes))
    }

    /// The policy. A new timeout applies at once, a new backoff from the next ending on.
    pub fn policy_mut(&mut self) -> &mut Policy {
        &mut self.policy
    }

    fn next_action(&self) -> Option<(Moment, Action)> {
        let close = |from: Moment, limit: Option<Duration>, kind: fn(Duration) -> Timeout| {
            limit.map(|limit| (from + limit, Action::Close(kind(limit))))
        };
        let Policy {
            connect_timeout,
            idle_timeout,
            ..
        } = self.policy;
        match self.phase {
            Phase::Waiting { until } => Some((until, Action::Connect)),
            Phase::Connecting { since } => match self.sent {
                None => close(since, connect_timeout, Timeout::Connect),
                Some(sent) => close(sent, idle_timeout, Timeout::FirstByte),
            },
            Phase::Open { since, heard: None } => close(since, idle_timeout, Timeout::FirstByte),
            Phase::Open {
                heard: Some(heard), ..
            } => close(heard, idle_timeout, Timeout::Idle),
        }
    }

    fn next_delay(&mut self, now: Moment) -> Duration {
        self.failures = if self.is_healthy(now) {
            0
        } else {
            self.failures.saturating_add(1)
        };
        let step = match (self.failures, self.retry_hint) {
            (0, Some(hint)) => return hint,
            (failures, _) if self.policy.pause_after_healthy => failures,
            (0, None) => return Duration::ZERO,
            (failures, _) => failures - 1,
        };
        let backoff = self.policy.backoff.delay(step, self.jitter.f64());
        backoff.max(self.retry_hint.unwrap_or_default())
    }
}
