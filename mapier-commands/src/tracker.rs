//! What to do next about one open command. No I/O and no clock.
//!
//! The driver calls [`Tracker::next_step`], does what it says, and asks again whenever the record
//! or the [`Conditions`] change. An early call does no harm.
//!
//! The tracker decides only when to attempt or give up. The record decides which verdict giving up
//! leads to.

use std::sync::Arc;
use std::time::Duration;

use mapier_stream::{Backoff, Exponential, Moment};

use crate::Reason;
use crate::record::{Origin, Record, Reply, SETTLEMENT_WAIT, Stage, WorkerId};
use crate::stamp::Stamp;

const RESEND_BACKOFF: Exponential =
    Exponential::new(Duration::from_millis(200), Duration::from_secs(15));
/// The wait after the ledger has turned an attempt down, as it does while another worker has an
/// earlier command of the conversation.
const REJECTED_BACKOFF: Exponential =
    Exponential::new(Duration::from_millis(10), Duration::from_millis(400));
/// A POST with less time than this would most likely end in doubt, which is worse than not trying.
const LEAST_POST_TIME: Duration = Duration::from_secs(1);
/// Two workers that run the same rows in different orders can wait for each other. So once the line has
/// sent nothing for this long, the one with the lower id takes over the other's waiting rows.
const STALL: Duration = Duration::from_secs(5);

/// The client's settings that bound a command's life.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) timeout: Option<Duration>,
    pub(crate) resend_window: Duration,
    pub(crate) stream_wait: Option<Duration>,
    pub(crate) stale_after: Duration,
    pub(crate) request_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: None,
            resend_window: Duration::from_secs(10 * 60),
            stream_wait: None,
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
}

/// Whether the worker is running, or how it is stopping.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Running,
    /// Finishes what it was given.
    Draining,
    /// Finishes only what may have reached Mapier.
    Interrupted,
    Stopped(Reason),
}

impl Phase {
    /// Whether a command that a caller has given may have its first attempt.
    pub(crate) fn starts_commands(&self) -> bool {
        matches!(self, Self::Running | Self::Draining)
    }
}

/// A time in which no lane would receive a settlement.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Outage {
    /// `None` if no lane has been up since the worker began, at [`Moment::ZERO`].
    pub(crate) since: Option<Moment>,
    /// `None` while the first dial is still under way.
    pub(crate) cause: Option<String>,
}

impl Outage {
    pub(crate) fn describe(&self) -> String {
        self.cause
            .clone()
            .unwrap_or_else(|| "the server has not answered".to_owned())
    }
}

/// The inputs of one decision, besides the record.
pub(crate) struct Context<'a> {
    pub(crate) now: Moment,
    pub(crate) ledger_now: Stamp,
    pub(crate) conditions: &'a Conditions,
    pub(crate) owner_is_live: bool,
    /// Whether its batch has been cancelled since it was asked for.
    pub(crate) is_cancelled: bool,
    /// When the account's line last sent anything.
    pub(crate) line_sent_at: Stamp,
    /// `None` unless this worker was given the command as a row of a batch.
    pub(crate) batch_role: Option<BatchRole>,
}

/// A worker's part in the batches that it runs, which other workers may run too.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BatchRole {
    /// It has owned none of their rows, so nobody waits for it.
    Follower,
    Sender,
}

/// What the driver is to do about a command.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// The record has its verdict.
    Finish,
    /// The key was freed and given to another command.
    FinishAsReplaced,
    /// End the wait as "unknown", and leave the record open.
    Leave(Reason),
    GiveUp(Reason),
    TakeOver,
    /// Attempt it as soon as its conversation, a lane and the pacer allow.
    Ready {
        until: Option<Moment>,
    },
    Wait {
        until: Option<Moment>,
    },
}

pub(crate) struct Tracker {
    me: WorkerId,
    digest: Arc<str>,
    limits: Limits,
    timers: TryTimers,
}

/// The deadlines of one try. Each is put on the monotonic clock when it is first seen, so that a
/// later step of the ledger's clock cannot stretch it.
#[derive(Default)]
struct TryTimers {
    /// The record's `due_at`, which changes with a retry or a new use of the key. The timers then
    /// start afresh.
    due_at: Option<Stamp>,
    began: Moment,
    attempts: u32,
    refusals_by_ledger: u32,
    window_ends: Option<Moment>,
    times_out: Option<Moment>,
    settle_by: Option<Moment>,
    not_before: Moment,
    last_failure: Option<String>,
}

impl Tracker {
    pub(crate) fn new(me: WorkerId, record: &Record, limits: Limits) -> Self {
        Self {
            me,
            digest: Arc::clone(&record.request.digest),
            limits,
            timers: TryTimers::default(),
        }
    }

