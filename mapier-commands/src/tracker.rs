//! What to do next about one open command. No I/O and no clock.
//!
//! The driver calls [`Tracker::next_step`], does what it says, and asks again whenever the entry or
//! the [`Conditions`] change. An early call does no harm.
//!
//! The tracker decides only *when*. What a give-up may claim is decided by the entry itself.

use std::time::Duration;

use mapier_stream::{Backoff, Exponential, Moment};

use crate::Reason;
use crate::rules::record::{Attempt, EntryRecord, Owner, Reply};
use crate::stamp::Stamp;

/// Mapier's longest deadline for dispatch, five minutes, and a minute for the frame.
const SETTLEMENT_WAIT: Duration = Duration::from_secs(6 * 60);
const RESEND_BACKOFF: Exponential =
    Exponential::new(Duration::from_millis(200), Duration::from_secs(15));
/// A POST with less time than this would most likely end in doubt, which is worse than not trying.
const LEAST_POST_TIME: Duration = Duration::from_secs(1);

/// The client's settings that bound a command's life.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) timeout: Option<Duration>,
    pub(crate) resend_window: Duration,
    pub(crate) stream_wait: Duration,
    pub(crate) stale_after: Duration,
    pub(crate) request_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: None,
            resend_window: Duration::from_secs(10 * 60),
            stream_wait: Duration::from_secs(30),
            stale_after: Duration::from_secs(3600),
            request_timeout: Duration::from_secs(30),
        }
    }
}

/// What all of a worker's commands depend on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Conditions {
    pub(crate) phase: Phase,
    /// `None` while a settlement would be heard.
    pub(crate) outage: Option<Outage>,
    /// The end of the last `Retry-After`.
    pub(crate) hold_until: Moment,
    pub(crate) workers: Vec<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Running,
    /// Finishes what it has.
    Draining,
    /// Finishes only what may have reached Mapier.
    Interrupted,
    Stopped(Reason),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Outage {
    /// `None` if no lane has been up since the worker began, at [`Moment::ZERO`].
    pub(crate) since: Option<Moment>,
    /// `None` while the first dial is still under way.
    pub(crate) cause: Option<String>,
}

impl Outage {
    /// When one who has waited since `from` gives up. If no lane was ever up, all waits end
    /// together, so that a long batch to a wrong address does not wait once for each row.
    pub(crate) fn wait_ends(&self, from: Moment, limits: &Limits) -> Moment {
        let shorter = limits
            .timeout
            .filter(|_| self.cause.is_some())
            .unwrap_or(Duration::MAX);
        self.since.map_or(Moment::ZERO, |since| since.max(from)) + limits.stream_wait.min(shorter)
    }

    pub(crate) fn describe(&self) -> String {
        self.cause
            .clone()
            .unwrap_or_else(|| "the server has not answered".to_owned())
    }
}

/// The world, as of now.
pub(crate) struct Situation<'a> {
    pub(crate) now: Moment,
    pub(crate) ledger_now: Stamp,
    pub(crate) conditions: &'a Conditions,
    pub(crate) owner_is_live: bool,
    /// Whether every earlier command of its conversation is past posting.
    pub(crate) has_turn: bool,
    /// Whether it holds one of the slots that bound concurrent POSTs.
    pub(crate) has_slot: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// The entry has its verdict.
    Finish,
    /// The key was freed and given to another command.
    FinishAsReplaced,
    /// End the wait as "unknown", and leave the entry open.
    Leave(Reason),
    GiveUp(Reason),
    TakeOver,
    Attempt,
    WaitForSlot {
        until: Moment,
    },
    Wait {
        until: Moment,
    },
}

pub(crate) struct Tracker {
    me: Owner,
    digest: String,
    limits: Limits,
    attempts: u32,
    life: Life,
}

/// The deadlines of one use of a key. Each is put on the monotonic clock when it is first seen, so
/// that a later step of the ledger's clock cannot stretch it.
#[derive(Default)]
struct Life {
    sequence: Option<i64>,
    began: Moment,
    stale_at: Moment,
    attempted: Option<Attempted>,
    settle_by: Option<Moment>,
    not_before: Moment,
    last_failure: Option<String>,
}

#[derive(Clone, Copy)]
struct Attempted {
    window_ends: Moment,
    times_out: Moment,
}

impl Attempted {
    fn ends(self) -> Moment {
        self.window_ends.min(self.times_out)
    }
}

impl Tracker {
    pub(crate) fn new(me: Owner, entry: &EntryRecord, limits: Limits) -> Self {
        Self {
            me,
            digest: entry.digest.clone(),
            limits,
            attempts: 0,
            life: Life::default(),
        }
    }

    pub(crate) fn next_step(&mut self, entry: &EntryRecord, situation: &Situation<'_>) -> Step {
        if entry.digest != self.digest {
            return Step::FinishAsReplaced;
        } else if entry.closed.is_some() {
            return Step::Finish;
        }
        let is_mine = entry.owner == Some(self.me);
        match &situation.conditions.phase {
            // The caller hears that the stream has ended; nobody should send this behind its back.
            Phase::Stopped(reason)
                if *reason != Reason::ShutDown && is_mine && !entry.may_have_arrived() =>
            {
                return Step::GiveUp(reason.clone());
            }
            Phase::Stopped(reason) => return Step::Leave(reason.clone()),
            Phase::Interrupted if !entry.may_have_arrived() => {
                return Step::Leave(Reason::ShutDown);
            }
            _ if !is_mine && !situation.owner_is_live => return Step::TakeOver,
            _ => {}
        }
        self.note_deadlines(entry, situation);
        let deadline = self
            .life
            .settle_by
            .or(self.life.attempted.map(Attempted::ends))
            .unwrap_or(self.life.stale_at);
        match (situation.now >= deadline, is_mine) {
            (true, true) => Step::GiveUp(self.overdue()),
            (true, false) => Step::Leave(self.overdue()),
            (false, true) if entry.queued.is_none() => {
                self.toward_attempt(entry, situation, deadline)
            }
            (false, _) => Step::Wait { until: deadline },
        }
    }

