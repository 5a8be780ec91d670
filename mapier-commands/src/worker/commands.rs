//! The commands that a worker has in hand. No I/O and no clock.
//!
//! A command's way leads through the four modules below, in their order: [`accept`] takes a call,
//! [`wait`] holds the command until its conversation's turn, [`attempt`] starts a POST when the pacer
//! has room, and [`settle`] brings the frame to it.
//!
//! None of them changes a record. Each queues a [`Change`], which [`exchange`] applies to the row as
//! last read and writes in the next round. If another process has changed the row meanwhile, it is
//! read again and the same changes are applied to that.

mod accept;
mod attempt;
mod exchange;
mod settle;
mod wait;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use mapier_stream::Moment;
use tokio::sync::{OwnedSemaphorePermit, watch};

pub(crate) use self::accept::Call;
pub(super) use self::exchange::{Exchange, Look};
use self::settle::Frames;
pub(crate) use self::wait::Scope;
use self::wait::{Class, Lines, Standing};
use super::presence::Presence;
use super::{Link, Now, Settings};
use crate::coverage::Hole;
use crate::handle::Progress;
use crate::key::Key;
use crate::ledger::columns::ClaimGroup;
use crate::ledger::settlements::HeardFrame;
use crate::ledger::store::Writer;
use crate::pacer::{Pacer, Slot};
use crate::record::{AttemptId, Others, Record, Reply, Stage};
use crate::stamp::Stamp;
use crate::tracker::{Conditions, Limits, Outage, Phase, Situation, Step, Tracker};
use crate::{Entry, LedgerError, Outcome, Reason};

pub(super) struct Commands {
    link: Arc<Link>,
    limits: Limits,
    concurrency: usize,
    writer: Writer,
    conditions: Conditions,
    pacer: Pacer,
    /// The recent gaps, with which a missing settlement is explained.
    holes: Vec<Hole>,
    tracked: HashMap<Key, Tracked>,
    /// The keys that the next round must read or write.
    dirty: Vec<Key>,
    /// The keys whose `202` waits for its settlement, and when each is written without it.
    delayed: VecDeque<(Moment, Key)>,
    timers: BTreeSet<(Moment, Key)>,
    lines: Lines,
    /// The single messages and the batch rows that have been offered since the last round began.
    offered: [usize; 2],
    /// The attempts that are being written or posted.
    attempts: usize,
    /// Whether the last round was fit to take a silent owner for gone.
    may_judge: bool,
    frames: Frames,
    /// When each batch was last cancelled, as far as its rows have shown.
    cancelled_batches: HashMap<Arc<str>, Stamp>,
    /// Damaged rows, which the next round takes out of all lines.
    damaged: Vec<Key>,
}

/// A key that this worker follows, or has something to write for.
#[derive(Default)]
struct Tracked {
    /// The row as last read or written.
    record: Option<Arc<Record>>,
    /// What else the ledger held under the key. `None` until the key has been looked up.
    others: Option<Others>,
    owner_is_live: bool,
    needs_load: bool,
    is_dirty: bool,
    changes: Vec<Change>,
    /// The attempt that is being written or posted.
    attempt: Option<AttemptId>,
    run: Option<Run>,
}

enum Change {
    Call(Call),
    TakeOver,
    GiveUp(Reason),
    Attempt(AttemptId),
    Reply {
        generation: u32,
        attempt: AttemptId,
        reply: Reply,
    },
    /// With its row in `mapier_settlements`, if it has one.
    Frame(HeardFrame, Option<i64>),
}

impl Change {
    /// Whether it was decided from the row as it was, and so lapses if that has changed.
    fn is_decision(&self) -> bool {
        matches!(self, Self::TakeOver | Self::GiveUp(_) | Self::Attempt(_))
    }
}

/// A command that is followed to its verdict.
struct Run {
    tracker: Tracker,
    /// The record as it was when the run began.
    first: Arc<Record>,
    scope: Scope,
    progress: watch::Sender<Progress>,
    slot: Slot,
    timer: Option<Moment>,
    /// One for each call that it serves.
    room: Vec<OwnedSemaphorePermit>,
}

/// The waiting commands that a worker has claimed from one group.
#[derive(Default)]
pub(super) struct Held {
    pub(super) count: usize,
    pub(super) bytes: usize,
    pub(super) earliest: Option<Stamp>,
}

