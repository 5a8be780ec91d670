//! Which failed calls are repeated, and when.

use std::time::Duration;

use mapier_stream::{Backoff, Exponential};

use crate::Failure;

const BACKOFF: Exponential =
    Exponential::new(Duration::from_secs(1), Duration::from_secs(60)).jitter(0.25);
/// A 403 means throttling or a lack of permission. The waits between this many tries outlast the
/// server's window of one minute, so one that is left is the second.
const MAX_FORBIDDEN_TRIES: u32 = 8;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

/// How often something has failed in a row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tries {
    pub(crate) all: u32,
    /// Counted apart, so that one 403 after a long outage is not taken for the last.
    forbidden: u32,
}

impl Tries {
    /// Counts a try that failed with this status, or with none.
    pub(crate) fn count(&mut self, status: Option<u16>) -> Self {
        self.all = self.all.saturating_add(1);
        self.forbidden = match status {
            Some(401 | 403 | 429) => self.forbidden.saturating_add(1),
            _ => 0,
        };
        *self
    }
}

#[derive(Debug)]
pub(crate) struct Retries(fastrand::Rng);

impl Retries {
    pub(crate) fn new(jitter_seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(jitter_seed))
    }

    /// The wait after a failure, which `tries` includes, or `None` to give up.
    pub(crate) fn after(&mut self, failure: &Failure, tries: Tries) -> Option<Duration> {
        let asked = match failure {
            Failure::Status {
                status,
                retry_after,
                ..
            } => {
                // 501 is a device that lacks the feature.
                let may_pass = matches!(status, 408 | 500 | 502..)
                    || (1..MAX_FORBIDDEN_TRIES).contains(&tries.forbidden);
                may_pass.then(|| retry_after.unwrap_or_default())?
            }
            Failure::Network(_) | Failure::NoToken => Duration::ZERO,
            Failure::Config(_) | Failure::Malformed(_) | Failure::TooMany => return None,
        };
        Some(self.wait(tries).max(asked.min(MAX_RETRY_AFTER)))
    }

    pub(crate) fn wait(&mut self, tries: Tries) -> Duration {
        BACKOFF.delay(tries.all.saturating_sub(1), self.0.f64())
    }
}
