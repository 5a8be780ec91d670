//! When one subscription polls.

use std::time::Duration;

use mapier_stream::{Backoff, Exponential, Moment};

use crate::Policy;

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) stage: Stage,
    wish: Option<Wish>,
    deadman: Option<Moment>,
    /// The deadman's length, as far as idle polls have grown it.
    interval: Duration,
    ceiling: Option<Moment>,
    /// No paced wish is granted before this.
    not_before: Moment,
    idle_polls: u32,
    /// Polls in a row that were answered, but not with what was needed.
    setbacks: u32,
    /// Polls in a row that failed.
    pub(super) failures: u32,
    pub(super) sent: u32,
}

/// Where the subscription's one poll is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Idle,
    Queued,
    Out {
        since: Moment,
    },
    /// It was refused, and credentials are being renewed.
    Challenged,
}

/// A reason to poll that no event puts off. Several merge into one poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wish {
    /// It keeps to the backoff and the spacing, because the server can cause it again and again.
    Paced,
    Urgent,
}

/// What an answered poll achieved.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outcome {
    pub(super) delivered: bool,
    pub(super) setback: bool,
}

impl Schedule {
    pub(super) fn new(now: Moment, policy: &Policy) -> Self {
        Self {
            stage: Stage::Idle,
            wish: None,
            deadman: None,
            interval: policy.deadman_delay,
            ceiling: policy.poll_ceiling.map(|ceiling| now + ceiling),
            not_before: now,
            idle_polls: 0,
            setbacks: 0,
            failures: 0,
            sent: 0,
        }
    }

    pub(super) fn wish(&mut self, wish: Wish) {
        self.wish = self.wish.max(Some(wish));
    }

    pub(super) fn has_wish(&self) -> bool {
        self.wish.is_some()
    }

    /// Polls without a stream, if none opens in time.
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

    /// When an idle subscription should poll, or a poll that is out has taken too long.
    pub(super) fn deadline(&self, policy: &Policy) -> Option<Moment> {
        let wished = self.wish.map(|wish| match wish {
            Wish::Paced => self.not_before,
            Wish::Urgent => Moment::ZERO,
        });
        match self.stage {
            Stage::Idle if self.failures > 0 => wished,
            Stage::Idle => super::earliest([wished, self.deadman, self.ceiling]),
            Stage::Out { since } => policy.poll_timeout.map(|limit| since + limit),
            Stage::Queued | Stage::Challenged => None,
        }
    }

    pub(super) fn handle_sent(&mut self, now: Moment, policy: &Policy) {
        self.stage = Stage::Out { since: now };
        self.wish = None;
        self.not_before = now + policy.poll_spacing;
        self.sent = self.sent.saturating_add(1);
    }

    pub(super) fn handle_failed(&mut self, now: Moment, policy: &Policy, random: f64) {
        self.stage = Stage::Idle;
        self.failures = self.failures.saturating_add(1);
        self.back_off(now + policy.poll_backoff.delay(self.failures, random));
    }

    /// The caller restarts the deadman afterwards.
    pub(super) fn handle_answered(
        &mut self,
        now: Moment,
        policy: &Policy,
        outcome: Outcome,
        random: f64,
    ) {
        let streak = |count: u32, goes_on| if goes_on { count.saturating_add(1) } else { 0 };
        self.stage = Stage::Idle;
        self.failures = 0;
        self.ceiling = policy.poll_ceiling.map(|ceiling| now + ceiling);
        self.idle_polls = streak(self.idle_polls, !outcome.delivered);
        let cap = policy.deadman_cap.max(policy.deadman_delay);
        let growth = Exponential::new(policy.deadman_delay, cap).factor(policy.deadman_growth);
        self.interval = growth.jitter(0.0).delay(self.idle_polls, 0.0);
        self.setbacks = streak(self.setbacks, outcome.setback);
        if outcome.setback {
            self.back_off(now + policy.poll_backoff.delay(self.setbacks, random));
        }
    }

    fn back_off(&mut self, until: Moment) {
        self.not_before = self.not_before.max(until);
        self.wish(Wish::Paced);
    }
}
