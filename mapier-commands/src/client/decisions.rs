//! Writes what the holders of deliveries decide, many in one commit.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use crate::LedgerError;
use crate::database::{RETRY_PAUSE, Script};
use crate::ledger::items::{self, Decision};
use crate::worker::{DeliveryGuard, Link};

const MAX_BATCH: usize = 1024;

struct Decided {
    /// The item's row, its lease, and the decision.
    decision: (i64, i64, Decision),
    was_held: oneshot::Sender<bool>,
    /// Keeps the worker from leaving until this is written.
    _guard: DeliveryGuard,
}

/// The task behind it runs until the last clone is dropped and all is written.
#[derive(Clone)]
pub(super) struct Decisions {
    link: Arc<Link>,
    sender: mpsc::UnboundedSender<Decided>,
}

impl Decisions {
    pub(super) fn start(link: &Arc<Link>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(write_all(Arc::clone(link), receiver));
        Self {
            link: Arc::clone(link),
            sender,
        }
    }

    /// Queues the decision at once. It is written when the ledger can be, whether or not the answer
    /// is awaited. The answer says whether the lease was still held.
    pub(super) fn submit(
        &self,
        item: i64,
        lease: i64,
        decision: Decision,
    ) -> impl Future<Output = Result<bool, LedgerError>> + use<> {
        let (was_held, answer) = oneshot::channel();
        let decided = Decided {
            decision: (item, lease, decision),
            was_held,
            _guard: self.link.guard_delivery(),
        };
        self.sender.send(decided).ok();
        let database = Arc::clone(&self.link.database);
        async move { (database.unless_in_trouble(answer).await?).map_err(|_| LedgerError::stopped()) }
    }
}

async fn write_all(link: Arc<Link>, mut receiver: mpsc::UnboundedReceiver<Decided>) {
    let mut waiting = Vec::new();
    while !waiting.is_empty() || receiver.recv_many(&mut waiting, MAX_BATCH).await > 0 {
        // One statement changes a row once, so a second decision about an item waits for the next.
        waiting.sort_by_key(|decided| decided.decision.0);
        let mut last = None;
        let batch: Vec<_> = waiting
            .extract_if(.., |it| last.replace(it.decision.0) != last)
            .collect();
        let decisions: Vec<_> = batch.iter().map(|decided| decided.decision).collect();
        let mut was_held = vec![false; batch.len()];
        loop {
            let mut script = Script::default();
            let held = items::decide(&mut script, &decisions, link.database.now());
            match link.database.run_once(&script).await {
                Ok(mut results) => {
                    break results
                        .changed(held)
                        .for_each(|index| was_held[index] = true);
                }
                // The items of a worker that has left are offered again in any case.
                Err(_) if link.has_left() && link.database.trouble().is_some() => return,
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
        link.items_changed.send_replace(());
        for (decided, was_held) in batch.into_iter().zip(was_held) {
            decided.was_held.send(was_held).ok();
        }
    }
}
