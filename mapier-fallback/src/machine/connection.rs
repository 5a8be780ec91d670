//! The stream's connection across reconnects: its timeouts, its failures and its refusals.

mod degradation;

use std::sync::Arc;
use std::time::Duration;

use mapier_stream::{self as reconnect, Ending, Moment, Phase, Reconnector, Timeout, media_type};

use self::degradation::Degraded;
use super::auth::AuthAttempts;
use super::outputs::Outputs;
use super::{Action, Head};
use crate::{Diagnostic, Failure, Outage, Policy};

#[derive(Debug)]
pub(super) struct Connection {
    reconnector: Reconnector,
    policy: Arc<Policy>,
    polls_cover: bool,
    /// While this is set, the reconnector's timers are ignored.
    pause: Option<Pause>,
    degraded: Option<Degraded>,
    /// A connection has ended, and none has been healthy since.
    in_outage: bool,
    was_live: bool,
    pub(super) auth_attempts: AuthAttempts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pause {
    AwaitingAuth { retry_after: Option<Duration> },
    GivenUp,
}

/// What a subscription needs to know about the stream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ConnectionView {
    pub(super) state: ConnectionState,
    pub(super) degraded: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ConnectionState {
    #[default]
    Untried,
    Down,
    Open,
}

/// A change in the connection, which is passed to every subscription.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectionChange {
    Opened,
    /// It carried its first byte, or has recovered.
    Working,
    Down {
        wants_poll: bool,
        degrades: bool,
    },
}

impl Connection {
    pub(super) fn new(now: Moment, policy: Arc<Policy>, polls_cover: bool, seed: u64) -> Self {
        let mut rules = reconnect::Policy::default();
        rules.connect_timeout = policy.connect_timeout;
        rules.idle_timeout = policy.stale_timeout;
        rules.healthy_after = policy.healthy_after;
        rules.healthy_needs_bytes = true;
        rules.pause_after_healthy = true;
        rules.retry_hint_bounds = policy.retry_hint_bounds.clone();
        rules.backoff = Arc::new(policy.reconnect_backoff);
        Self {
            reconnector: Reconnector::new(rules, now, seed),
            policy,
            polls_cover,
            pause: None,
            degraded: None,
            in_outage: false,
            was_live: false,
            auth_attempts: AuthAttempts::default(),
        }
    }

    pub(super) fn view(&self) -> ConnectionView {
        let state = match self.reconnector.phase() {
            Phase::Open { .. } => ConnectionState::Open,
            _ if self.in_outage => ConnectionState::Down,
            _ => ConnectionState::Untried,
        };
        let degraded = self.degraded.is_some();
        ConnectionView { state, degraded }
    }

    pub(super) fn is_connecting(&self) -> bool {
        self.pause.is_none() && matches!(self.reconnector.phase(), Phase::Connecting { .. })
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        matches!(self.reconnector.phase(), Phase::Open { .. })
    }

    /// Whether a connection is open, and has carried no byte for `duration`.
    pub(super) fn is_silent_for(&self, duration: Duration, now: Moment) -> bool {
        matches!(self.reconnector.phase(), Phase::Open { since, heard }
            if now - heard.unwrap_or(since) >= duration)
    }

    pub(super) fn is_refused(&self) -> bool {
        let degraded = self.degraded.as_ref();
        degraded.is_some_and(|degraded| degraded.outage == Outage::Refused)
    }