    fn toward_attempt(
        &self,
        entry: &EntryRecord,
        situation: &Situation<'_>,
        deadline: Moment,
    ) -> Step {
        let Situation {
            now, conditions, ..
        } = *situation;
        let earliest = self.life.not_before.max(conditions.hold_until).max(now);
        let span = self
            .limits
            .resend_window
            .min(self.limits.timeout.unwrap_or(Duration::MAX));
        if self.life.attempted.is_some() && earliest + LEAST_POST_TIME.min(span / 4) > deadline {
            return Step::GiveUp(self.overdue());
        } else if earliest - now > self.limits.resend_window {
            let cause = format!(
                "Mapier asked for a pause of {} s",
                (earliest - now).as_secs()
            );
            return Step::GiveUp(Reason::NotAccepted { cause });
        }
        if let Some(outage) = &conditions.outage {
            let wait_ends = outage.wait_ends(self.life.began, &self.limits);
            if now < wait_ends {
                return Step::Wait {
                    until: wait_ends.min(deadline),
                };
            } else if !entry.may_have_arrived() {
                return Step::GiveUp(Reason::NoStream {
                    cause: outage.describe(),
                });
            }
            // It can no longer end as "not done", so it had better go out, heard or not.
        }
        match situation {
            _ if now < earliest => Step::Wait {
                until: earliest.min(deadline),
            },
            Situation {
                has_turn: false, ..
            } => Step::Wait { until: deadline },
            Situation {
                has_slot: false, ..
            } => Step::WaitForSlot { until: deadline },
            _ => Step::Attempt,
        }
    }

    /// Names the next attempt, for the ledger to allow.
    pub(crate) fn next_attempt(&mut self) -> Attempt {
        self.attempts += 1;
        Attempt(self.me, self.attempts)
    }

    /// Takes the ledger's leave to POST until `window_ends`, and returns how long the POST may
    /// take. `None` withholds it: the world can change while a commit is under way.
    pub(crate) fn handle_granted(
        &mut self,
        now: Moment,
        window_ends: Moment,
        conditions: &Conditions,
    ) -> Option<Duration> {
        let fresh = Attempted {
            window_ends,
            times_out: self.times_out(now),
        };
        let attempted = self.life.attempted.get_or_insert(fresh);
        attempted.window_ends = attempted.window_ends.min(window_ends);
        let time = (attempted.times_out - now)
            .max(LEAST_POST_TIME)
            .min(self.limits.request_timeout)
            .min(attempted.window_ends - now);
        let is_held = now < conditions.hold_until || matches!(conditions.phase, Phase::Stopped(_));
        (!time.is_zero() && !is_held).then_some(time)
    }

    /// `random` lies in `0.0..1.0`.
    pub(crate) fn handle_reply(&mut self, now: Moment, reply: &Reply, random: f64) {
        if let Reply::NotTaken { cause } | Reply::Doubtful { cause } = reply {
            self.life.not_before =
                now + RESEND_BACKOFF.delay(self.attempts.saturating_sub(1), random);
            self.life.last_failure = Some(cause.clone());
        }
    }

    fn note_deadlines(&mut self, entry: &EntryRecord, situation: &Situation<'_>) {
        let Situation {
            now, ledger_now, ..
        } = *situation;
        let end_of = |limit, start: Stamp| now + start.left_of(limit, ledger_now);
        if self.life.sequence != Some(entry.sequence) {
            let stale_at = end_of(self.limits.stale_after, entry.recorded_at);
            self.life = Life {
                sequence: Some(entry.sequence),
                began: now,
                stale_at,
                ..Life::default()
            };
        }
        let Some(first) = entry.first_attempt_at else {
            return;
        };
        // For a command that is taken over, the timeout runs from here: it deserves its resend.
        let seen = Attempted {
            window_ends: end_of(self.limits.resend_window, first),
            times_out: self.times_out(now),
        };
        let times_out = self.life.attempted.get_or_insert(seen).times_out;
        if let Some(queued) = &entry.queued {
            let usual = end_of(SETTLEMENT_WAIT, queued.at);
            let asked = self
                .limits
                .timeout
                .map_or(usual, |timeout| end_of(timeout, first));
            self.life
                .settle_by
                .get_or_insert(usual.max(asked).min(times_out));
        }
    }

    fn times_out(&self, start: Moment) -> Moment {
        start + self.limits.timeout.unwrap_or(Duration::MAX)
    }

    fn overdue(&self) -> Reason {
        match &self.life {
            Life {
                settle_by: Some(_), ..
            } => Reason::NoSettlement { gap: None },
            Life {
                attempted: None, ..
            } => Reason::Stale,
            Life { last_failure, .. } => Reason::NotAccepted {
                cause: last_failure
                    .clone()
                    .unwrap_or_else(|| "no reply to an earlier attempt was recorded".to_owned()),
            },
        }
    }
}

#[cfg(test)]
mod tests;
