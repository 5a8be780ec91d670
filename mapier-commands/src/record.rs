//! One key's row in the ledger, and every way in which it can change. No I/O and no clock.
//!
//! The one invariant is that an attempt is recorded before its POST is sent, and is removed only by
//! proof from that same attempt. So the record alone shows whether an attempt can have arrived, and
//! no timer or lease can make a verdict false.
//!
//! [`Submission::accept`] makes a command's record, [`Record::begin_attempt`] and
//! [`Record::handle_reply`] are called before and after each POST, and [`Record::handle_frame`]
//! settles it.

mod frames;
mod submission;
mod tries;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::frames::Frames;
pub(crate) use self::submission::{
    Acceptance, InOutbox, Intent, OtherUses, SendOptions, Submission,
};
pub(crate) use self::tries::{AttemptId, Closed, Queued, Reply, Try};
use crate::key::{self, Key};
use crate::stamp::Stamp;
use crate::{Error, Reason, RetryAdvice, Settlement, Verdict};

/// Mapier's longest deadline for dispatch, five minutes, and a minute for the frame.
pub(crate) const SETTLEMENT_WAIT: Duration = Duration::from_secs(6 * 60);

pub(crate) type AccountId = i64;
pub(crate) type WorkerId = i64;

/// One key's row. Its JSON is what the queue of verdicts stores, and so is part of the ledger's
/// format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Given by the database; 0 until then.
    #[serde(skip)]
    pub(crate) id: i64,
    /// A write takes effect only if the stored row still has the version that was read.
    #[serde(skip)]
    pub(crate) version: i64,
    #[serde(skip)]
    pub(crate) account: AccountId,
    pub(crate) key: Key,
    pub(crate) request: Arc<Request>,
    /// Kept only while a resend, or a retry by key alone, may need it.
    #[serde(skip)]
    pub(crate) body: Option<Arc<str>>,
    #[serde(skip)]
    pub(crate) owner: Option<WorkerId>,
    /// Counts the key's verdicts.
    pub(crate) revision: u32,
    /// Counts the row's writes. Storing it raises this.
    #[serde(default)]
    pub(crate) changes: u32,
    /// One more than the number of retries. A try that never reached Mapier is not kept.
    pub(crate) tries: u32,
    pub(crate) earlier: Vec<Try>,
    pub(crate) latest: Try,
}

/// What was asked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) kind: Arc<str>,
    pub(crate) digest: Arc<str>,
    pub(crate) conversation: Option<Arc<str>>,
    pub(crate) origin: Origin,
    pub(crate) batch: Option<Arc<str>>,
    pub(crate) recorded_at: Stamp,
    /// Commands go in the order of this time, and those of the outbox not before it.
    pub(crate) due_at: Stamp,
    pub(crate) send_by: Option<Stamp>,
}

/// Where a command came from. That decides who sends it if its worker stops before the first
/// attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// One call. Any client that recovers sends it.
    #[default]
    Send,
    /// A batch that a caller waits for. Only a rerun of that batch sends it.
    Batch,
    /// The outbox or a detached batch. Any worker that serves the outbox sends it.
    Outbox,
}

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Waiting in the ledger; no POST can have arrived.
    Recorded,
    /// A POST may have left; no `202` has come.
    Attempted,
    /// Mapier has queued it.
    Queued,
    /// It has a verdict, which a late settlement can still replace.
    Closed,
}

impl Stage {
    /// The name in the view `mapier_messages`: `waiting`, `attempted`, `queued` or `closed`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Recorded => "waiting",
            Self::Attempted => "attempted",
            Self::Queued => "queued",
            Self::Closed => "closed",
        }
    }
}

/// What an operator has found out about a command whose verdict is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It happened.
    Done,
    /// It did not happen, and may be retried.
    NotDone,
}

impl Request {
    /// Whether single messages go ahead of it.
    pub(crate) fn is_batch_row(&self) -> bool {
        self.origin == Origin::Batch || self.batch.is_some()
    }
}

impl Record {
    /// The try whose verdict is the key's: one that is done, else one that is unknown, else the
    /// latest.
    pub(crate) fn answer(&self) -> &Try {
        let with = |verdict| self.all_tries().rfind(|one| one.verdict() == Some(verdict));
        (with(Verdict::Done).or_else(|| with(Verdict::Unknown))).unwrap_or(&self.latest)
    }

    pub(crate) fn all_tries(&self) -> impl DoubleEndedIterator<Item = &Try> {
        self.earlier.iter().chain([&self.latest])
    }

    pub(crate) fn stage(&self) -> Stage {
        self.answer().stage()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.answer().closed.is_none()
    }

    pub(crate) fn may_have_arrived(&self) -> bool {
        self.all_tries().any(Try::may_have_arrived)
    }

    /// Whether sending its key again must send nothing, even though it is closed.
    pub(crate) fn keeps_key(&self) -> bool {
        self.may_have_arrived() || self.latest.reason().is_some_and(Reason::is_deliberate)
    }

