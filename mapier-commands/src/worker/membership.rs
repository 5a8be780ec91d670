//! A worker among others: it reports itself to the ledger, and acts on what it sees there.

use std::sync::Arc;

use super::Worker;
use super::presence::Presence;
use crate::ledger::job::{Answer, Job, Kind, job};
use crate::ledger::txn::Txn;
use crate::rules::capture::Topic;
use crate::rules::coverage::Span;
use crate::rules::crew::{self, Crew, Report, Up};
use crate::rules::record::Owner;
use crate::stamp::Stamp;
use crate::{Event, LedgerError, lock};

/// The crew, and when it was read.
type Sight = (Arc<Crew>, Stamp);

impl Worker {
    /// Renews the lease if that is due, and strikes off workers that are gone.
    pub(crate) fn heartbeat(self: &Arc<Self>) -> Answer<()> {
        self.report(Kind::Write, false, |_| {})
    }

    /// Changes what this worker says of its lanes. The report waits for the ledger if it must.
    pub(super) fn report_change(self: &Arc<Self>, change: impl FnOnce(&mut Presence)) {
        drop(self.report(Kind::Insist, true, change));
    }

    pub(crate) async fn subscribe(self: &Arc<Self>, topic: &Topic) -> Result<(), LedgerError> {
        self.report(Kind::Write, true, |presence| {
            presence.topics.retain(|held| held.queue != topic.queue);
            presence.topics.push(topic.clone());
        })
        .await
    }

    pub(crate) async fn unsubscribe(self: &Arc<Self>, topic: &Topic) -> Result<(), LedgerError> {
        self.report(Kind::Write, true, |presence| {
            presence.topics.retain(|held| held != topic);
        })
        .await?;
        let (account, queue) = (self.account.id.clone(), topic.queue.clone());
        self.run_and_observe(
            Kind::Write,
            job(move |txn| Ok((crew::unsubscribe(txn, &account, &queue)?, txn.now))),
        )
        .await
    }

    /// Writes out all that is waiting, and frees this worker's commands and leases for others.
    pub(super) async fn leave(self: &Arc<Self>) -> Result<(), LedgerError> {
        lock(&self.presence).has_left = true;
        let (account, id) = (self.account.id.clone(), self.id);
        self.ledger
            .unless_in_trouble(
                self.ledger
                    .run(Kind::Insist, job(move |txn| crew::leave(txn, &account, id))),
            )
            .await?
    }

    /// Queued under the lock, so that reports reach the ledger in order and none follows the leaving.
    fn report(
        self: &Arc<Self>,
        kind: Kind,
        is_news: bool,
        change: impl FnOnce(&mut Presence),
    ) -> Answer<()> {
        let mut presence = lock(&self.presence);
        change(&mut presence);
        self.apply(&mut presence);
        let (account, worker, has_left) = (self.account.id.clone(), self.id, presence.has_left);
        let (up, was_up, topics) = (
            presence.up(),
            presence.was_up.take(),
            presence.topics.clone(),
        );
        let report = job(move |txn| {
            let report = Report {
                worker,
                up: up.map(|up| Up {
                    since: txn.stamp(up.since),
                    newest: txn.stamp(up.newest),
                }),
                was_up: was_up.map(|(from, to)| Span(txn.stamp(from), txn.stamp(to))),
                is_news,
                topics: topics.clone(),
            };
            let crew = if has_left {
                crew::load(txn, &account)
            } else {
                crew::report(txn, &account, &report)
            };
            Ok((crew?, txn.now))
        });
        self.run_and_observe(kind, report)
    }

    /// Runs a job that reads the crew, and takes in what it saw, in the order of the commits.
    pub(super) fn run_and_observe(
        self: &Arc<Self>,
        kind: Kind,
        job: impl Job<Output = Sight>,
    ) -> Answer<()> {
        let worker = Arc::clone(self);
        self.ledger.run_then(kind, job, move |sight| {
            sight.map(|sight| worker.observe(sight))
        })
    }

    fn observe(&self, (crew, now): Sight) {
        let mut presence = lock(&self.presence);
        for gap in presence.handle_crew(crew, now) {
            lock(&self.audience).lanes.send(Event::Gap(gap.into()));
        }
        self.apply(&mut presence);
    }

    fn apply(&self, presence: &mut Presence) {
        let outage = presence.outage(self.id, self.now());
        self.change_conditions(|conditions| {
            (conditions.outage, conditions.workers) = (outage, presence.crew.workers());
        });
        // Live subscribers hear only this worker's lanes, so no other can stand in for them.
        let shares_lanes = presence.crew.stands_in_for_second_lane(self.id)
            && !lock(&self.audience).everything.has_subscribers();
        let lanes = if shares_lanes { 1 } else { self.lanes };
        self.lanes_wanted
            .send_if_modified(|wanted| std::mem::replace(wanted, lanes) != lanes);
    }

    pub(super) fn is_live(&self, txn: &mut Txn<'_>, owner: Owner) -> Result<bool, LedgerError> {
        match self.commands.holds(owner) {
            Some(is_held) => Ok(is_held),
            None => Ok(crew::load(txn, &self.account.id)?.has(owner.0)),
        }
    }
}