    pub(crate) fn next_step(&mut self, record: &Record, context: &Context<'_>) -> Step {
        if record.request.digest != self.digest {
            return Step::FinishAsReplaced;
        } else if !record.is_open() {
            return Step::Finish;
        }
        let is_mine = record.owner == Some(self.me);
        let is_waiting = record.stage() == Stage::Recorded;
        let is_of_outbox = record.request.origin == Origin::Outbox;
        match &context.conditions.phase {
            _ if is_mine && is_waiting && context.is_cancelled => {
                return Step::GiveUp(Reason::Cancelled);
            }
            // The caller is told that the stream has ended, so no other worker may send this later.
            Phase::Stopped(reason)
                if *reason != Reason::ShutDown && is_mine && is_waiting && !is_of_outbox =>
            {
                return Step::GiveUp(reason.clone());
            }
            Phase::Stopped(reason) => return Step::Leave(reason.clone()),
            Phase::Interrupted if is_waiting => return Step::Leave(Reason::ShutDown),
            Phase::Draining if is_waiting && is_of_outbox => return Step::Leave(Reason::ShutDown),
            _ if !is_mine && !context.owner_is_live => return Step::TakeOver,
            _ => {}
        }
        self.note_deadlines(record, context);
        let deadline = self.deadlines(record, context).min_by_key(|(at, _)| *at);
        let until = deadline.map(|(at, _)| at);
        match deadline {
            Some((at, deadline)) if at <= context.now => {
                let reason = self.reason_for(deadline, context.conditions);
                // A command in doubt is left open, since a later run may still learn its verdict.
                if is_mine && (is_waiting || deadline != Deadline::Lane) {
                    Step::GiveUp(reason)
                } else {
                    Step::Leave(reason)
                }
            }
            _ if is_mine && record.stage() < Stage::Queued => {
                self.toward_attempt(record, context, until)
            }
            _ => match self.takes_over_at(record, context) {
                Some(at) if at <= context.now => Step::TakeOver,
                at => Step::Wait {
                    until: at.into_iter().chain(until).min(),
                },
            },
        }
    }

    /// When to look whether another worker's waiting row has [stalled](STALL), if this one would take it.
    fn takes_over_at(&self, record: &Record, context: &Context<'_>) -> Option<Moment> {
        let would_take = record.request.origin == Origin::Batch
            && record.stage() == Stage::Recorded
            && record.owner > Some(self.me);
        Some(match context.batch_role.filter(|_| would_take)? {
            // It may have become a sender by then.
            BatchRole::Follower => context.now + STALL,
            BatchRole::Sender => {
                let left = context.line_sent_at.left_of(STALL, context.ledger_now);
                (context.now + left).max(self.timers.began + STALL)
            }
        })
    }

    fn toward_attempt(
        &self,
        record: &Record,
        context: &Context<'_>,
        until: Option<Moment>,
    ) -> Step {
        let Context {
            now, conditions, ..
        } = *context;
        let mut due = self.timers.not_before;
        if record.request.origin == Origin::Outbox {
            due = due.max(now + record.request.due_at.ahead_of(context.ledger_now));
        }
        let earliest = due.max(conditions.hold_until).max(now);
        if self.last_start().is_some_and(|last| earliest > last) {
            return Step::GiveUp(self.reason_for(Deadline::Resend, conditions));
        }
        let pause = conditions.hold_until - now;
        if self.stream_wait(record).is_some() && pause > self.limits.resend_window {
            let cause = format!("Mapier asked for a pause of {} s", pause.as_secs());
            return Step::GiveUp(Reason::NotAccepted { cause });
        }
        let sooner = |at: Option<Moment>| at.into_iter().chain(until).min();
        if now < due {
            Step::Wait {
                until: sooner(Some(due)),
            }
        } else {
            Step::Ready {
                until: sooner(self.last_start().map(|last| last + Stamp::TICK)),
            }
        }
    }

    /// How often this worker has begun a POST for the current try.
    pub(crate) fn attempts(&self) -> u32 {
        self.timers.attempts
    }

    /// Called once an attempt is committed, with the end of its resend window. Returns how long the
    /// POST may take, or `None` if it must not be sent because the conditions changed during the
    /// commit.
    pub(crate) fn handle_committed(
        &mut self,
        now: Moment,
        window_ends: Moment,
        conditions: &Conditions,
    ) -> Option<Duration> {
        let window_ends = self
            .timers
            .window_ends
            .map_or(window_ends, |known| known.min(window_ends));
        self.timers.window_ends = Some(window_ends);
        self.start_timeout(now);
        let time = (self.timers.times_out)
            .map_or(Duration::MAX, |end| (end - now).max(LEAST_POST_TIME))
            .min(self.limits.request_timeout)
            .min(window_ends - now);
        let is_held = now < conditions.hold_until
            || conditions.outage.is_some()
            || matches!(conditions.phase, Phase::Stopped(_));
        let time = (!time.is_zero() && !is_held).then_some(time)?;
        self.timers.attempts += 1;
        Some(time)
    }

    /// The attempt was not committed. `random` lies in `0.0..1.0`.
    pub(crate) fn handle_not_committed(&mut self, now: Moment, random: f64) {
        self.timers.not_before =
            now + REJECTED_BACKOFF.delay(self.timers.refusals_by_ledger, random);
        self.timers.refusals_by_ledger += 1;
    }