impl Commands {
    pub(super) fn new(link: &Arc<Link>, settings: &Settings) -> Self {
        Self {
            link: Arc::clone(link),
            limits: settings.limits,
            concurrency: settings.concurrency,
            writer: Writer {
                has_feed: false,
                recovers: settings.recovers,
                serves: settings.serves_outbox,
            },
            conditions: Conditions {
                outage: Some(Outage::default()),
                ..Conditions::default()
            },
            pacer: Pacer::new(link.id, settings.max_window, settings.interval),
            holes: Vec::new(),
            tracked: HashMap::default(),
            dirty: Vec::new(),
            delayed: VecDeque::new(),
            timers: BTreeSet::new(),
            lines: Lines::default(),
            offered: [0; 2],
            attempts: 0,
            may_judge: true,
            frames: Frames::default(),
            cancelled_batches: HashMap::default(),
            damaged: Vec::new(),
        }
    }

    pub(super) fn conditions(&self) -> &Conditions {
        &self.conditions
    }

    pub(super) fn pacer(&self) -> &Pacer {
        &self.pacer
    }

    pub(super) fn len(&self) -> usize {
        self.tracked.len()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tracked.is_empty() && !self.frames.has_work()
    }

    pub(super) fn ready_in(&self, group: ClaimGroup) -> usize {
        self.lines.ready(if group == ClaimGroup::Detached {
            Class::BatchRow
        } else {
            Class::Single
        })
    }

    pub(super) fn held_in(&self, group: ClaimGroup) -> Held {
        let mut held = Held::default();
        for record in self
            .own_records()
            .filter(|record| ClaimGroup::of(record) == Some(group))
        {
            held.count += 1;
            held.bytes += record.body.as_deref().map_or(0, str::len);
            held.earliest = held
                .earliest
                .into_iter()
                .chain([record.request.due_at])
                .min();
        }
        held
    }

    fn own_records(&self) -> impl Iterator<Item = &Record> {
        let records = self
            .tracked
            .values()
            .filter_map(|tracked| tracked.record.as_deref());
        records.filter(|record| record.owner == Some(self.link.id))
    }

    pub(super) fn handle_time(&mut self, now: Now, phase: Phase, outage: Option<Outage>) {
        if self.conditions.outage.is_some() && outage.is_none() {
            self.pacer.probe_at_once();
        }
        self.set_conditions(
            now,
            Conditions {
                phase,
                outage,
                ..self.conditions
            },
        );
        self.pacer.handle_timeout(now.stamp);
        self.write_delayed_replies(now);
        let later = self
            .timers
            .split_off(&(now.moment + Stamp::TICK, Key::default()));
        for (_, key) in std::mem::replace(&mut self.timers, later) {
            self.step(now, &key);
        }
    }

    pub(super) fn poll_timeout(&self, now: Now) -> Option<Moment> {
        let of_pacer = self
            .pacer
            .poll_timeout(now.stamp)
            .map(|wait| now.moment + wait);
        let hold = Some(self.conditions.hold_until).filter(|until| *until > now.moment);
        (self.timers.first().map(|(at, _)| *at))
            .into_iter()
            .chain(self.delayed.front().map(|(at, _)| *at))
            .chain(of_pacer)
            .chain(hold)
            .min()
    }

    /// Takes in what the ledger says of the account's line and lanes.
    pub(super) fn handle_shared(&mut self, now: Now, presence: &Presence) {
        let peers = presence.peers(now).unwrap_or_default();
        self.pacer
            .handle_shared(now.stamp, presence.shared_pace(), peers);
        presence.holes().clone_into(&mut self.holes);
    }

    pub(super) fn handle_gap(&mut self, now: Now, hole: Hole) {
        self.pacer.handle_gap(now.stamp, hole.to);
    }

    fn set_conditions(&mut self, now: Now, conditions: Conditions) {
        if self.conditions != conditions {
            self.conditions = conditions;
            for key in self.tracked.keys().cloned().collect::<Vec<_>>() {
                self.step(now, &key);
            }
        }
    }

    /// Queues a change to a key's row.
    fn change(&mut self, key: &Key, change: Change) {
        self.tracked
            .entry(Arc::clone(key))
            .or_default()
            .changes
            .push(change);
        self.mark_dirty(key);
    }

    fn mark_dirty(&mut self, key: &Key) {
        let tracked = self.tracked.entry(Arc::clone(key)).or_default();
        if !std::mem::replace(&mut tracked.is_dirty, true) {
            self.dirty.push(Arc::clone(key));
        }
    }

