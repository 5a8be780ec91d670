use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

use crate::rules::record::Owner;

/// The pieces of work that a worker has in hand. The ledger names an owner by worker and claim, so
/// work whose task has ended is known to be orphaned even though its worker lives.
pub(crate) struct Claims {
    worker: i64,
    next: AtomicU64,
    held: watch::Sender<HashSet<u64>>,
}

/// Lapses when it is dropped.
pub(crate) struct Claim {
    claims: Arc<Claims>,
    serial: u64,
}

impl Claims {
    pub(crate) fn new(worker: i64) -> Arc<Self> {
        Arc::new(Self {
            worker,
            next: AtomicU64::new(0),
            held: watch::Sender::default(),
        })
    }

    pub(crate) fn claim(self: &Arc<Self>) -> Claim {
        let serial = self.next.fetch_add(1, Ordering::Relaxed);
        self.held.send_if_modified(|held| !held.insert(serial));
        Claim {
            claims: Arc::clone(self),
            serial,
        }
    }

    /// Whether the owner is one of these claims and still held; `None` for another worker's.
    pub(crate) fn holds(&self, owner: Owner) -> Option<bool> {
        (owner.0 == self.worker).then(|| self.held.borrow().contains(&owner.1))
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.held.borrow().is_empty()
    }

    pub(crate) async fn idle(&self) {
        self.held.subscribe().wait_for(HashSet::is_empty).await.ok();
    }
}

impl Claim {
    pub(crate) fn owner(&self) -> Owner {
        Owner(self.claims.worker, self.serial)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claims
            .held
            .send_if_modified(|held| held.remove(&self.serial) && held.is_empty());
    }
}
