//! Which HTTP statuses are worth another try, and how far a `Retry-After` is obeyed.

use std::time::Duration;

use crate::Moment;

/// How one service's refusals are retried. [`Failures`] applies the rules to a series of tries.
///
/// ```
/// # use {mapier_stream::{Failures, Moment, Retry, RetryRules}, std::time::Duration};
/// const RULES: RetryRules = RetryRules {
///     exceptions: &[(&[404], Retry::IfSucceededBefore)],
///     longest_retry_after: Duration::from_secs(60),
///     ..RetryRules::DEFAULT
/// };
/// let mut failures = Failures::default();
/// assert!(failures.handle_refusal(&RULES, Moment::ZERO, 503));
/// assert!(!failures.handle_refusal(&RULES, Moment::ZERO, 404));
/// failures.handle_success();
/// assert!(failures.handle_refusal(&RULES, Moment::ZERO, 404));
/// assert_eq!(RULES.bound_retry_after(Duration::MAX), Duration::from_secs(60));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryRules<'a> {
    /// Groups of statuses that have a rule of their own. The first group that has the status counts.
    pub exceptions: &'a [(&'a [u16], Retry)],
    /// The rule for the other [transient](Self::is_transient) statuses.
    pub transient: Retry,
    /// The rule for all remaining statuses.
    pub other: Retry,
    /// A `Retry-After` that asks for more is obeyed only for this long.
    pub longest_retry_after: Duration,
}

/// Whether a refused request is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retry {
    /// It is not.
    Never,
    /// It is, however often it has failed.
    Always,
    /// Only if it has succeeded before. Otherwise a wrong setting is the likely cause.
    IfSucceededBefore,
    /// Until the refusals in a row that fall under this rule have reached both limits.
    Limited {
        /// Their number, so 2 allows one retry.
        tries: u32,
        /// The time since the first of them.
        time: Duration,
    },
}

impl Retry {
    /// Gives up at this many refusals in a row, however quickly they come.
    pub const fn tries(tries: u32) -> Self {
        let time = Duration::ZERO;
        Self::Limited { tries, time }
    }
}

impl RetryRules<'_> {
    /// Retries the transient statuses for ever and no others, and obeys any `Retry-After`.
    pub const DEFAULT: Self = Self {
        exceptions: &[],
        transient: Retry::Always,
        other: Retry::Never,
        longest_retry_after: Duration::MAX,
    };

    /// Whether waiting may help, as HTTP defines the status: 408, 429 or 5xx.
    ///
    /// A status above 599 is invalid, and counts as a 5xx (RFC 9110, section 15).
    pub const fn is_transient(status: u16) -> bool {
        matches!(status, 408 | 429 | 500..)
    }

    /// The rule for a status.
    pub fn rule(&self, status: u16) -> Retry {
        self.find(status).1
    }

    /// How long to wait when a `Retry-After` asks for `asked`.
    pub fn bound_retry_after(&self, asked: Duration) -> Duration {
        asked.min(self.longest_retry_after)
    }

    /// The rule for a status, with a number that tells it from the other rules.
    fn find(&self, status: u16) -> (usize, Retry) {
        let mut exceptions = self.exceptions.iter();
        match exceptions.position(|(statuses, _)| statuses.contains(&status)) {
            Some(index) => (index + 2, self.exceptions[index].1),
            None if Self::is_transient(status) => (1, self.transient),
            None => (0, self.other),
        }
    }
}

/// The failures of one request since it last succeeded. See [`RetryRules`] for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Failures {
    has_succeeded: bool,
    count: u32,
    run: Option<Run>,
}

/// The latest refusals in a row that fall under one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    rule: usize,
    since: Moment,
    length: u32,
}

impl Failures {
    /// The request succeeded, or is otherwise known to be right.
    #[inline]
    pub fn handle_success(&mut self) {
        (self.has_succeeded, self.count, self.run) = (true, 0, None);
    }

    /// The request failed without a status, as on a network error. That ends a run of refusals.
    pub fn handle_no_reply(&mut self) {
        self.count = self.count.saturating_add(1);
        self.run = None;
    }

    /// The server refused the request. Returns whether to try again.
    #[must_use]
    pub fn handle_refusal(&mut self, rules: &RetryRules<'_>, now: Moment, status: u16) -> bool {
        self.count = self.count.saturating_add(1);
        let (rule, retry) = rules.find(status);
        self.run.take_if(|run| run.rule != rule);
        let run = self.run.get_or_insert(Run {
            rule,
            since: now,
            length: 0,
        });
        run.length = run.length.saturating_add(1);
        match retry {
            Retry::Never => false,
            Retry::Always => true,
            Retry::IfSucceededBefore => self.has_succeeded,
            Retry::Limited { tries, time } => run.length < tries || now - run.since < time,
        }
    }

    /// How many tries in a row have failed, for whatever reason.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Whether the request has ever succeeded.
    pub fn has_succeeded(&self) -> bool {
        self.has_succeeded
    }
}

#[cfg(test)]
mod tests;
