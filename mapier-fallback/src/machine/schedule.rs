//! Decides when one subscription polls.

use std::time::Duration;

use mapier_stream::{Backoff, Exponential, Moment};

use crate::Policy;

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) stage: PollStage,
    requested: Option<Urgency>,
    deadman: Option<Moment>,
    /// The deadman's present delay, which grows with each poll that delivers nothing.
    interval: Duration,
    ceiling: Option<Moment>,
    /// No throttled poll is sent before this.
    not_before: Moment,
    idle_polls: u32,
    /// Polls in a row whose snapshot did not repair a known loss, or was in another epoch than the
    /// stream.
    insufficient_polls: u32,
    /// Polls in a row that failed.
    pub(super) failures: u32,
    pub(super) sent: u32,
}

/// The stage of the subscription's poll. It has at most one at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PollStage {
    Idle,
    Queued,
    InFlight {
        since: Moment,
    },
    /// It was refused, and credentials are being renewed.
    AwaitingAuth,
}

/// How soon a requested poll is sent. Unlike the deadman, no event postpones it. Several requests
/// merge into one poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// After the backoff and `poll_spacing`, because the server can trigger it repeatedly.
    Throttled,
    Immediate,
}

/// What an answered poll achieved.
#[derive(Debug, Clone, Copy)]
pub(super) struct PollOutcome {
    pub(super) delivered: bool,
    pub(super) was_insufficient: bool,
}

impl Schedule {
    pub(super) fn new(now: Moment, policy: &Policy) -> Self {
        Self {
            stage: PollStage::Idle,
            requested: None,
            deadman: None,
            interval: policy.deadman_delay,
            ceiling: policy.poll_ceiling.map(|ceiling| now + ceiling),
            not_before: now,
            idle_polls: 0,
            insufficient_polls: 0,
            failures: 0,
            sent: 0,
        }
    }

    pub(super) fn request_poll(&mut self, urgency: Urgency) {
        self.requested = self.requested.max(Some(urgency));
    }

    pub(super) fn is_poll_requested(&self) -> bool {
        self.requested.is_some()
    }

    /// Schedules a first poll in case the stream is slow to open.
    pub(super) fn await_stream(&mut self, now: Moment, policy: &Policy) {
        let wait = policy.first_poll_wait;
        self.deadman = wait.map(|wait| now + wait.min(policy.deadman_delay));
    }

    /// Returns whether that brought the deadman forward.
    #[inline]
    pub(super) fn restart_deadman(&mut self, now: Moment, policy: &Policy, degraded: bool) -> bool {
        let length = if degraded {
            policy.degraded_poll_interval
        } else {
            self.interval
        };
        let due = now + length;
        self.deadman.replace(due).is_none_or(|before| due < before)
    }

    pub(super) fn advance_deadman(&mut self, due: Moment) {
        self.deadman = super::earliest([self.deadman, Some(due)]);
    }

    pub(super) fn postpone_deadman(&mut self, due: Moment) {
        self.deadman = self.deadman.max(Some(due));
    }

    /// When the next poll is due, or when the one in flight times out.
    pub(super) fn deadline(&self, policy: &Policy) -> Option<Moment> {
        let requested_at = self.requested.map(|urgency| match urgency {
            Urgency::Throttled => self.not_before,
            Urgency::Immediate => Moment::ZERO,
        });
        match self.stage {
            PollStage::Idle if self.failures > 0 => requested_at,
            PollStage::Idle => super::earliest([requested_at, self.deadman, self.ceiling]),
            PollStage::InFlight { since } => policy.poll_timeout.map(|limit| since + limit),
            PollStage::Queued | PollStage::AwaitingAuth => None,
        }
    }

    pub(super) fn handle_sent(&mut self, now: Moment, policy: &Policy) {
        self.stage = PollStage::InFlight { since: now };
        self.requested = None;
        self.not_before = now + policy.poll_spacing;
        self.sent = self.sent.saturating_add(1);
    }

    pub(super) fn handle_failed(&mut self, now: Moment, policy: &Policy, random: f64) {
        self.stage = PollStage::Idle;
        self.failures = self.failures.saturating_add(1);
        self.back_off(now + policy.poll_backoff.delay(self.failures, random));
    }

    /// The caller restarts the deadman afterwards.
    pub(super) fn handle_answered(
        &mut self,
        now: Moment,
        policy: &Policy,
        outcome: PollOutcome,
        random: f64,
    ) {
        let streak = |count: u32, goes_on| if goes_on { count.saturating_add(1) } else { 0 };
        self.stage = PollStage::Idle;
        self.failures = 0;
        self.ceiling = policy.poll_ceiling.map(|ceiling| now + ceiling);
        self.idle_polls = streak(self.idle_polls, !outcome.delivered);
        let cap = policy.deadman_cap.max(policy.deadman_delay);
        let growth = Exponential::new(policy.deadman_delay, cap).factor(policy.deadman_growth);
        self.interval = growth.jitter(0.0).delay(self.idle_polls, 0.0);
        self.insufficient_polls = streak(self.insufficient_polls, outcome.was_insufficient);
        if outcome.was_insufficient {
            self.back_off(now + policy.poll_backoff.delay(self.insufficient_polls, random));
        }
    }

    fn back_off(&mut self, until: Moment) {
        self.not_before = self.not_before.max(until);
        self.request_poll(Urgency::Throttled);
    }
}
