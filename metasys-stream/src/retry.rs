//! Which failed requests are repeated, and when.

use std::time::Duration;

use mapier_stream::{Backoff, Exponential, Failures, Moment, Retry, RetryRules};

use crate::Failure;

const BACKOFF: Exponential =
    Exponential::new(Duration::from_secs(1), Duration::from_secs(60)).jitter(0.25);

/// Metasys answers 403 both to too many requests and to a lack of permission. The waits between
/// eight tries outlast its throttling window of one minute, so a refusal after that is final.
const FORBIDDEN: (&[u16], Retry) = (&[401, 403, 429], Retry::tries(8));

/// The rules for subscriptions, deletions, lists and refreshes. A 501 is a device that lacks the
/// feature.
pub(crate) const CALL_RULES: RetryRules = RetryRules {
    exceptions: &[FORBIDDEN, (&[501], Retry::Never)],
    longest_retry_after: Duration::from_secs(300),
    ..RetryRules::DEFAULT
};

/// A URL that has worked answers 404 or 501 only while the server restarts.
pub(crate) const LOGIN_RULES: RetryRules = RetryRules {
    exceptions: &[FORBIDDEN, (&[404, 501], Retry::IfSucceededBefore)],
    ..CALL_RULES
};

/// Attempts to open the stream follow each other quickly, so only time can outlast throttling.
const STREAM_THROTTLED: Retry = Retry::Limited {
    tries: 5,
    time: Duration::from_secs(70),
};

pub(crate) const STREAM_RULES: RetryRules = RetryRules {
    exceptions: &[
        // Each 401 leads to a new login, so five in a row show that no token will do.
        (&[401], Retry::tries(5)),
        (&[403], STREAM_THROTTLED),
        (&[429], STREAM_THROTTLED),
        // The web server answers so while the application behind it restarts.
        (&[404], Retry::IfSucceededBefore),
    ],
    ..RetryRules::DEFAULT
};

/// Adds a failure to `failures`, and says whether to try again.
pub(crate) fn should_retry(
    rules: &RetryRules<'_>,
    failures: &mut Failures,
    now: Moment,
    failure: &Failure,
) -> bool {
    if let Some(status) = failure.status() {
        return failures.handle_refusal(rules, now, status);
    }
    failures.handle_no_reply();
    matches!(failure, Failure::Network(_) | Failure::NoToken)
}

/// Draws the waits between tries.
#[derive(Debug)]
pub(crate) struct RetryDelays(fastrand::Rng);

impl RetryDelays {
    pub(crate) fn new(jitter_seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(jitter_seed))
    }

    /// Adds a failed call to `failures`. Returns the wait before the next try, or `None` to give up.
    pub(crate) fn handle_failure(
        &mut self,
        failures: &mut Failures,
        now: Moment,
        failure: &Failure,
    ) -> Option<Duration> {
        should_retry(&CALL_RULES, failures, now, failure)
            .then(|| self.delay(failures.count(), failure))
    }

    /// The wait after `count` failures in a row, or longer if the latest has a `Retry-After`.
    pub(crate) fn delay(&mut self, count: u32, latest: &Failure) -> Duration {
        let asked = match latest {
            Failure::Status { retry_after, .. } => retry_after.unwrap_or_default(),
            _ => Duration::ZERO,
        };
        self.backoff(count).max(CALL_RULES.bound_retry_after(asked))
    }

    pub(crate) fn backoff(&mut self, count: u32) -> Duration {
        BACKOFF.delay(count.saturating_sub(1), self.0.f64())
    }
}
