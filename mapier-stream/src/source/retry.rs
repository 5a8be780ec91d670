use std::sync::Arc;

use http::StatusCode;

use crate::{Cause, Refusal};

/// How many attempts a one-shot source makes before it gives up.
const ONE_SHOT_ATTEMPTS: u32 = 4;

pub(super) type RefusalPolicy = Arc<dyn Fn(&Refusal) -> bool + Send + Sync>;

/// Decides whether an attempt that did not open the stream is followed by another.
#[derive(Clone, Default)]
pub(super) struct RetryRules {
    pub(super) one_shot: bool,
    pub(super) renews_credentials: bool,
    pub(super) refusal_policy: Option<RefusalPolicy>,
    has_been_open: bool,
    failed_attempts: u32,
    last_refusal: Option<StatusCode>,
}

/// What the hook for fresh headers knows of the attempt that it serves.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Attempt {
    /// The status with which the attempt before this one was refused. After a 401, renew the token.
    pub last_refusal: Option<StatusCode>,
}

impl RetryRules {
    pub(super) fn next_attempt(&self) -> Attempt {
        Attempt {
            last_refusal: self.last_refusal,
        }
    }

    pub(super) fn handle_opened(&mut self) {
        (self.has_been_open, self.failed_attempts, self.last_refusal) = (true, 0, None);
    }

    /// Notes the failure, and says whether to try again.
    pub(super) fn handle_failure(&mut self, cause: &Cause) -> bool {
        self.failed_attempts = self.failed_attempts.saturating_add(1);
        let may_help = match cause.refusal() {
            Some(refusal) => self.retries_refusal(refusal),
            None => cause.is_transient(self.has_been_open),
        };
        self.last_refusal = cause.status();
        may_help
            && (!self.one_shot
                || (self.failed_attempts < ONE_SHOT_ATTEMPTS && had_no_effect(cause)))
    }

    fn retries_refusal(&self, refusal: &Refusal) -> bool {
        match (&self.refusal_policy, refusal.status()) {
            (Some(policy), _) => policy(refusal),
            (None, status @ StatusCode::UNAUTHORIZED) => {
                self.renews_credentials && self.last_refusal != Some(status)
            }
            (None, status) if self.one_shot => status == StatusCode::TOO_MANY_REQUESTS,
            (None, _) => refusal.is_transient(),
        }
    }
}

fn had_no_effect(cause: &Cause) -> bool {
    match cause {
        Cause::Transport(error) => error.is_unsent(),
        Cause::Refused(refusal) => !refusal.came_after_effect(),
        Cause::Headers(_) => true,
        _ => false,
    }
}
