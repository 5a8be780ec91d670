//! First, a command comes into a worker's hands: by a call, or by a claim.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

use super::{Change, Commands, Run, Scope, Tracked};
use crate::handle::Progress;
use crate::key::Key;
use crate::ledger::load::Loaded;
use crate::pacer::Slot;
use crate::record::{Acceptance, AccountId, Intent, Offer, Others, Record, WorkerId};
use crate::tracker::Tracker;
use crate::worker::Now;
use crate::{Error, Handle};

/// A call of `send`, `retry` or `follow`.
pub(crate) struct Call {
    pub(crate) key: Key,
    /// `None` only follows the key.
    pub(crate) offer: Option<Offer>,
    pub(crate) scope: Scope,
    pub(crate) room: OwnedSemaphorePermit,
    /// Gets the handle once the record is durable.
    pub(crate) answer: oneshot::Sender<Result<Handle, Error>>,
}

impl Call {
    /// Applies the call to the key's row, which `record` is to become.
    pub(super) fn apply(
        &self,
        record: &mut Option<Record>,
        tracked: &Tracked,
        account: AccountId,
        me: WorkerId,
    ) -> Result<(), Error> {
        let owner_is_live =
            record.as_ref().is_some_and(|it| it.owner == Some(me)) || tracked.owner_is_live;
        if let Some(offer) = &self.offer {
            let nothing = Others::default();
            let others = tracked.others.as_ref().unwrap_or(&nothing);
            if let Acceptance::New(new) =
                offer.accept(account, record.as_ref(), owner_is_live, others, Some(me))?
            {
                *record = Some(*new);
                return Ok(());
            }
        }
        let record = record.as_mut().ok_or_else(|| Error::NoSuchKey {
            key: self.key.to_string(),
        })?;
        if record.is_open() && !owner_is_live {
            record.owner = Some(me);
        }
        Ok(())
    }
}

impl Commands {
    pub(in crate::worker) fn handle_call(&mut self, now: Now, call: Call) {
        let key = Arc::clone(&call.key);
        let tracked = self.tracked.entry(Arc::clone(&key)).or_default();
        match &call.offer {
            // Most keys are new, so the row is written without a look, and read only if that fails.
            Some(offer) if offer.intent != Intent::Retry && tracked.record.is_none() => {
                self.offered[usize::from(offer.request.is_batch_row())] += 1;
            }
            _ => tracked.needs_load = true,
        }
        self.change(&key, Change::Call(call));
        self.step(now, &key);
    }

    /// Answers a call whose effect is durable.
    pub(super) fn answer(&mut self, call: Call, result: Result<(), Error>) {
        let handle = result.and_then(|()| {
            let (run, handle) = self.run(&call.key, call.scope).ok_or(Error::ShutDown)?;
            run.room.push(call.room);
            Ok(handle)
        });
        call.answer.send(handle).ok();
    }

    /// Starts on commands that a claim has given to this worker.
    pub(in crate::worker) fn handle_claimed(
        &mut self,
        now: Now,
        claimed: Vec<Loaded>,
    ) -> Vec<Handle> {
        let mut handles = Vec::new();
        for loaded in claimed {
            let key = Arc::clone(&loaded.key);
            self.adopt_loaded(now, loaded);
            handles.extend(self.run(&key, Scope::default()).map(|(_, handle)| handle));
            self.step(now, &key);
        }
        handles
    }

    /// The run of a key that has a row, which starts here if there is none.
    pub(super) fn run(&mut self, key: &Key, scope: Scope) -> Option<(&mut Run, Handle)> {
        let Tracked { record, run, .. } = self.tracked.get_mut(key)?;
        let record = record.as_ref()?;
        let run = run.get_or_insert_with(|| Run {
            tracker: Tracker::new(self.link.id, record, self.limits),
            first: Arc::clone(record),
            scope,
            progress: watch::Sender::new(Progress::Open),
            slot: Slot::default(),
            timer: None,
            room: Vec::new(),
        });
        let handle = Handle::new(
            Arc::clone(key),
            run.progress.subscribe(),
            Arc::clone(&self.link.database),
        );
        Some((run, handle))
    }
}
