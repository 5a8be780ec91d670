//! Which failed attempts are followed by another.

use std::sync::Arc;

use http::StatusCode;

use crate::{Cause, Failures, Moment, Refusal, Retry, RetryRules, Timeout};

/// How many attempts a one-shot source makes before it gives up.
const ONE_SHOT_ATTEMPTS: u32 = 4;

pub(super) type RefusalPolicy = Arc<dyn Fn(&Refusal) -> bool + Send + Sync>;

/// Decides whether an attempt that did not open the stream is followed by another.
#[derive(Clone, Default)]
pub(super) struct Retries {
    pub(super) one_shot: bool,
    pub(super) renews_credentials: bool,
    pub(super) refusal_policy: Option<RefusalPolicy>,
    failures: Failures,
    last_refusal: Option<StatusCode>,
}

/// What the hook for fresh headers knows of the attempt that it serves.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Attempt {
    /// The status with which the attempt before this one was refused. After a 401, renew the token.
    pub last_refusal: Option<StatusCode>,
}

impl Retries {
    pub(super) fn next_attempt(&self) -> Attempt {
        Attempt {
            last_refusal: self.last_refusal,
        }
    }

    pub(super) fn handle_opened(&mut self) {
        self.failures.handle_success();
        self.last_refusal = None;
    }

    /// Notes the failure, and says whether to try again.
    pub(super) fn handle_failure(&mut self, now: Moment, cause: &Cause) -> bool {
        self.last_refusal = cause.status();
        let may_help = if let Some(refusal) = cause.refusal() {
            let status = refusal.status().as_u16();
            let by_rules = self.failures.handle_refusal(&self.rules(), now, status);
            (self.refusal_policy.as_ref()).map_or(by_rules, |policy| policy(refusal))
        } else {
            self.failures.handle_no_reply();
            cause.is_transient(self.failures.has_succeeded())
        };
        let is_safe = || self.failures.count() < ONE_SHOT_ATTEMPTS && had_no_effect(cause);
        may_help && (!self.one_shot || is_safe())
    }

    fn rules(&self) -> RetryRules<'static> {
        const THROTTLED: (&[u16], Retry) = (&[429], Retry::Always);
        const EXPIRED: (&[u16], Retry) = (&[401], Retry::tries(2));
        let mut rules = RetryRules::DEFAULT;
        rules.exceptions = if self.renews_credentials {
            &[THROTTLED, EXPIRED]
        } else {
            &[THROTTLED]
        };
        if self.one_shot {
            rules.transient = Retry::Never;
        }
        rules
    }
}

fn had_no_effect(cause: &Cause) -> bool {
    match cause {
        Cause::Transport(error) => error.is_unsent(),
        Cause::Refused(refusal) => !refusal.came_after_effect(),
        // The connect timeout applies only until the request leaves.
        Cause::Headers(_) | Cause::TimedOut(Timeout::Connect(_)) => true,
        _ => false,
    }
}
