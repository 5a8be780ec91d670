//! The task of one open command: it does what its [`Tracker`] says.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use mapier_stream::Moment;
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::Worker;
use super::claims::Claim;
use super::jobs::{Update, Watched};
use super::turns::Turn;
use crate::handle::Progress;
use crate::ledger::job::{Answer, Kind, job};
use crate::ledger::txn::Txn;
use crate::rules::record::{EntryRecord, Reply};
use crate::rules::{crew, progress};
use crate::tracker::{Conditions, Situation, Step, Tracker};
use crate::{Entry, Handle, LedgerError, Outcome, Reason};

/// How long a POST under way may still take once the worker has stopped.
const POST_GRACE: Duration = Duration::from_secs(1);

struct Driver {
    worker: Arc<Worker>,
    tracker: Tracker,
    admitted: Arc<EntryRecord>,
    entry: Watched,
    conditions: watch::Receiver<Conditions>,
    turn: Option<Turn>,
    slot: Option<OwnedSemaphorePermit>,
    progress: watch::Sender<Progress>,
    claim: Claim,
}

/// Starts following an entry. Called on the ledger's thread, so that commands get in line in the
/// order in which they were recorded, and whether or not the caller still waits.
pub(super) fn start(
    worker: &Arc<Worker>,
    admitted: Arc<EntryRecord>,
    entry: Watched,
    claim: Claim,
    room: Option<OwnedSemaphorePermit>,
) -> Handle {
    let progress = watch::Sender::new(Progress::Open);
    let handle = Handle::new(
        admitted.key.clone(),
        progress.subscribe(),
        worker.ledger.clone(),
    );
    let mut turn = None;
    worker.turns.keep(&mut turn, &admitted, claim.owner());
    let mut driver = Driver {
        worker: Arc::clone(worker),
        tracker: Tracker::new(claim.owner(), &admitted, worker.limits),
        admitted,
        entry,
        conditions: worker.conditions.subscribe(),
        turn,
        slot: None,
        progress,
        claim,
    };
    worker.runtime.spawn(async move {
        let outcome = driver.run().await;
        if let Ok(outcome) = &outcome {
            tracing::debug!(key = outcome.key(), verdict = outcome.verdict().as_str(), "a command has ended");
            #[cfg(feature = "metrics")]
            metrics::counter!("mapier_commands_verdicts_total", "verdict" => outcome.verdict().as_str()).increment(1);
        }
        driver.progress.send_replace(Progress::Ended(outcome));
        drop((driver, room));
    });
    handle
}

impl Driver {
    async fn run(&mut self) -> Result<Outcome, LedgerError> {
        loop {
            let entry = Arc::clone(&self.entry.borrow_and_update());
            self.worker
                .turns
                .keep(&mut self.turn, &entry, self.claim.owner());
            let step = self.next_step(&entry);
            let slot = self.slot.take().filter(|_| step == Step::Attempt);
            match step {
                Step::Finish => return Ok(self.outcome(entry, None)),
                Step::FinishAsReplaced => return Ok(self.replaced()),
                Step::Leave(reason) => return self.leave(entry, reason).await,
                Step::GiveUp(reason) => self.give_up(entry, reason).await?,
                Step::TakeOver => self.take_over(&entry).await?,
                Step::Attempt => self.attempt(entry, slot).await?,
                Step::WaitForSlot { until } => self.wait(&entry, until, true).await?,
                Step::Wait { until } => self.wait(&entry, until, false).await?,
            }
        }
    }

    fn next_step(&mut self, entry: &EntryRecord) -> Step {
        let worker = &self.worker;
        let conditions = self.conditions.borrow_and_update();
        let is_live = |owner| {
            worker
                .commands
                .holds(owner)
                .unwrap_or_else(|| conditions.workers.contains(&owner.0))
        };
        let situation = Situation {
            now: worker.now(),
            ledger_now: worker.ledger.now(),
            conditions: &conditions,
            owner_is_live: entry.owner.is_some_and(is_live),
            has_turn: self.turn.as_ref().is_none_or(Turn::has_come),
            has_slot: self.slot.is_some(),
        };
        self.tracker.next_step(entry, &situation)
    }

