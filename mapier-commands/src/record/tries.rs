//! One try: the POSTs that go under one idempotency key, and what became of them.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Finding, Frames, Stage};
use crate::stamp::Stamp;
use crate::{Reason, RetryAdvice, Settlement, Verdict};

/// Names one POST, among those of all workers.
pub(crate) type AttemptId = i64;

/// Its JSON is part of the ledger's format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Try {
    /// How often its key at Mapier was derived from the caller's.
    pub(crate) generation: u32,
    /// Starts the resend window. `None` while no POST can have arrived.
    pub(crate) first_attempt_at: Option<Stamp>,
    pub(crate) last_attempt_at: Option<Stamp>,
    /// The attempt that has begun and not been heard of since.
    pub(crate) in_flight: Option<AttemptId>,
    /// Whether an earlier attempt ended without proof either way.
    pub(crate) in_doubt: bool,
    pub(crate) queued: Option<Queued>,
    pub(crate) frames: Frames,
    pub(crate) closed: Option<Closed>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Queued {
    pub(crate) command_id: Arc<str>,
    pub(crate) adopted: bool,
    pub(crate) at: Stamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Closed {
    pub(crate) verdict: Verdict,
    pub(crate) advice: RetryAdvice,
    pub(crate) at: Stamp,
    pub(crate) reason: Option<Reason>,
}

/// What one POST proved.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reply {
    /// Mapier has the command.
    Queued { command_id: Arc<str>, adopted: bool },
    /// This POST queued nothing, and another would fare no better.
    Refused(Reason),
    /// This POST queued nothing, because it was not sent or Mapier asked for a pause.
    Deferred { cause: String },
    /// This POST queued nothing, because Mapier could not be reached.
    Unreachable { cause: String },
    /// This POST may or may not have queued the command.
    Doubtful { cause: String },
}

impl Reply {
    /// Why the command must be sent again, if it must.
    pub(crate) fn cause_to_resend(&self) -> Option<&str> {
        match self {
            Self::Queued { .. } | Self::Refused(_) => None,
            Self::Deferred { cause } | Self::Unreachable { cause } | Self::Doubtful { cause } => {
                Some(cause)
            }
        }
    }
}

impl Try {
    pub(crate) fn stage(&self) -> Stage {
        if self.closed.is_some() {
            Stage::Closed
        } else if self.queued.is_some() {
            Stage::Queued
        } else if self.may_have_arrived() {
            Stage::Attempted
        } else {
            Stage::Recorded
        }
    }

    pub(crate) fn verdict(&self) -> Option<Verdict> {
        self.closed.as_ref().map(|closed| closed.verdict)
    }

    pub(crate) fn reason(&self) -> Option<&Reason> {
        self.closed.as_ref()?.reason.as_ref()
    }

    pub(crate) fn command_id(&self) -> Option<&str> {
        self.queued.as_ref().map(|queued| &*queued.command_id)
    }

    pub(crate) fn may_have_arrived(&self) -> bool {
        self.in_flight.is_some() || self.in_doubt || self.queued.is_some()
    }

    /// Whether its verdict, or any frame since replaced, says something other than "not done".
    pub(super) fn may_have_happened(&self) -> bool {
        self.frames.may_have_happened || self.verdict().is_some_and(|it| it != Verdict::NotDone)
    }

    pub(super) fn is_resolved(&self) -> bool {
        matches!(self.reason(), Some(Reason::Resolved { .. }))
    }

    pub(super) fn begin_attempt(
        &mut self,
        attempt: AttemptId,
        resend_window: Duration,
        now: Stamp,
    ) -> bool {
        if self.stage() > Stage::Attempted {
            return false;
        }
        let first = *self.first_attempt_at.get_or_insert(now);
        if first.left_of(resend_window, now).is_zero() {
            let cause = "the resend window has ended".to_owned();
            self.give_up(Reason::NotAccepted { cause }, now);
            return false;
        }
        self.in_doubt |= self.in_flight.replace(attempt).is_some();
        self.last_attempt_at = Some(now);
        true
    }

    /// A `202` counts for any attempt, however late it comes. Any other reply counts only for the
    /// attempt in flight, because an earlier attempt was marked as in doubt when the next began.
    pub(super) fn handle_reply(&mut self, attempt: AttemptId, reply: &Reply, now: Stamp) {
        let is_awaited = self.in_flight.take_if(|begun| *begun == attempt).is_some();
        match reply {
            Reply::Queued {
                command_id,
                adopted,
            } if self.queued.is_none() => {
                self.queued = Some(Queued {
                    command_id: Arc::clone(command_id),
                    adopted: *adopted,
                    at: now,
                });
            }
            Reply::Doubtful { .. } if is_awaited => self.in_doubt = true,
            Reply::Refused(refusal) if is_awaited && self.queued.is_none() => {
                let refusal = refusal.clone();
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
        if !self.may_have_arrived() {
            // Mapier has not seen the key, so the resend window has not begun.
            self.first_attempt_at = None;
        }
    }

    pub(super) fn give_up(&mut self, reason: Reason, now: Stamp) {
        let (verdict, advice) = match &reason {
            _ if self.closed.is_some() => return,
            _ if self.may_have_arrived() => (Verdict::Unknown, RetryAdvice::Never),
            Reason::Cancelled | Reason::TooLate | Reason::OriginalMayHaveHappened => {
                (Verdict::NotDone, RetryAdvice::NotAutomatically)
            }
            Reason::Refused {
                status: 400 | 413 | 422,
                ..
            } => (Verdict::NotDone, RetryAdvice::Futile),
            Reason::Refused { .. } | Reason::Unauthenticated => {
                (Verdict::NotDone, RetryAdvice::CannotTell)
            }
            _ => (Verdict::NotDone, RetryAdvice::Worthwhile),
        };
        self.close(verdict, advice, Some(reason), now);
    }

    pub(super) fn handle_frame(&mut self, frame: &Settlement<'_>, received_at: Stamp, now: Stamp) {
        if !self.frames.handle(frame, received_at, now) {
            return;
        }
        if self.is_resolved() && frame.verdict() == Verdict::Unknown {
            // An operator's finding is replaced only by a frame that says done or not done.
            self.frames.drop_current();
        } else {
            self.close(frame.verdict(), frame.retry_advice(), None, now);
        }
    }

    pub(super) fn resolve(&mut self, finding: Finding, note: &str, now: Stamp) {
        let (verdict, advice) = match finding {
            Finding::Done => (Verdict::Done, RetryAdvice::Never),
            Finding::NotDone => (Verdict::NotDone, RetryAdvice::NotAutomatically),
        };
        self.frames.drop_current();
        self.frames.may_have_happened = false;
        let note = note.to_owned();
        self.close(verdict, advice, Some(Reason::Resolved { note }), now);
    }

    pub(super) fn prune(&mut self) {
        self.frames.drop_current();
        if let Some(closed) = &mut self.closed
            && !closed.reason.as_ref().is_some_and(Reason::is_deliberate)
        {
            closed.reason = Some(Reason::Pruned);
        }
    }

    fn close(&mut self, verdict: Verdict, advice: RetryAdvice, reason: Option<Reason>, at: Stamp) {
        self.closed = Some(Closed {
            verdict,
            advice,
            at,
            reason,
        });
    }
}
