//! Step 1: a worker gets a command, from a call or from a claim.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

use super::{BatchRun, Change, Commands, KeyState, NextRound, Tracking};
use crate::handle::Progress;
use crate::key::Key;
use crate::ledger::load::Loaded;
use crate::record::{
    Acceptance, AccountId, Intent, Origin, OtherUses, Record, Submission, WorkerId,
};
use crate::tracker::Tracker;
use crate::worker::Now;
use crate::{Error, Handle};

/// A call of `send`, `retry` or `follow`.
pub(crate) struct Call {
    pub(crate) key: Key,
    /// `None` for `follow`, which submits nothing.
    pub(crate) submission: Option<Submission>,
    pub(crate) batch_run: BatchRun,
    pub(crate) room: OwnedSemaphorePermit,
    /// Gets the handle once the record is durable.
    pub(crate) answer: oneshot::Sender<Result<Handle, Error>>,
}

impl Call {
    /// Applies the call to `record`, the working copy of the key's row.
    pub(super) fn apply(
        &self,
        record: &mut Option<Record>,
        tracked: &KeyState,
        account: AccountId,
        me: WorkerId,
    ) -> Result<(), Error> {
        let owner_is_live =
            record.as_ref().is_some_and(|it| it.owner == Some(me)) || tracked.owner_is_live;
        if let Some(submission) = &self.submission {
            let nothing = OtherUses::default();
            let others = tracked.others.as_ref().unwrap_or(&nothing);
            if let Acceptance::New(new) =
                submission.accept(account, record.as_ref(), owner_is_live, others, Some(me))?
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
        let may_defer = self.is_sending_fast(now) && !self.tracked.contains_key(&key);
        let tracked = self.tracked.entry(Arc::clone(&key)).or_default();
        // Most keys are new, so the row is inserted without a read, and is read only if that fails.
        let new_row = (call.submission.as_ref())
            .filter(|it| it.intent != Intent::Retry && tracked.record.is_none())
            .map(|it| &it.request);
        let is_deferred = may_defer && new_row.is_some_and(|it| it.origin == Origin::Batch);
        match new_row {
            Some(_) if is_deferred => tracked.next_round = NextRound::MayAttempt,
            Some(request) => self.submitted[usize::from(request.is_batch_row())] += 1,
            None => tracked.needs_load = true,
        }
        tracked.changes.push(Change::Call(call));
        if is_deferred {
            self.defer(now, &key);
        } else {
            self.mark_dirty(&key);
        }
        self.step(now, &key);
    }

    /// Answers a call whose effect is durable.
    pub(super) fn answer(&mut self, call: Call, result: Result<(), Error>) {
        let handle = result.and_then(|()| {
            let (tracking, handle) = self
                .tracking(&call.key, call.batch_run)
                .ok_or(Error::ShutDown)?;
            tracking.room.push(call.room);
            let row = (call.submission).filter(|it| it.request.origin == Origin::Batch);
            tracking.read_at = tracking.read_at.or(row.map(|it| it.request.due_at));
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
            self.set_loaded(now, loaded);
            handles.extend(
                self.tracking(&key, BatchRun::default())
                    .map(|(_, handle)| handle),
            );
            self.step(now, &key);
        }
        handles
    }

    /// Starts tracking a key that has a row, unless it is tracked already, and returns a handle.
    pub(super) fn tracking(
        &mut self,
        key: &Key,
        batch_run: BatchRun,
    ) -> Option<(&mut Tracking, Handle)> {
        let KeyState {
            record, tracking, ..
        } = self.tracked.get_mut(key)?;
        let record = record.as_ref()?;
        let tracking = tracking.get_or_insert_with(|| Tracking {
            tracker: Tracker::new(self.shared.id, record, self.limits),
            first: Arc::clone(record),
            batch_run,
            read_at: None,
            progress: watch::Sender::new(Progress::Open),
            timer: None,
            room: Vec::new(),
        });
        let handle = Handle::new(
            Arc::clone(key),
            tracking.progress.subscribe(),
            Arc::clone(&self.shared.database),
        );
        Some((tracking, handle))
    }
}