    /// `random` lies in `0.0..1.0`.
    pub(crate) fn handle_reply(&mut self, now: Moment, reply: &Reply, random: f64) {
        if let Some(cause) = reply.cause_to_resend() {
            self.timers.not_before =
                now + RESEND_BACKOFF.delay(self.timers.attempts.saturating_sub(1), random);
            self.timers.last_failure = Some(cause.to_owned());
        }
    }

    fn note_deadlines(&mut self, record: &Record, context: &Context<'_>) {
        let Context {
            now, ledger_now, ..
        } = *context;
        let end_of = |limit, start: Stamp| now + start.left_of(limit, ledger_now);
        if self.timers.due_at != Some(record.request.due_at) {
            self.timers = TryTimers {
                due_at: Some(record.request.due_at),
                began: now,
                ..TryTimers::default()
            };
        }
        let Some(first) = record.latest.first_attempt_at else {
            self.timers.window_ends = None;
            // Only a single call's timeout goes on while nothing can have arrived.
            self.timers
                .times_out
                .take_if(|_| record.request.origin != Origin::Send);
            return;
        };
        // For a command that is taken over, the timeout starts now, so that there is time for a
        // resend.
        self.start_timeout(now);
        (self.timers.window_ends).get_or_insert(end_of(self.limits.resend_window, first));
        if let Some(queued) = &record.latest.queued {
            let usual = end_of(SETTLEMENT_WAIT, queued.at);
            let asked = self
                .limits
                .timeout
                .map_or(usual, |timeout| end_of(timeout, first));
            let longer = usual.max(asked);
            (self.timers.settle_by)
                .get_or_insert(self.timers.times_out.map_or(longer, |end| end.min(longer)));
        }
    }

    /// A row of the outbox has no caller to be kept waiting, so it waits without a limit.
    fn stream_wait(&self, record: &Record) -> Option<Duration> {
        let waits_on = record.request.origin == Origin::Outbox && record.stage() == Stage::Recorded;
        self.limits.stream_wait.filter(|_| !waits_on)
    }

    fn start_timeout(&mut self, now: Moment) {
        self.timers.times_out =
            (self.timers.times_out).or(self.limits.timeout.map(|timeout| now + timeout));
    }

    /// The deadlines that apply to the record's stage.
    fn deadlines(
        &self,
        record: &Record,
        context: &Context<'_>,
    ) -> impl Iterator<Item = (Moment, Deadline)> + use<> {
        let Context {
            now, ledger_now, ..
        } = *context;
        let (request, stage) = (&record.request, record.stage());
        let is_single = request.origin == Origin::Send;
        let is_unposted = stage < Stage::Queued;
        let stale_at = (is_single && stage == Stage::Recorded).then(|| {
            let left = |since: Stamp| since.left_of(self.limits.stale_after, ledger_now);
            now + left(request.due_at).max(left(context.line_sent_at))
        });
        let lane = context.conditions.outage.as_ref().and_then(|outage| {
            let timeout = self
                .limits
                .timeout
                .filter(|_| is_single && outage.cause.is_some());
            let wait = self.stream_wait(record).into_iter().chain(timeout).min()?;
            // If no lane was ever up, all waits end together, not once for each row of a batch.
            Some(
                outage
                    .since
                    .map_or(Moment::ZERO, |since| since.max(self.timers.began))
                    + wait,
            )
        });
        let send_by = request.send_by.map(|by| now + by.ahead_of(ledger_now));
        [
            (self.timers.settle_by, Deadline::Settlement),
            (self.resends_end().filter(|_| is_unposted), Deadline::Resend),
            (send_by.filter(|_| is_unposted), Deadline::SendBy),
            (lane.filter(|_| is_unposted), Deadline::Lane),
            (stale_at, Deadline::Stale),
        ]
        .into_iter()
        .filter_map(|(at, deadline)| Some((at?, deadline)))
    }

    fn resends_end(&self) -> Option<Moment> {
        self.timers
            .window_ends
            .into_iter()
            .chain(self.timers.times_out)
            .min()
    }

    /// The last moment at which a resend is worth starting.
    fn last_start(&self) -> Option<Moment> {
        let span = (self.limits.resend_window).min(self.limits.timeout.unwrap_or(Duration::MAX));
        Some(self.resends_end()? - LEAST_POST_TIME.min(span / 4))
    }

    fn reason_for(&self, deadline: Deadline, conditions: &Conditions) -> Reason {
        match deadline {
            Deadline::Settlement => Reason::NoSettlement { gap: None },
            Deadline::Resend => Reason::NotAccepted {
                cause: (self.timers.last_failure.clone())
                    .unwrap_or_else(|| "no reply to an earlier attempt was recorded".to_owned()),
            },
            Deadline::SendBy => Reason::TooLate,
            Deadline::Lane => Reason::NoStream {
                cause: conditions
                    .outage
                    .as_ref()
                    .map(Outage::describe)
                    .unwrap_or_default(),
            },
            Deadline::Stale => Reason::Stale,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Deadline {
    Settlement,
    Resend,
    SendBy,
    Lane,
    Stale,
}

#[cfg(test)]
mod tests;
