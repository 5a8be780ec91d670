//! The auth challenge: one refresh of credentials at a time, for the stream and all polls.

use mapier_stream::{Moment, Renewal, RenewalStep};

use super::SubscriptionId;

/// Successes elsewhere keep restoring the credit, so a request that is always refused needs a
/// bound of its own.
const MAX_REPEATS: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Auth {
    renewal: Renewal,
    /// Who has spent the one credit that calling the hook takes.
    spent: Option<Spent>,
    /// The end of the hook's time, while it runs.
    deadline: Option<Moment>,
    waiting: Vec<(Requester, u16)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Spent {
    by: Requester,
    renewed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Requester {
    Stream,
    Poll(SubscriptionId),
}

/// What a requester remembers of the credentials that it last used.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Ticket {
    generation: u64,
    /// Challenges in a row.
    repeats: u8,
}

/// What becomes of a refused request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    /// Credentials were renewed after it was sent.
    Repeat,
    /// It starts a refresh, and waits for it.
    Refresh,
    /// It waits for the refresh that is running.
    Wait,
    Stands,
}

impl Auth {
    pub(super) fn stamp(&self, ticket: &mut Ticket) {
        ticket.generation = self.renewal.generation();
    }

    pub(super) fn handle_success(&mut self, ticket: &mut Ticket) {
        self.spent = None;
        ticket.repeats = 0;
    }

    pub(super) fn challenge(
        &mut self,
        requester: Requester,
        ticket: &mut Ticket,
        status: u16,
        deadline: Moment,
    ) -> Ruling {
        let ruling = match self.renewal.after_rejection(ticket.generation) {
            _ if ticket.repeats == MAX_REPEATS => Ruling::Stands,
            RenewalStep::Repeat => Ruling::Repeat,
            RenewalStep::Wait => Ruling::Wait,
            RenewalStep::Start if self.spent.is_some() => Ruling::Stands,
            RenewalStep::Start => {
                self.renewal.start();
                self.deadline = Some(deadline);
                self.spent = Some(Spent {
                    by: requester,
                    renewed: false,
                });
                Ruling::Refresh
            }
        };
        match ruling {
            Ruling::Stands => ticket.repeats = 0,
            Ruling::Repeat => ticket.repeats += 1,
            Ruling::Refresh | Ruling::Wait => {
                ticket.repeats += 1;
                self.waiting.push((requester, status));
            }
        }
        ruling
    }

    /// New credentials did not help the requester that asked for them. Others may still try.
    pub(super) fn refund(&mut self, by: Requester) {
        self.spent
            .take_if(|spent| *spent == Spent { by, renewed: true });
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.deadline
    }

    /// Ends the refresh, and returns the requests that waited for it, each with its status.
    pub(super) fn finish(&mut self, renewed: bool) -> Vec<(Requester, u16)> {
        self.deadline = None;
        if self.renewal.finish(renewed)
            && let Some(spent) = &mut self.spent
        {
            spent.renewed = true;
        }
        std::mem::take(&mut self.waiting)
    }
}
