//! What the machine does with a status that is not retried.

use super::auth::{Auth, Requester, Ruling, Ticket};
use super::link::Link;
use super::{Action, Machine, Moment};
use crate::{Channel, Decode, Diagnostic, StopReason, StreamRefusal};

/// Refusals.
impl<S: Decode, E: Decode + Clone, T> Machine<S, E, T> {
    /// Answers [`Action::Refresh`]. With new credentials the refused requests are repeated at once;
    /// without, their refusals stand.
    pub fn handle_refresh(&mut self, now: Moment, renewed: bool) {
        for (requester, status) in self.auth.finish(renewed) {
            if renewed {
                self.repeat(now, requester);
            } else {
                self.let_stand(now, requester, status);
            }
        }
        self.settle(now);
    }

    pub(super) fn rule_on_refusal(&mut self, now: Moment, requester: Requester, status: u16) {
        let is_challenge = self.policy().auth_challenge_statuses.contains(&status);
        let deadline = now + self.policy().auth_timeout;
        let challenge = |auth: &mut Auth, ticket: &mut Ticket| {
            auth.challenge(requester, ticket, status, deadline)
        };
        let (ruling, channel) = match requester {
            _ if !is_challenge => return self.let_stand(now, requester, status),
            Requester::Stream => {
                let link = self.link.as_mut();
                let ruling = link.map(|link| challenge(&mut self.auth, &mut link.ticket));
                (ruling, Channel::Stream)
            }
            Requester::Poll(id) => {
                let ruling = self.roster.tell(now, id, |follower, _| {
                    challenge(&mut self.auth, &mut follower.ticket)
                });
                (ruling, Channel::Poll)
            }
        };
        match ruling {
            Some(Ruling::Repeat) => self.repeat(now, requester),
            Some(Ruling::Refresh) => self.roster.agenda.push(Action::Refresh { status, channel }),
            Some(Ruling::Stands) => self.let_stand(now, requester, status),
            Some(Ruling::Wait) | None => {}
        }
    }

    fn repeat(&mut self, now: Moment, requester: Requester) {
        match (requester, &mut self.link) {
            (Requester::Stream, Some(link)) => link.repeat_attempt(now),
            (Requester::Stream, None) => {}
            (Requester::Poll(id), _) => {
                self.roster.tell(now, id, |f, _| f.repeat_poll());
            }
        }
    }

    fn let_stand(&mut self, now: Moment, requester: Requester, status: u16) {
        self.auth.refund(requester);
        let was_live = self.link.as_ref().is_some_and(Link::was_live);
        let refused = |channel| StopReason::Refused {
            status,
            channel,
            was_live,
        };
        if let Requester::Poll(id) = requester {
            self.roster
                .tell(now, id, |f, cx| f.stop(refused(Channel::Poll), cx));
            return;
        }
        let keeps_polling =
            self.roster.binding.can_poll() && self.policy().stream_refusal != StreamRefusal::Stop;
        let agenda = &mut self.roster.agenda;
        agenda.report(None, Diagnostic::StreamRefused { status, was_live });
        if let Some(link) = self.link.as_mut().filter(|_| keeps_polling) {
            let news = link.give_up(now, status, agenda);
            self.spread(now, news);
        } else {
            self.roster
                .tell_all(now, |f, cx| f.stop(refused(Channel::Stream), cx));
            self.close();
        }
    }
}
