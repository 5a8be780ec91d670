//! One command's entry, and every way in which it can change.
//!
//! The one invariant: an attempt is written down before its POST leaves, and is struck out only by
//! proof from that same attempt. So "no attempt can have arrived" is a fact of the record, whoever
//! reads it and whenever, and no timer or lease can make a verdict false.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::frames::Frames;
use crate::ledger::txn::Record;
use crate::stamp::Stamp;
use crate::store::Table;
use crate::{Reason, RetryAdvice, Settlement, Stage, Verdict};

/// Ranks from here on are sequence numbers; those below are times.
pub(crate) const FIRST_SEQUENCE_RANK: i64 = 1 << 60;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EntryRecord {
    pub(crate) account: String,
    pub(crate) key: String,
    pub(crate) kind: String,
    pub(crate) digest: String,
    /// Orders the commands of a conversation, across workers.
    pub(crate) sequence: i64,
    pub(crate) recorded_at: Stamp,
    pub(crate) revision: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) conversation: Option<String>,
    /// Kept only while a resend may need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry_of: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<Owner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) first_attempt_at: Option<Stamp>,
    /// The attempt that has begun and not been heard of since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) in_flight: Option<Attempt>,
    /// Whether an earlier attempt ended without proof either way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) in_doubt: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) queued: Option<Queued>,
    pub(crate) frames: Frames,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) closed: Option<Closed>,
}

/// A worker, and which of its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner(pub(crate) i64, pub(crate) u64);

/// An owner, and which of its POSTs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attempt(pub(crate) Owner, pub(crate) u32);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Queued {
    pub(crate) command_id: String,
    pub(crate) adopted: bool,
    pub(crate) at: Stamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Closed {
    pub(crate) verdict: Verdict,
    pub(crate) advice: RetryAdvice,
    pub(crate) at: Stamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<Reason>,
}

/// What one POST proved.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reply {
    /// Mapier has the command.
    Queued { command_id: String, adopted: bool },
    /// This POST queued nothing, and another would fare no better.
    Refused(Reason),
    /// This POST queued nothing, but another may.
    NotTaken { cause: String },
    /// Nothing: this POST may have queued the command.
    Doubtful { cause: String },
}

pub(crate) fn row_key(account: &str, key: &str) -> String {
    format!("{account}/{key}")
}

pub(crate) fn open_list(account: &str) -> String {
    format!("{account}/open")
}

impl Record for EntryRecord {
    const TABLE: Table = Table::Entries;

    /// Open entries that await a `202` come first, by their first attempt; then the rest, in order.
    fn place(&self) -> Option<(String, i64)> {
        let awaits_reply = self.may_have_arrived() && self.queued.is_none();
        let rank = self
            .first_attempt_at
            .filter(|_| awaits_reply)
            .map_or(FIRST_SEQUENCE_RANK + self.sequence, |at| at.0);
        self.closed
            .is_none()
            .then(|| (open_list(&self.account), rank))
    }
}

impl EntryRecord {
    pub(crate) fn row_key(&self) -> String {
        row_key(&self.account, &self.key)
    }

    pub(crate) fn stage(&self) -> Stage {
        match self {
            Self {
                closed: Some(_), ..
            } => Stage::Closed,
            Self {
                queued: Some(_), ..
            } => Stage::Queued,
            Self {
                first_attempt_at: Some(_),
                ..
            } => Stage::Attempted,
            _ => Stage::Recorded,
        }
    }

    pub(crate) fn may_have_arrived(&self) -> bool {
        self.in_flight.is_some() || self.in_doubt || self.queued.is_some()
    }

    pub(crate) fn retry_advice(&self) -> RetryAdvice {
        match &self.closed {
            Some(closed) if !self.frames.may_have_happened => closed.advice,
            _ => RetryAdvice::Never,
        }
    }

