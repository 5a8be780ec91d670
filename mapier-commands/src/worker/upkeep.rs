//! A worker's life in the background: its lease, recovery, tidying, and its end.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mapier_stream::ResponseStream;
use tokio::time::{sleep, timeout};

use super::listen::Listener;
use super::{Worker, drive};
use crate::ledger::job::{Answer, Kind, job};
use crate::ledger::txn::Txn;
use crate::rules::record::Owner;
use crate::rules::{items, progress, settlements};
use crate::tracker::Phase;
use crate::{Error, Event, Handle, LedgerError, Reason, lock};

/// How often to look for workers that have died.
const TICK: Duration = Duration::from_secs(1);
/// Keeps workers that answer each other's changes from doing so in a tight loop.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
/// How often to tidy, and to look for orphans that no departure announced.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// How long a stopped worker waits for its commands to write their last step.
const LAST_STEPS: Duration = Duration::from_secs(5);

/// Whose orphans a worker finishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recovery {
    /// Only commands that it recorded itself in a commit that seemed to fail.
    Own,
    All,
}

impl Worker {
    /// Runs until the worker has stopped and left.
    pub(crate) async fn run(self: Arc<Self>, stream: ResponseStream) {
        let winding_up = || async {
            tokio::select! {
                () = self.stopped() => {}
                () = self.drained() => self.advance(Phase::Stopped(Reason::ShutDown)),
            }
            timeout(LAST_STEPS, self.commands.idle()).await.ok();
        };
        // The lanes stay open to the last, for the sake of the other workers too.
        let listen = async {
            let reason = Listener::new(Arc::clone(&self))
                .run(stream, winding_up())
                .await;
            self.advance(Phase::Stopped(reason));
            winding_up().await;
        };
        tokio::select! {
            () = listen => {}
            // A flood, or a ledger that takes nothing, must not keep the worker for ever.
            () = async { self.stopped().await; sleep(2 * LAST_STEPS).await } => {}
            never = self.keep_up() => match never {},
        }
        let left = self.leave().await;
        {
            let ended = self.check_running();
            let mut audience = lock(&self.audience);
            if let Err(error @ (Error::Unauthenticated | Error::StreamEnded { .. })) = ended {
                audience.tell_all(Event::Ended(error));
            }
            audience.everything.close();
            audience.lanes.close();
        }
        self.left.send_replace(Some(left));
    }

    async fn drained(&self) {
        self.stopping().await;
        while !(self.commands.is_idle() && self.deliveries.is_idle()) {
            self.deliveries.idle().await;
            self.commands.idle().await;
        }
    }

    async fn keep_up(self: &Arc<Self>) -> Infallible {
        let mut crew_changes = self.ledger.crew_changes();
        let (mut swept_at, mut recovered_after) = (None::<Instant>, None);
        loop {
            sleep(LEAST_PAUSE).await;
            tokio::select! {
                () = sleep(TICK) => {}
                _ = crew_changes.changed() => {}
            }
            // A failure is reported by the ledger itself, and the next round tries again.
            if self.heartbeat().await.is_err() || self.check_running().is_err() {
                continue;
            }
            let departures = Some(lock(&self.presence).crew.departures);
            let is_sweep_due = swept_at.is_none_or(|at| at.elapsed() >= SWEEP_EVERY);
            if is_sweep_due || recovered_after != departures {
                let recovered = self.recover(self.recovery).await;
                recovered_after =
                    departures.filter(|_| recovered.is_ok_and(|(_, is_complete)| is_complete));
            }
            if is_sweep_due && matches!(self.tidy().await, Ok(false)) {
                swept_at = Some(Instant::now());
            }
        }
    }

    /// Takes over as many orphans as there is room for. Also says whether that was all of them.
    pub(crate) fn recover(self: &Arc<Self>, recovery: Recovery) -> Answer<(Vec<Handle>, bool)> {
        let worker = Arc::clone(self);
        let take_over = job(move |txn| {
            let is_live = |txn: &mut Txn<'_>, owner: Owner| {
                Ok((recovery == Recovery::Own && owner.0 != worker.id)
                    || worker.is_live(txn, owner)?)
            };
            let room = worker.room_for_orphans.available_permits();
            let mut taken = Vec::new();
            for orphan in progress::orphans(txn, &worker.account.id, room, &is_live)? {
                let claim = worker.commands.claim();
                let entry = progress::take_over(txn, orphan, claim.owner(), &is_live)?;
                taken.push((
                    txn.watch(&entry),
                    entry,
                    claim,
                    Arc::clone(&worker.room_for_orphans)
                        .try_acquire_owned()
                        .ok(),
                ));
            }
            let is_complete = taken.len() < room;
            Ok((taken, is_complete))
        });
        let worker = Arc::clone(self);
        self.ledger.run_then(Kind::Write, take_over, move |taken| {
            let (taken, is_complete) = taken?;
            let handles = taken.into_iter().map(|(watched, entry, claim, room)| {
                drive::start(&worker, entry, watched, claim, room)
            });
            Ok((handles.collect(), is_complete))
        })
    }

    /// Returns whether there is more to do.
    async fn tidy(&self) -> Result<bool, LedgerError> {
        let account = self.account.id.clone();
        let tidy = job(move |txn| {
            settlements::evict(txn, &account)?;
            items::forget_finished(txn)
        });
        self.ledger.run(Kind::Write, tidy).await
    }
}
