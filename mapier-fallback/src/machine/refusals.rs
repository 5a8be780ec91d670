//! Handles a status that is not retried: refreshes credentials, falls back to polling, or stops.

use super::auth::{Auth, AuthAttempts, AuthDecision, Requester};
use super::connection::Connection;
use super::{Action, Machine, Moment};
use crate::{Channel, Decode, Diagnostic, StopReason, StreamRefusal};

/// Refusals.
impl<S: Decode, E: Decode + Clone, T> Machine<S, E, T> {
    /// Answers [`Action::Refresh`]. With new credentials the refused requests are repeated at once;
    /// without them, the refusals are final.
    pub fn handle_refresh(&mut self, now: Moment, renewed: bool) {
        for (requester, status) in self.auth.finish(renewed) {
            if renewed {
                self.repeat(now, requester);
            } else {
                self.handle_final_refusal(now, requester, status);
            }
        }
        self.finish_input(now);
    }

    pub(super) fn handle_refusal(&mut self, now: Moment, requester: Requester, status: u16) {
        let is_challenge = self.policy().auth_challenge_statuses.contains(&status);
        let deadline = now + self.policy().auth_timeout;
        let challenge = |auth: &mut Auth, auth_attempts: &mut AuthAttempts| {
            auth.challenge(requester, auth_attempts, status, deadline)
        };
        let (decision, channel) = match requester {
            _ if !is_challenge => return self.handle_final_refusal(now, requester, status),
            Requester::Stream => {
                let connection = self.connection.as_mut();
                let decision = connection
                    .map(|connection| challenge(&mut self.auth, &mut connection.auth_attempts));
                (decision, Channel::Stream)
            }
            Requester::Poll(id) => {
                let decision = self.subscriptions.update(now, id, |subscription, _| {
                    challenge(&mut self.auth, &mut subscription.auth_attempts)
                });
                (decision, Channel::Poll)
            }
        };
        match decision {
            Some(AuthDecision::Repeat) => self.repeat(now, requester),
            Some(AuthDecision::Refresh) => self
                .subscriptions
                .outputs
                .push(Action::Refresh { status, channel }),
            Some(AuthDecision::Reject) => self.handle_final_refusal(now, requester, status),
            Some(AuthDecision::Wait) | None => {}
        }
    }

    fn repeat(&mut self, now: Moment, requester: Requester) {
        match (requester, &mut self.connection) {
            (Requester::Stream, Some(connection)) => connection.repeat_attempt(now),
            (Requester::Stream, None) => {}
            (Requester::Poll(id), _) => {
                self.subscriptions.update(now, id, |it, _| it.repeat_poll());
            }
        }
    }

    fn handle_final_refusal(&mut self, now: Moment, requester: Requester, status: u16) {
        self.auth.handle_final_refusal(requester);
        let was_live = self.connection.as_ref().is_some_and(Connection::was_live);
        let refused = |channel| StopReason::Refused {
            status,
            channel,
            was_live,
        };
        if let Requester::Poll(id) = requester {
            self.subscriptions
                .update(now, id, |it, cx| it.stop(refused(Channel::Poll), cx));
            return;
        }
        let keeps_polling = self.subscriptions.binding.can_poll()
            && self.policy().stream_refusal != StreamRefusal::Stop;
        let outputs = &mut self.subscriptions.outputs;
        outputs.report(None, Diagnostic::StreamRefused { status, was_live });
        if let Some(connection) = self.connection.as_mut().filter(|_| keeps_polling) {
            let change = connection.give_up(now, status, outputs);
            self.broadcast(now, change);
        } else {
            self.subscriptions
                .update_all(now, |it, cx| it.stop(refused(Channel::Stream), cx));
            self.close();
        }
    }
}
