//! The machine's side of a poll: when it goes out, and what came back.

use super::auth::Requester;
use super::follower::Follower;
use super::{Head, Machine, Moment, SubscriptionId};
use crate::{BoxError, Decode, Diagnostic, Failure};

/// Polls. An answer for a subscription that has no poll out is ignored.
impl<S: Decode, E: Decode + Clone, T> Machine<S, E, T> {
    /// How many polls are due and may be sent.
    pub fn polls_ready(&self) -> usize {
        self.roster.agenda.polls.ready()
    }

    /// Takes the poll that has waited longest, which the driver must send now.
    ///
    /// Its timeout and its count towards `max_polls` begin here, so waiting costs it nothing.
    pub fn start_poll(&mut self, now: Moment) -> Option<SubscriptionId> {
        loop {
            let id = self.roster.agenda.polls.next()?;
            let started = self.roster.tell(now, id, |follower, cx| {
                self.auth.stamp(&mut follower.ticket);
                follower.handle_poll_sent(cx);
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
        if !self.has_poll_out(id) {
            return;
        }
        if (200..300).contains(&head.status) {
            self.roster.tell(now, id, |follower, cx| {
                self.auth.handle_success(&mut follower.ticket);
                match decode(body) {
                    Ok(snapshot) => follower.handle_snapshot(snapshot, body.len(), cx),
                    Err(error) => follower.handle_poll_failure(Failure::BadSnapshot(error), cx),
                }
            });
            self.reconnect_if_behind(now);
        } else if self.policy().is_refusal(head.status) {
            self.roster.tell(now, id, |f, _| f.handle_poll_refusal());
            self.rule_on_refusal(now, Requester::Poll(id), head.status);
        } else {
            self.fail_poll(now, id, Failure::Status(head.status));
            self.hold_polls(now, head);
        }
        self.settle(now);
    }

    /// A poll got no answer.
    pub fn handle_poll_error(&mut self, now: Moment, id: SubscriptionId, error: BoxError) {
        if self.has_poll_out(id) {
            self.fail_poll(now, id, Failure::Transport(error));
            self.settle(now);
        }
    }

    fn has_poll_out(&self, id: SubscriptionId) -> bool {
        self.roster.get(id).is_some_and(Follower::has_poll_out)
    }

    fn fail_poll(&mut self, now: Moment, id: SubscriptionId, failure: Failure) {
        self.roster
            .tell(now, id, |f, cx| f.handle_poll_failure(failure, cx));
    }

    /// A `Retry-After` speaks for the server, so it holds back the polls of every subscription.
    fn hold_polls(&mut self, now: Moment, head: &Head) {
        let asked = head.retry_after.unwrap_or_default();
        let wait = self.policy().bound_retry_after(asked);
        let agenda = &mut self.roster.agenda;
        if !wait.is_zero() && agenda.polls.held_until < Some(now + wait) {
            agenda.polls.held_until = Some(now + wait);
            agenda.report(None, Diagnostic::PollsHeld(wait));
            self.roster.tell_all(now, Follower::settle);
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
