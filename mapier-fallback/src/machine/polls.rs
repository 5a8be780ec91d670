//! The machine's methods for sending polls and handling their responses.

use super::auth::Requester;
use super::subscription::SubscriptionMachine;
use super::{Head, Machine, Moment, SubscriptionId};
use crate::{BoxError, Decode, Diagnostic, Failure};

/// Polls. A response for a subscription that has no poll in flight is ignored.
impl<S: Decode, E: Decode + Clone, T> Machine<S, E, T> {
    /// How many polls are due and may be sent.
    pub fn polls_ready(&self) -> usize {
        self.subscriptions.outputs.polls.ready()
    }

    /// Takes the poll that has waited longest, which the driver must send now.
    ///
    /// Its timeout and its count towards `max_polls` begin here, so waiting costs it nothing.
    pub fn start_poll(&mut self, now: Moment) -> Option<SubscriptionId> {
        loop {
            let id = self.subscriptions.outputs.polls.next()?;
            let started = self.subscriptions.update(now, id, |subscription, cx| {
                self.auth.handle_sent(&mut subscription.auth_attempts);
                subscription.handle_poll_sent(cx);
            });
            if started.is_some() {
                return Some(id);
            }
        }
    }

    /// A poll was answered, with any status.
    pub fn handle_poll_response(
        &mut self,
        now: Moment,
        id: SubscriptionId,
        head: &Head,
        body: &[u8],
    ) {
        if !self.has_poll_in_flight(id) {
            return;
        }
        if (200..300).contains(&head.status) {
            self.subscriptions.update(now, id, |subscription, cx| {
                self.auth.handle_success(&mut subscription.auth_attempts);
                match decode(body) {
                    Ok(snapshot) => subscription.handle_snapshot(snapshot, body.len(), cx),
                    Err(error) => subscription.handle_poll_failure(Failure::BadSnapshot(error), cx),
                }
            });
            self.reconnect_if_behind(now);
        } else if self.policy().is_refusal(head.status) {
            self.subscriptions
                .update(now, id, |it, _| it.handle_poll_refusal());
            self.handle_refusal(now, Requester::Poll(id), head.status);
        } else {
            self.fail_poll(now, id, Failure::Status(head.status));
            self.hold_polls(now, head);
        }
        self.finish_input(now);
    }

    /// A poll got no answer.
    pub fn handle_poll_error(&mut self, now: Moment, id: SubscriptionId, error: BoxError) {
        if self.has_poll_in_flight(id) {
            self.fail_poll(now, id, Failure::Transport(error));
            self.finish_input(now);
        }
    }

    fn has_poll_in_flight(&self, id: SubscriptionId) -> bool {
        self.subscriptions
            .get(id)
            .is_some_and(SubscriptionMachine::has_poll_in_flight)
    }

    fn fail_poll(&mut self, now: Moment, id: SubscriptionId, failure: Failure) {
        self.subscriptions
            .update(now, id, |it, cx| it.handle_poll_failure(failure, cx));
    }

    /// A `Retry-After` applies to the whole server, so it delays the polls of every subscription.
    fn hold_polls(&mut self, now: Moment, head: &Head) {
        let asked = head.retry_after.unwrap_or_default();
        let wait = self.policy().bound_retry_after(asked);
        let outputs = &mut self.subscriptions.outputs;
        if !wait.is_zero() && outputs.polls.held_until < Some(now + wait) {
            outputs.polls.held_until = Some(now + wait);
            outputs.report(None, Diagnostic::PollsHeld(wait));
            self.subscriptions
                .update_all(now, SubscriptionMachine::finish_input);
        }
    }
}

fn decode<S: Decode>(body: &[u8]) -> Result<Option<S>, BoxError> {
    let text = str::from_utf8(body)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    match S::decode("", text) {
        Err(_) if text.is_empty() => Ok(None),
        decoded => decoded.map(Some),
    }
}
