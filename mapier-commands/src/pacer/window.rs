//! How many commands an account may have under way, learned from their settlements.
//!
//! If a command started as the n-th under way and settled after a time t, the line sends about n /
//! t a second. The window is the number that the line sends in its quickest latency plus
//! [`BACKLOG`]. An estimate depends on no earlier one, so workers share the window by keeping the
//! newest.

use std::time::Duration;

use crate::stamp::Stamp;

/// The window before anything is known: 4 s of work for the slowest line that a provider documents.
const FIRST_SIZE: usize = 4;
/// How much work should wait at Mapier: enough to keep the line busy, and far from its 30 s.
const BACKLOG: Duration = Duration::from_secs(2);
/// A settlement that lags less than this shows no queue, and so no limit yet.
const PROMPT_LAG: Duration = Duration::from_millis(500);
const MAX_GROWTH: f64 = 4.0;
/// The window grows no further than would make a command wait this long if the line were already full.
const LONGEST_WAIT: Duration = Duration::from_secs(24);
/// A quickest latency beyond this is more likely another sender's queue than the line's own.
const LONGEST_QUICKEST: Duration = Duration::from_secs(15);
/// An estimate is dropped at this age.
const MAX_ESTIMATE_AGE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Window {
    pub(crate) size: usize,
    /// The quickest settlement since `quickest_since`, which is taken to have met no queue.
    pub(crate) quickest: Option<Duration>,
    pub(crate) quickest_since: Stamp,
    /// When a command last succeeded.
    pub(crate) measured_at: Stamp,
}

/// One command that succeeded.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// How many were under way at its start, itself included.
    pub(super) position: usize,
    pub(super) latency: Duration,
    /// Whether the window had shrunk to this one command.
    pub(super) was_alone: bool,
}

impl Window {
    pub(super) fn size(&self, now: Stamp) -> usize {
        if self.size > 0 && self.measured_at.age(now) < MAX_ESTIMATE_AGE {
            self.size
        } else {
            FIRST_SIZE
        }
    }

    #[expect(
        clippy::cast_precision_loss,
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "counts of commands are small and positive"
    )]
    pub(super) fn handle_sample(&mut self, now: Stamp, sample: Sample) {
        let latency = sample.latency.max(Stamp::TICK);
        if sample.was_alone {
            // No command was ahead of it, so its latency is the line's own, and replaces the
            // quickest known.
            (self.quickest, self.quickest_since) = (None, now);
        }
        let quickest = self.quickest.unwrap_or(LONGEST_QUICKEST).min(latency);
        let aim = if latency.saturating_sub(quickest) < PROMPT_LAG {
            latency + LONGEST_WAIT
        } else {
            quickest + BACKLOG
        };
        let growth = aim.div_duration_f64(latency).min(MAX_GROWTH);
        self.size = ((sample.position as f64 * growth).round() as usize).max(1);
        (self.quickest, self.measured_at) = (Some(quickest), now);
    }

    /// Starts small again, as after a pause.
    pub(super) fn restart(&mut self) {
        self.size = self.size.min(FIRST_SIZE);
    }

    pub(super) fn merge(&mut self, now: Stamp, shared: &Self) {
        if shared.measured_at.supersedes(self.measured_at, now) {
            (self.size, self.measured_at) = (shared.size, shared.measured_at);
        }
        if shared.quickest_since == self.quickest_since {
            self.quickest = self.quickest.into_iter().chain(shared.quickest).min();
        } else if shared.quickest_since.supersedes(self.quickest_since, now) {
            (self.quickest, self.quickest_since) = (shared.quickest, shared.quickest_since);
        }
    }
}