    /// Does what the key's tracker says, and brings its timer and its place in line up to date.
    fn step(&mut self, now: Now, key: &Key) {
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        let (mut is_ready, mut wake_at) = (false, None);
        if let (Some(run), Some(record)) = (&mut tracked.run, &tracked.record) {
            let cancelled_at =
                (record.request.batch.as_ref()).and_then(|it| self.cancelled_batches.get(it));
            let situation = Situation {
                is_cancelled: cancelled_at.is_some_and(|at| *at > run.scope.asked_at(record)),
                now: now.moment,
                ledger_now: now.stamp,
                conditions: &self.conditions,
                owner_is_live: tracked.owner_is_live,
                line_sent_at: self.pacer.line_sent_at(),
            };
            let is_busy =
                tracked.attempt.is_some() || tracked.needs_load || !tracked.changes.is_empty();
            let record = Arc::clone(record);
            match run.tracker.next_step(&record, &situation) {
                Step::Finish => self.finish_run(now, key, Ok((record, None))),
                Step::FinishAsReplaced => {
                    // A key is given away only when nothing under it can have arrived.
                    let mut replaced = Record::clone(&run.first);
                    replaced.latest.in_flight = None;
                    replaced.give_up(Reason::Replaced, now.stamp);
                    self.finish_run(now, key, Ok((Arc::new(replaced), None)));
                }
                // The tracker decides again once the row is known.
                _ if is_busy => {}
                Step::Leave(reason) => {
                    let reason = self.explain(&record, reason);
                    self.finish_run(now, key, Ok((record, Some(reason))));
                }
                Step::GiveUp(reason) => {
                    self.change(key, Change::GiveUp(self.explain(&record, reason)));
                }
                Step::TakeOver => self.change(key, Change::TakeOver),
                Step::Ready { until } => (is_ready, wake_at) = (true, until),
                Step::Wait { until } => {
                    wake_at = until;
                    if record.stage() == Stage::Queued {
                        run.progress
                            .send_replace(Progress::Queued(Entry::new(record, &self.link.account)));
                    }
                }
            }
        }
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        if let Some(run) = tracked
            .run
            .as_mut()
            .filter(|run| run.timer != wake_at || wake_at.is_some_and(|at| at <= now.moment))
        {
            if let Some(at) = std::mem::replace(&mut run.timer, wake_at) {
                self.timers.remove(&(at, Arc::clone(key)));
            }
            self.timers.extend(wake_at.map(|at| (at, Arc::clone(key))));
        }
        self.lines.set(key, Standing::of(tracked, is_ready));
        if tracked.run.is_none()
            && tracked.changes.is_empty()
            && tracked.attempt.is_none()
            && !tracked.needs_load
        {
            self.frames.forget(tracked.record.as_deref());
            self.tracked.remove(key);
        }
    }

    /// Adds to a missing settlement the gap that may have swallowed it.
    fn explain(&self, record: &Record, reason: Reason) -> Reason {
        match (reason, record.latest.first_attempt_at) {
            (Reason::NoSettlement { .. }, Some(since)) => Reason::NoSettlement {
                gap: self
                    .holes
                    .iter()
                    .find(|hole| hole.to > since)
                    .copied()
                    .map(Into::into),
            },
            (reason, _) => reason,
        }
    }

    /// Ends the wait of all who follow the key: with its record, and why it was left open if it was.
    fn finish_run(
        &mut self,
        now: Now,
        key: &Key,
        end: Result<(Arc<Record>, Option<Reason>), LedgerError>,
    ) {
        let Some(mut run) = self
            .tracked
            .get_mut(key)
            .and_then(|tracked| tracked.run.take())
        else {
            return;
        };
        if let Some(at) = run.timer {
            self.timers.remove(&(at, Arc::clone(key)));
        }
        let outcome = end.map(|(record, left_open)| {
            let frames = &record.answer().frames;
            if let Some(settlement) = frames.settlement().filter(|_| run.first.is_open()) {
                self.pacer.handle_settled(
                    now.stamp,
                    &mut run.slot,
                    &settlement,
                    frames.received_at,
                );
            }
            Outcome::new(Entry::new(record, &self.link.account), left_open)
        });
        self.pacer.release(now.stamp, &mut run.slot);
        if let Ok(outcome) = &outcome {
            tracing::debug!(
                key = outcome.key(),
                verdict = outcome.verdict().as_str(),
                "a command has ended"
            );
            #[cfg(feature = "metrics")]
            metrics::counter!("mapier_commands_verdicts_total", "verdict" => outcome.verdict().as_str()).increment(1);
        }
        run.progress.send_replace(Progress::Ended(outcome));
    }
}