    /// Writes down that a POST is about to leave, and returns how long it may take to arrive.
    /// `None` forbids the POST.
    pub(crate) fn begin_attempt(
        &mut self,
        attempt: Attempt,
        resend_window: Duration,
        now: Stamp,
    ) -> Option<Duration> {
        // Finding itself here, it is running again after a commit in doubt, and has not left.
        self.in_flight.take_if(|begun| *begun == attempt);
        if self.stage() > Stage::Attempted || self.owner != Some(attempt.0) {
            return None;
        }
        let left = self
            .first_attempt_at
            .get_or_insert(now)
            .left_of(resend_window, now);
        if left.is_zero() {
            self.give_up(
                Reason::NotAccepted {
                    cause: "the resend window has ended".to_owned(),
                },
                now,
            );
            return None;
        }
        self.in_doubt |= self.in_flight.replace(attempt).is_some();
        Some(left)
    }

    /// A `202` counts whoever brings it, and however late. Other replies speak only for the
    /// attempt in flight: one that was overtaken has already been counted as a doubt.
    pub(crate) fn handle_reply(&mut self, attempt: Attempt, reply: &Reply, now: Stamp) {
        let is_awaited = self.in_flight.take_if(|begun| *begun == attempt).is_some();
        match reply {
            Reply::Queued {
                command_id,
                adopted,
            } if self.queued.is_none() => {
                self.queued = Some(Queued {
                    command_id: command_id.clone(),
                    adopted: *adopted,
                    at: now,
                });
                self.body = None;
            }
            Reply::Doubtful { .. } if is_awaited => self.in_doubt = true,
            Reply::Refused(reason) if is_awaited && self.queued.is_none() => {
                let refusal = reason.clone();
                let reason = if self.in_doubt {
                    Reason::ResendRefused {
                        refusal: refusal.into(),
                    }
                } else {
                    refusal
                };
                self.give_up(reason, now);
            }
            _ => {}
        }
    }

    /// Closes an open entry without a frame: as "not done" only if nothing can have arrived.
    pub(crate) fn give_up(&mut self, reason: Reason, now: Stamp) {
        let (verdict, advice) = match &reason {
            _ if self.closed.is_some() => return,
            _ if self.may_have_arrived() => (Verdict::Unknown, RetryAdvice::Never),
            Reason::OriginalMayHaveHappened => (Verdict::NotDone, RetryAdvice::Never),
            Reason::Refused {
                status: 400 | 413 | 422,
                ..
            } => (Verdict::NotDone, RetryAdvice::Futile),
            Reason::Refused { .. } | Reason::Unauthenticated => {
                (Verdict::NotDone, RetryAdvice::CannotTell)
            }
            _ => (Verdict::NotDone, RetryAdvice::Worthwhile),
        };
        self.close(Closed {
            verdict,
            advice,
            at: now,
            reason: Some(reason),
        });
    }

    pub(crate) fn handle_frame(
        &mut self,
        settlement: &Settlement<'_>,
        received_at: Stamp,
        now: Stamp,
    ) {
        if self.frames.handle(settlement, received_at, now) {
            self.close_by(settlement, now);
        }
    }

    /// Takes over the frames that came before the `202`.
    pub(crate) fn claim_frames(&mut self, frames: &Frames, now: Stamp) {
        self.frames = frames.clone();
        if let Some(settlement) = frames.settlement() {
            self.close_by(&settlement, now);
        }
    }

    fn close_by(&mut self, settlement: &Settlement<'_>, now: Stamp) {
        self.close(Closed {
            verdict: settlement.verdict(),
            advice: settlement.retry_advice(),
            at: now,
            reason: None,
        });
    }

    fn close(&mut self, closed: Closed) {
        self.closed = Some(closed);
        self.revision += 1;
        self.owner = None;
        self.body = None;
    }

    /// Keeps only what makes a second send harmless. Says whether there was anything to drop.
    pub(crate) fn prune(&mut self, older_than: Duration, now: Stamp) -> bool {
        let is_due = |closed: &&mut Closed| {
            closed.at + older_than <= now && closed.reason != Some(Reason::Pruned)
        };
        let Some(closed) = self.closed.as_mut().filter(is_due) else {
            return false;
        };
        closed.reason = Some(Reason::Pruned);
        self.frames.retire_current();
        self.conversation = None;
        true
    }
}

#[cfg(test)]
mod tests;
