//! Writes acknowledgements, renewals and other updates of leased items, many in one commit.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use crate::LedgerError;
use crate::database::{RETRY_PAUSE, Script};
use crate::ledger::items::{self, LeaseUpdate};
use crate::worker::{DeliveryGuard, Shared};

const MAX_BATCH: usize = 1024;

struct QueuedUpdate {
    /// The item's row id, the lease's number, and the update.
    update: (i64, i64, LeaseUpdate),
    was_held: oneshot::Sender<bool>,
    /// Keeps the worker from shutting down until this is written.
    _guard: DeliveryGuard,
}

/// Queues updates for a writing task, which runs until the last clone is dropped and all are
/// written.
#[derive(Clone)]
pub(super) struct LeaseWriter {
    shared: Arc<Shared>,
    sender: mpsc::UnboundedSender<QueuedUpdate>,
}

impl LeaseWriter {
    pub(super) fn start(shared: &Arc<Shared>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(write_all(Arc::clone(shared), receiver));
        Self {
            shared: Arc::clone(shared),
            sender,
        }
    }

    /// Queues the update before it returns, so it is written whether or not the future is awaited.
    /// The future says whether the lease was still held.
    pub(super) fn submit(
        &self,
        item: i64,
        lease: i64,
        update: LeaseUpdate,
    ) -> impl Future<Output = Result<bool, LedgerError>> + use<> {
        let (was_held, answer) = oneshot::channel();
        let queued = QueuedUpdate {
            update: (item, lease, update),
            was_held,
            _guard: self.shared.guard_delivery(),
        };
        self.sender.send(queued).ok();
        let database = Arc::clone(&self.shared.database);
        async move { (database.unless_failing(answer).await?).map_err(|_| LedgerError::stopped()) }
    }
}

async fn write_all(shared: Arc<Shared>, mut receiver: mpsc::UnboundedReceiver<QueuedUpdate>) {
    let mut waiting = Vec::new();
    while !waiting.is_empty() || receiver.recv_many(&mut waiting, MAX_BATCH).await > 0 {
        // A statement can change a row only once, so a second update of one item waits for the next
        // batch.
        waiting.sort_by_key(|queued| queued.update.0);
        let mut last = None;
        let batch: Vec<_> = waiting
            .extract_if(.., |it| last.replace(it.update.0) != last)
            .collect();
        let updates: Vec<_> = batch.iter().map(|queued| queued.update).collect();
        let mut was_held = vec![false; batch.len()];
        loop {
            let mut script = Script::default();
            let held = items::update_leases(&mut script, &updates, shared.database.now());
            match shared.database.run_once(&script).await {
                Ok(mut results) => {
                    break results
                        .changed(held)
                        .for_each(|index| was_held[index] = true);
                }
                // Giving up is safe: the items of a stopped worker are offered again.
                Err(_) if shared.has_stopped() && shared.database.trouble().is_some() => return,
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
        shared.items_changed.send_replace(());
        for (queued, was_held) in batch.into_iter().zip(was_held) {
            queued.was_held.send(was_held).ok();
        }
    }
}
