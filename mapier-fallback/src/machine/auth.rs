//! Decides when a refusal such as a 401 refreshes the credentials, for the stream and all polls.

use mapier_stream::{Moment, Renewal, RenewalStep};

use super::SubscriptionId;

/// How often one request is repeated with new credentials. Without a limit, a request that is
/// always refused would refresh them after each success of another request.
const MAX_REPEATS: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Auth {
    renewal: Renewal,
    /// The latest refresh, until any request succeeds. No other refresh starts while this is set.
    last_refresh: Option<LastRefresh>,
    /// When the running refresh times out.
    deadline: Option<Moment>,
    waiting: Vec<(Requester, u16)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct LastRefresh {
    by: Requester,
    renewed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Requester {
    Stream,
    Poll(SubscriptionId),
}

/// The generation of credentials that a request was last sent with, and its repeats.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct AuthAttempts {
    generation: u64,
    /// How often in a row it was refused and then repeated.
    repeats: u8,
}

/// What to do with a refused request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AuthDecision {
    /// Send it again, because the credentials were renewed after it was sent.
    Repeat,
    /// Start a refresh, and wait for it.
    Refresh,
    /// Wait for the refresh that is running.
    Wait,
    /// The refusal is final.
    Reject,
}

impl Auth {
    pub(super) fn handle_sent(&self, auth_attempts: &mut AuthAttempts) {
        auth_attempts.generation = self.renewal.generation();
    }

    pub(super) fn handle_success(&mut self, auth_attempts: &mut AuthAttempts) {
        self.last_refresh = None;
        auth_attempts.repeats = 0;
    }

    pub(super) fn challenge(
        &mut self,
        requester: Requester,
        auth_attempts: &mut AuthAttempts,
        status: u16,
        deadline: Moment,
    ) -> AuthDecision {
        let decision = match self.renewal.after_rejection(auth_attempts.generation) {
            _ if auth_attempts.repeats == MAX_REPEATS => AuthDecision::Reject,
            RenewalStep::Repeat => AuthDecision::Repeat,
            RenewalStep::Wait => AuthDecision::Wait,
            RenewalStep::Start if self.last_refresh.is_some() => AuthDecision::Reject,
            RenewalStep::Start => {
                self.renewal.start();
                self.deadline = Some(deadline);
                self.last_refresh = Some(LastRefresh {
                    by: requester,
                    renewed: false,
                });
                AuthDecision::Refresh
            }
        };
        match decision {
            AuthDecision::Reject => auth_attempts.repeats = 0,
            AuthDecision::Repeat => auth_attempts.repeats += 1,
            AuthDecision::Refresh | AuthDecision::Wait => {
                auth_attempts.repeats += 1;
                self.waiting.push((requester, status));
            }
        }
        decision
    }

    /// If `by` got new credentials and was refused anyway, the fault is its own, so other requests
    /// may start another refresh.
    pub(super) fn handle_final_refusal(&mut self, by: Requester) {
        self.last_refresh
            .take_if(|last_refresh| *last_refresh == LastRefresh { by, renewed: true });
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.deadline
    }

    /// Ends the refresh, and returns the requests that waited for it, each with its status.
    pub(super) fn finish(&mut self, renewed: bool) -> Vec<(Requester, u16)> {
        self.deadline = None;
        if self.renewal.finish(renewed)
            && let Some(last_refresh) = &mut self.last_refresh
        {
            last_refresh.renewed = true;
        }
        std::mem::take(&mut self.waiting)
    }
}