    pub(super) fn was_live(&self) -> bool {
        self.was_live
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Moment> {
        let reconnector = self.reconnector.poll_timeout();
        let reconnector = reconnector.filter(|_| self.pause.is_none());
        let Some(degraded) = &self.degraded else {
            return reconnector;
        };
        super::earliest([reconnector, degraded.next_report, self.recovery_due()])
    }

    /// Runs the timers that are due, except the one that `start_attempt` handles.
    pub(super) fn handle_timeout<E>(
        &mut self,
        now: Moment,
        outputs: &mut Outputs<E>,
    ) -> Option<ConnectionChange> {
        let recovered = self
            .recover_if_due(now, outputs)
            .then_some(ConnectionChange::Working);
        let reminder = self.degraded.as_ref().and_then(|d| d.next_report);
        if reminder.is_some_and(|due| due <= now) {
            self.report_degradation(now, outputs);
        }
        if !self.is_connecting() && !self.is_open() {
            return recovered;
        }
        let (phase, was_healthy) = (self.reconnector.phase(), self.reconnector.is_healthy(now));
        self.reconnector.handle_timeout(now);
        let Some(reconnect::Action::Close(timeout)) = self.reconnector.poll_action() else {
            return recovered;
        };
        let failure = match timeout {
            Timeout::Connect(limit) => Failure::TimedOut(limit),
            Timeout::FirstByte(limit) if matches!(phase, Phase::Connecting { .. }) => {
                Failure::TimedOut(limit)
            }
            Timeout::FirstByte(limit) => Failure::NoFirstByte(limit),
            Timeout::Idle(limit) => Failure::Stale(limit),
        };
        outputs.push(Action::Disconnect);
        Some(self.record_failure(now, phase, was_healthy, failure, outputs))
    }

    /// Starts an attempt if one is due, and returns whether it did.
    #[inline]
    pub(super) fn start_attempt(&mut self, now: Moment) -> bool {
        if self.pause.is_some() || !matches!(self.reconnector.phase(), Phase::Waiting { .. }) {
            return false;
        }
        self.reconnector.handle_timeout(now);
        self.reconnector.poll_action().is_some()
    }

    pub(super) fn handle_sent(&mut self, now: Moment) {
        self.reconnector.handle_sent(now);
    }

    /// Handles a response whose status is not a refusal.
    pub(super) fn handle_head<E>(
        &mut self,
        now: Moment,
        head: Head,
        outputs: &mut Outputs<E>,
    ) -> ConnectionChange {
        let is_event_stream =
            |found: &str| media_type(found).as_deref() == Some("text/event-stream");
        let failure = match head.content_type {
            _ if head.status != 200 => Failure::Status(head.status),
            Some(found) if !is_event_stream(&found) => Failure::NotAnEventStream(found),
            _ => {
                self.reconnector.handle_opened(now);
                self.reconnector.set_retry_hint(None);
                return ConnectionChange::Opened;
            }
        };
        outputs.push(Action::Disconnect);
        self.handle_failure(now, failure, head.retry_after, outputs)
    }

    /// Returns whether these are the connection's first bytes.
    #[inline]
    pub(super) fn handle_bytes<E>(&mut self, now: Moment, outputs: &mut Outputs<E>) -> bool {
        let first = matches!(self.reconnector.phase(), Phase::Open { heard: None, .. });
        self.reconnector.handle_bytes(now);
        if first {
            self.was_live = true;
            outputs.report(None, Diagnostic::StreamEstablished);
            self.recover_if_due(now, outputs);
        }
        first
    }

    pub(super) fn handle_retry_hint(&mut self, hint: Duration) {
        self.reconnector.set_retry_hint(Some(hint));
    }

    /// The server sent new events and ended the stream in good order. In long polling that happens
    /// at once, and is no failure.
    pub(super) fn handle_completed<E>(
        &mut self,
        now: Moment,
        outputs: &mut Outputs<E>,
    ) -> ConnectionChange {
        self.reconnector.handle_completed(now);
        self.recover(now, outputs);
        self.in_outage = true;
        ConnectionChange::Down {
            wants_poll: true,
            degrades: false,
        }
    }

    pub(super) fn handle_failure<E>(
        &mut self,
        now: Moment,
        failure: Failure,
        retry_after: Option<Duration>,
        outputs: &mut Outputs<E>,
    ) -> ConnectionChange {
        let (phase, was_healthy) = (self.reconnector.phase(), self.reconnector.is_healthy(now));
        self.close(now, retry_after);
        self.record_failure(now, phase, was_healthy, failure, outputs)
    }

    /// The attempt was refused. No other starts until `repeat_attempt` or `give_up` is called.
    pub(super) fn handle_refusal(&mut self, retry_after: Option<Duration>) {
        self.pause = Some(Pause::AwaitingAuth { retry_after });
    }

    pub(super) fn repeat_attempt(&mut self, now: Moment) {
        self.pause = None;
        self.reconnector.repeat_attempt(now);
    }

    /// The refusal is final, so the stream becomes degraded and polls take over.
    pub(super) fn give_up<E>(
        &mut self,
        now: Moment,
        status: u16,
        outputs: &mut Outputs<E>,
    ) -> ConnectionChange {
        let retry_after = match self.pause.take() {
            Some(Pause::AwaitingAuth { retry_after }) => retry_after,
            _ => None,
        };
        self.close(now, retry_after);
        match self.policy.refusal_probe_interval {
            // The SSE standard defines 204 as a request not to reconnect.
            Some(interval) if status != 204 => self.reconnector.hold_until(now + interval),
            _ => self.pause = Some(Pause::GivenUp),
        }
        self.in_outage = true;
        let wants_poll = !self.is_refused();
        let degrades = self.degrade(now, Outage::Refused, Some(status));
        if wants_poll {
            self.report_degradation(now, outputs);
        }
        ConnectionChange::Down {
            wants_poll,
            degrades,
        }
    }

    pub(super) fn nudge(&mut self, now: Moment) {
        self.reconnector.nudge(now);
    }

    fn close(&mut self, now: Moment, retry_after: Option<Duration>) {
        let retry_after = retry_after.map(|wait| self.policy.bound_retry_after(wait));
        self.reconnector
            .handle_closed(now, Ending::Refused(retry_after));
    }

    fn record_failure<E>(
        &mut self,
        now: Moment,
        ended: Phase,
        was_healthy: bool,
        failure: Failure,
        outputs: &mut Outputs<E>,
    ) -> ConnectionChange {
        let (outage, status) = match (&failure, ended) {
            (Failure::Status(status), _) => (Outage::Rejected, Some(*status)),
            (Failure::NotAnEventStream(_), _) => (Outage::Rejected, Some(200)),
            (_, Phase::Open { heard: None, .. }) => (Outage::Silent, None),
            (_, Phase::Open { .. }) => (Outage::Unstable, None),
            _ => (Outage::Unreachable, None),
        };
        let retry_in = self.reconnector.retry_in(now);
        outputs.report(None, Diagnostic::StreamFailed { failure, retry_in });
        let was_in_outage = std::mem::replace(&mut self.in_outage, true);
        let failing = self.degraded.is_some()
            || self.reconnector.failures() >= self.policy.degraded_after_failures.max(1);
        let degrades = failing && self.degrade(now, outage, status);
        if degrades {
            self.report_degradation(now, outputs);
        }
        ConnectionChange::Down {
            wants_poll: was_healthy || !was_in_outage,
            degrades,
        }
    }
}
