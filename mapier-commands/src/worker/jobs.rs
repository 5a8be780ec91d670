//! The jobs that come once a command or an event, and so say ahead what they will read.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::Worker;
use crate::ledger::job::Job;
use crate::ledger::txn::Txn;
use crate::rules::admission::{Offer, apart};
use crate::rules::capture::{self, Heard};
use crate::rules::record::{EntryRecord, Owner};
use crate::rules::{progress, settlements};
use crate::{Error, LedgerError, Settlement};

pub(crate) type Watched = watch::Receiver<Arc<EntryRecord>>;

pub(crate) struct Admit {
    pub(crate) worker: Arc<Worker>,
    pub(crate) offer: Offer,
    pub(crate) owner: Owner,
}

impl Job for Admit {
    type Output = Result<(Arc<EntryRecord>, Watched), Error>;

    fn want(&self, txn: &mut Txn<'_>) {
        self.offer.want(txn, &self.worker.account.id);
    }

    fn run(&mut self, txn: &mut Txn<'_>) -> Result<Self::Output, LedgerError> {
        let is_live = |txn: &mut Txn<'_>, owner| self.worker.is_live(txn, owner);
        let admitted = apart(
            self.offer
                .admit(txn, &self.worker.account.id, self.owner, &is_live),
        )?;
        Ok(admitted.map(|entry| (Arc::clone(&entry), txn.watch(&entry))))
    }
}

/// A change to an open entry.
pub(super) struct Update<F> {
    pub(super) entry: Arc<EntryRecord>,
    /// The command id that the change may tie to the entry.
    pub(super) command_id: Option<String>,
    pub(super) change: F,
}

impl<T, F> Job for Update<F>
where
    T: Send + 'static,
    F: Fn(&mut Txn<'_>, &mut EntryRecord) -> Result<T, LedgerError> + Send + 'static,
{
    type Output = T;

    fn want(&self, txn: &mut Txn<'_>) {
        txn.want::<EntryRecord>(&self.entry.row_key());
        if let Some(command_id) = &self.command_id {
            settlements::want(txn, &self.entry.account, command_id);
            capture::want_verdict(txn, &self.entry);
        }
    }

    fn run(&mut self, txn: &mut Txn<'_>) -> Result<T, LedgerError> {
        progress::update(txn, &self.entry.row_key(), &self.change)
    }
}

/// A frame from the stream: a settlement, an event that a queue takes, or both.
pub(super) struct Hear {
    pub(super) worker: Arc<Worker>,
    pub(super) settlement: Option<Settlement<'static>>,
    pub(super) event: Option<Heard>,
    pub(super) at: Instant,
}

impl Job for Hear {
    type Output = ();

    fn want(&self, txn: &mut Txn<'_>) {
        let account = &self.worker.account.id;
        if let Some(entry) = self
            .settlement
            .as_ref()
            .and_then(|settlement| settlements::want(txn, account, settlement.command_id()))
        {
            capture::want_verdict(txn, &entry);
        }
        if let Some(event) = &self.event {
            event.want(txn, account);
        }
    }

    fn run(&mut self, txn: &mut Txn<'_>) -> Result<(), LedgerError> {
        let account = &self.worker.account.id;
        if let Some(settlement) = &self.settlement {
            settlements::store(txn, account, settlement, txn.stamp(self.at))?;
        }
        self.event
            .as_ref()
            .map_or(Ok(()), |event| event.store(txn, account))
    }
}