    async fn wait(
        &mut self,
        entry: &Arc<EntryRecord>,
        until: Moment,
        for_slot: bool,
    ) -> Result<(), LedgerError> {
        if entry.queued.is_some() {
            self.progress.send_replace(Progress::Queued(Entry::new(
                Arc::clone(entry),
                &self.worker.account,
            )));
        }
        let moved_up = async {
            match &self.turn {
                Some(turn) => turn.moved_up().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            slot = Arc::clone(&self.worker.slots).acquire_owned(), if for_slot => self.slot = slot.ok(),
            changed = self.entry.changed() => changed.map_err(|_| LedgerError::stopped())?,
            _ = self.conditions.changed() => {}
            () = moved_up => {}
            () = tokio::time::sleep(until - self.worker.now()) => {}
        }
        Ok(())
    }

    async fn attempt(
        &mut self,
        entry: Arc<EntryRecord>,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Result<(), LedgerError> {
        let (worker, attempt) = (Arc::clone(&self.worker), self.tracker.next_attempt());
        let window = worker.limits.resend_window;
        let begin = move |txn: &mut Txn<'_>, entry: &mut EntryRecord| {
            let left = progress::begin_attempt(txn, entry, attempt, window)?;
            Ok(left.map(|left| (left, txn.asked)))
        };
        let Some((left, granted_at)) = self.update(&entry, None, begin).await? else {
            return Ok(());
        };

        let window_ends = worker.now() + left.saturating_sub(granted_at.elapsed());
        let time =
            self.tracker
                .handle_granted(worker.now(), window_ends, &self.conditions.borrow());
        let reply = match time {
            None => Reply::NotTaken {
                cause: "the POST was held back".to_owned(),
            },
            Some(time) => tokio::select! {
                reply = worker.post(&entry, time) => reply,
                () = async { worker.stopped().await; tokio::time::sleep(POST_GRACE).await } => {
                    Reply::Doubtful { cause: "the client stopped before the reply came".to_owned() }
                }
            },
        };
        drop(slot);
        if let Reply::NotTaken { cause } | Reply::Doubtful { cause } = &reply {
            tracing::debug!(key = entry.key, cause, "a POST got no 202");
        }
        self.tracker
            .handle_reply(worker.now(), &reply, fastrand::f64());
        let command_id = match &reply {
            Reply::Queued { command_id, .. } => Some(command_id.clone()),
            _ => None,
        };
        let is_queued = command_id.is_some();
        let stored = self.update(&entry, command_id, move |txn, entry| {
            progress::handle_reply(txn, entry, attempt, &reply)
        });
        if is_queued {
            // The next command's attempt can share this commit.
            self.turn = None;
        }
        stored.await
    }

    async fn give_up(&self, entry: Arc<EntryRecord>, reason: Reason) -> Result<(), LedgerError> {
        let (me, was_queued) = (self.claim.owner(), entry.queued.is_some());
        self.update(&entry, None, move |txn, entry| {
            // If it has moved on meanwhile, the tracker decides again.
            if entry.owner == Some(me) && entry.queued.is_some() == was_queued {
                entry.give_up(progress::explain(txn, entry, &reason)?, txn.now);
            }
            Ok(())
        })
        .await
    }

    async fn take_over(&self, entry: &EntryRecord) -> Result<(), LedgerError> {
        let (worker, row, heir) = (
            Arc::clone(&self.worker),
            entry.row_key(),
            self.claim.owner(),
        );
        let take_over = job(move |txn| {
            let entry = progress::load(txn, &row)?;
            progress::take_over(txn, entry, heir, &|txn, owner| worker.is_live(txn, owner))?;
            Ok((crew::load(txn, &worker.account.id)?, txn.now))
        });
        // The owner may be a worker that this one had not yet heard of.
        self.worker.run_and_observe(Kind::Insist, take_over).await
    }

    async fn leave(&self, entry: Arc<EntryRecord>, reason: Reason) -> Result<Outcome, LedgerError> {
        if !matches!(reason, Reason::NoSettlement { .. }) {
            return Ok(self.outcome(entry, Some(reason)));
        }
        let explained = Arc::clone(&entry);
        let reason = self
            .worker
            .ledger
            .run(
                Kind::Read,
                job(move |txn| progress::explain(txn, &explained, &reason)),
            )
            .await?;
        Ok(self.outcome(entry, Some(reason)))
    }

    /// A key is given away only when nothing under it can have arrived.
    fn replaced(&self) -> Outcome {
        let mut entry = EntryRecord {
            in_flight: None,
            ..(*self.admitted).clone()
        };
        entry.give_up(Reason::Replaced, self.worker.ledger.now());
        self.outcome(Arc::new(entry), None)
    }

    fn outcome(&self, entry: Arc<EntryRecord>, left_open: Option<Reason>) -> Outcome {
        Outcome::new(Entry::new(entry, &self.worker.account), left_open)
    }

    fn update<T, F>(
        &self,
        entry: &Arc<EntryRecord>,
        command_id: Option<String>,
        change: F,
    ) -> Answer<T>
    where
        T: Send + 'static,
        F: Fn(&mut Txn<'_>, &mut EntryRecord) -> Result<T, LedgerError> + Send + 'static,
    {
        self.worker.ledger.run(
            Kind::Insist,
            Update {
                entry: Arc::clone(entry),
                command_id,
                change,
            },
        )
    }
}