    pub(crate) fn has_command_id(&self, command_id: &str) -> bool {
        self.all_tries()
            .any(|one| one.command_id() == Some(command_id))
    }

    /// The idempotency key of the latest try.
    pub(crate) fn wire_key(&self) -> String {
        key::on_the_wire(&key::of_generation(&self.key, self.latest.generation)).into_owned()
    }

    pub(crate) fn retry_advice(&self) -> RetryAdvice {
        match &self.answer().closed {
            Some(closed) if !self.all_tries().any(Try::may_have_happened) => closed.advice,
            _ => RetryAdvice::Never,
        }
    }

    /// Records that a POST is about to be sent. If this returns `false`, it must not be sent.
    pub(crate) fn begin_attempt(
        &mut self,
        worker: WorkerId,
        attempt: AttemptId,
        resend_window: Duration,
        now: Stamp,
    ) -> bool {
        self.owner == Some(worker)
            && self.change(now, |record| {
                record.latest.begin_attempt(attempt, resend_window, now)
            })
    }

    /// Takes in the reply to an attempt of the try of this `generation`.
    pub(crate) fn handle_reply(
        &mut self,
        generation: u32,
        attempt: AttemptId,
        reply: &Reply,
        now: Stamp,
    ) {
        self.change(now, |record| {
            if let Some(one) = record.tries_mut().find(|one| one.generation == generation) {
                one.handle_reply(attempt, reply, now);
            }
        });
    }

    pub(crate) fn handle_frame(&mut self, frame: &Settlement<'_>, received_at: Stamp, now: Stamp) {
        self.change(now, |record| {
            let is_settled = |one: &&mut Try| one.command_id() == Some(frame.command_id());
            if let Some(one) = record.tries_mut().find(is_settled) {
                one.handle_frame(frame, received_at, now);
            }
        });
    }

    /// Closes an open command without a frame: as "not done" only if nothing can have arrived.
    pub(crate) fn give_up(&mut self, reason: Reason, now: Stamp) {
        self.change(now, |record| record.latest.give_up(reason, now));
    }

    /// Stops a command that Mapier has not queued. Mapier has no way to cancel one that it has.
    pub(crate) fn cancel(&mut self, now: Stamp) {
        if self.stage() < Stage::Queued {
            self.give_up(Reason::Cancelled, now);
        }
    }

    /// Records an operator's finding about every try that is unknown.
    pub(crate) fn resolve(
        &mut self,
        finding: Finding,
        note: &str,
        now: Stamp,
    ) -> Result<(), Error> {
        let key = self.key.to_string();
        let is_open_to_finding =
            |one: &Try| one.verdict() == Some(Verdict::Unknown) || one.is_resolved();
        if !is_open_to_finding(self.answer()) {
            return Err(Error::NotUnknown { key });
        }
        let last_attempt = self.all_tries().filter_map(|one| one.last_attempt_at).max();
        let wait = last_attempt.map_or(Duration::ZERO, |at| at.left_of(SETTLEMENT_WAIT, now));
        if finding == Finding::NotDone && !wait.is_zero() {
            return Err(Error::TooSoonToResolve { key, wait });
        }
        self.change(now, |record| {
            for one in record.tries_mut().filter(|one| is_open_to_finding(one)) {
                one.resolve(finding, note, now);
            }
        });
        Ok(())
    }

    /// Keeps of a closed command only what makes a second send harmless.
    pub(crate) fn prune(&mut self) {
        if self.is_open() {
            return;
        }
        self.tries_mut().for_each(Try::prune);
        self.body = None;
        if self.request.conversation.is_some() {
            Arc::make_mut(&mut self.request).conversation = None;
        }
    }

    /// Stops a retry that Mapier has not queued, once an earlier try may have happened after all.
    pub(crate) fn stop_needless_retry(&mut self, now: Stamp) {
        if self.latest.queued.is_none() && self.earlier.iter().any(Try::may_have_happened) {
            self.latest.give_up(Reason::OriginalMayHaveHappened, now);
        }
    }

    fn tries_mut(&mut self) -> impl Iterator<Item = &mut Try> {
        self.earlier.iter_mut().chain([&mut self.latest])
    }

    /// Changes the tries, and then updates the revision, the owner and the body to match.
    fn change<T>(&mut self, now: Stamp, change: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.answer().clone();
        let output = change(self);
        self.stop_needless_retry(now);
        let answer = self.answer();
        let is_new_verdict = answer.closed.is_some()
            && (answer.closed != before.closed || answer.frames.current != before.frames.current);
        let needs_body = match self.request.origin {
            Origin::Outbox => answer.verdict() != Some(Verdict::Done),
            Origin::Send | Origin::Batch => answer.stage() < Stage::Queued,
        };
        self.revision += u32::from(is_new_verdict);
        self.owner = self.owner.filter(|_| self.is_open());
        self.body.take_if(|_| !needs_body);
        output
    }
}

#[cfg(test)]
mod tests;
