//! The commands that a worker is working on. It does no I/O and reads no clock.
//!
//! A command passes through four modules in order: [`accept`] takes a call, [`wait`] holds the
//! command until its conversation's turn, [`attempt`] starts a POST when the pacer has room, and
//! [`settle`] matches its settlement to it.
//!
//! None of them changes a record. Each queues a [`Change`], which [`persist`] applies to the row as
//! last read and writes in the next round. If another process has changed the row meanwhile, it is
//! read again and the same changes are applied to that. On a fast line, [`defer`] lets some changes
//! wait for the next.

mod accept;
mod attempt;
mod defer;
mod persist;
mod settle;
mod wait;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use mapier_stream::Moment;
use tokio::sync::{OwnedSemaphorePermit, watch};

pub(crate) use self::accept::Call;
use self::attempt::Committed;
pub(super) use self::persist::{CommandQueries, ReadOptions};
use self::settle::Settlements;
pub(crate) use self::wait::BatchRun;
use self::wait::{ConversationQueues, Priority, QueuePosition};
use super::membership::Membership;
use super::{Now, Settings, Shared};
use crate::coverage::LedgerGap;
use crate::handle::Progress;
use crate::key::Key;
use crate::ledger::columns::ClaimGroup;
use crate::ledger::settlements::ReceivedFrame;
use crate::ledger::store::Writer;
use crate::pacer::{Pacer, Slot};
use crate::record::{AttemptId, OtherUses, Record, Reply, Stage, Submission};
use crate::stamp::Stamp;
use crate::tracker::{BatchRole, Conditions, Context, Limits, Outage, Phase, Step, Tracker};
use crate::{Entry, LedgerError, Outcome, Reason};

pub(super) struct Commands {
    shared: Arc<Shared>,
    limits: Limits,
    concurrency: usize,
    writer: Writer,
    conditions: Conditions,
    pacer: Pacer,
    /// The recent gaps, with which a missing settlement is explained.
    gaps: Vec<LedgerGap>,
    tracked: HashMap<Key, KeyState>,
    /// The keys that the next round must read or write.
    dirty: Vec<Key>,
    /// The keys whose changes wait for a later one, and when each is written without that.
    deferred: VecDeque<(Moment, Key)>,
    timers: BTreeSet<(Moment, Key)>,
    queues: ConversationQueues,
    /// How many single messages and how many batch rows the next round records.
    submitted: [usize; 2],
    /// The attempts that are being written or posted.
    attempts: usize,
    committed: VecDeque<Committed>,
    /// Whether, in the last round, this worker could treat a silent owner as dead.
    may_expire_peers: bool,
    frames: Settlements,
    batch_role: BatchRole,
    /// When each batch was last cancelled, as far as its rows have shown.
    cancelled_batches: HashMap<Arc<str>, Stamp>,
    /// Damaged rows, which the next round takes out of their claim and order groups.
    damaged: Vec<Key>,
}

/// A key that this worker follows, or has something to write for.
#[derive(Default)]
struct KeyState {
    /// The row as last read or written.
    record: Option<Arc<Record>>,
    /// What else the ledger held under the key. `None` until the key has been looked up.
    others: Option<OtherUses>,
    owner_is_live: bool,
    needs_load: bool,
    next_round: NextRound,
    changes: Vec<Change>,
    /// The attempt that is being written or posted.
    attempt: Option<AttemptId>,
    slot: Slot,
    tracking: Option<Tracking>,
}

/// What the next round does about a key.
#[derive(Clone, Copy, Default, PartialEq)]
enum NextRound {
    #[default]
    Skips,
    /// It is a batch's new row, whose first write is deferred until its attempt.
    MayAttempt,
    /// The key is among the dirty ones.
    ReadsOrWrites,
}

impl KeyState {
    /// The first submission that waits to be recorded.
    fn submitted(&self) -> Option<(&Submission, BatchRun)> {
        self.changes.iter().find_map(|change| match change {
            Change::Call(call) => Some((call.submission.as_ref()?, call.batch_run)),
            _ => None,
        })
    }

    fn batch_run(&self) -> Option<BatchRun> {
        let of_tracking = self.tracking.as_ref().map(|it| it.batch_run);
        of_tracking.or_else(|| Some(self.submitted()?.1))
    }
}

/// A change to a row that waits for the next round.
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
    Frame(ReceivedFrame, Option<i64>),
}

impl Change {
    /// Whether it was decided from the row as it was, and so lapses if that has changed.
    fn is_decision(&self) -> bool {
        matches!(self, Self::TakeOver | Self::GiveUp(_) | Self::Attempt(_))
    }
}

/// A command that is followed to its verdict.
struct Tracking {
    tracker: Tracker,
    /// The record as it was when tracking began.
    first: Arc<Record>,
    batch_run: BatchRun,
    /// For a row of a batch that this worker runs: when it read the row, whoever recorded it.
    read_at: Option<Stamp>,
    progress: watch::Sender<Progress>,
    timer: Option<Moment>,
    /// The capacity that each waiting call has reserved.
    room: Vec<OwnedSemaphorePermit>,
}

/// The totals of the commands that this worker owns in one claim group.
#[derive(Default)]
pub(super) struct OwnedTotals {
    pub(super) count: usize,
    pub(super) bytes: usize,
    pub(super) earliest: Option<Stamp>,
}

impl Commands {
    pub(super) fn new(shared: &Arc<Shared>, settings: &Settings) -> Self {
        Self {
            shared: Arc::clone(shared),
            limits: settings.limits,
            concurrency: settings.concurrency,
            writer: Writer {
                has_verdict_queue: false,
                recovers: settings.recovers,
                serves: settings.serves_outbox,
            },
            conditions: Conditions {
                outage: Some(Outage::default()),
                ..Conditions::default()
            },
            pacer: Pacer::new(shared.id, settings.max_window, settings.interval),
            gaps: Vec::new(),
            tracked: HashMap::default(),
            dirty: Vec::new(),
            deferred: VecDeque::new(),
            timers: BTreeSet::new(),
            queues: ConversationQueues::default(),
            submitted: [0; 2],
            attempts: 0,
            committed: VecDeque::new(),
            may_expire_peers: true,
            frames: Settlements::default(),
            batch_role: BatchRole::Follower,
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
        self.queues.ready(if group == ClaimGroup::Detached {
            Priority::BatchRow
        } else {
            Priority::Single
        })
    }

    pub(super) fn owned_in(&self, group: ClaimGroup) -> OwnedTotals {
        let mut totals = OwnedTotals::default();
        for record in self
            .own_records()
            .filter(|record| ClaimGroup::of(record) == Some(group))
        {
            totals.count += 1;
            totals.bytes += record.body.as_deref().map_or(0, str::len);
            totals.earliest = totals
                .earliest
                .into_iter()
                .chain([record.request.due_at])
                .min();
        }
        totals
    }

    fn own_records(&self) -> impl Iterator<Item = &Record> {
        let records = self
            .tracked
            .values()
            .filter_map(|tracked| tracked.record.as_deref());
        records.filter(|record| record.owner == Some(self.shared.id))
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
        self.write_overdue_changes(now);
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
            .chain(self.deferred.front().map(|(at, _)| *at))
            .chain(of_pacer)
            .chain(hold)
            .min()
    }

    /// Takes in the account's pace and gaps, as last read from the ledger.
    pub(super) fn handle_shared(&mut self, now: Now, membership: &Membership) {
        let peers = membership.peers(now).unwrap_or_default();
        self.pacer
            .handle_shared(now.stamp, membership.shared_pace(), peers);
        membership.gaps().clone_into(&mut self.gaps);
    }

    pub(super) fn handle_gap(&mut self, now: Now, gap: LedgerGap) {
        self.pacer.handle_gap(now.stamp, gap.to);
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
        if tracked.next_round != NextRound::ReadsOrWrites {
            tracked.next_round = NextRound::ReadsOrWrites;
            self.dirty.push(Arc::clone(key));
        }
    }

    /// Does what the key's tracker says, and updates the key's timer and its place in the queues.
    fn step(&mut self, now: Now, key: &Key) {
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        let mut wake_at = None;
        // A row whose first write is deferred has no tracker yet, and nothing to wait for.
        let mut is_ready =
            tracked.next_round == NextRound::MayAttempt && self.conditions.phase.starts_commands();
        if let (Some(tracking), Some(record)) = (&mut tracked.tracking, &tracked.record) {
            let cancelled_at =
                (record.request.batch.as_ref()).and_then(|it| self.cancelled_batches.get(it));
            let context = Context {
                is_cancelled: cancelled_at
                    .is_some_and(|at| *at > tracking.batch_run.asked_at(record)),
                now: now.moment,
                ledger_now: now.stamp,
                conditions: &self.conditions,
                owner_is_live: tracked.owner_is_live,
                line_sent_at: self.pacer.line_sent_at(),
                batch_role: tracking.read_at.and(Some(self.batch_role)),
            };
            let is_busy =
                tracked.attempt.is_some() || tracked.needs_load || !tracked.changes.is_empty();
            let record = Arc::clone(record);
            match tracking.tracker.next_step(&record, &context) {
                Step::Finish => self.finish_tracking(now, key, Ok((record, None))),
                Step::FinishAsReplaced => {
                    // A key is given away only when nothing under it can have arrived.
                    let mut replaced = Record::clone(&tracking.first);
                    replaced.latest.in_flight = None;
                    replaced.give_up(Reason::Replaced, now.stamp);
                    self.finish_tracking(now, key, Ok((Arc::new(replaced), None)));
                }
                // The tracker decides again once the row is known.
                _ if is_busy => {}
                Step::Leave(reason) => {
                    let reason = self.explain(&record, reason);
                    self.finish_tracking(now, key, Ok((record, Some(reason))));
                }
                Step::GiveUp(reason) => {
                    self.change(key, Change::GiveUp(self.explain(&record, reason)));
                }
                Step::TakeOver => self.change(key, Change::TakeOver),
                Step::Ready { until } => (is_ready, wake_at) = (true, until),
                Step::Wait { until } => {
                    wake_at = until;
                    if record.stage() == Stage::Queued {
                        tracking.progress.send_replace(Progress::Queued(Entry::new(
                            record,
                            &self.shared.account,
                        )));
                    }
                }
            }
        }
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        if let Some(tracking) = tracked.tracking.as_mut().filter(|tracking| {
            tracking.timer != wake_at || wake_at.is_some_and(|at| at <= now.moment)
        }) {
            if let Some(at) = std::mem::replace(&mut tracking.timer, wake_at) {
                self.timers.remove(&(at, Arc::clone(key)));
            }
            self.timers.extend(wake_at.map(|at| (at, Arc::clone(key))));
        }
        self.queues.set(key, QueuePosition::of(tracked, is_ready));
        if tracked.tracking.is_none()
            && tracked.changes.is_empty()
            && tracked.attempt.is_none()
            && !tracked.needs_load
        {
            self.frames.forget(tracked.record.as_deref());
            self.tracked.remove(key);
        }
    }

    /// Adds to the reason for a missing settlement the gap in which it may have been lost.
    fn explain(&self, record: &Record, reason: Reason) -> Reason {
        match (reason, record.latest.first_attempt_at) {
            (Reason::NoSettlement { .. }, Some(since)) => Reason::NoSettlement {
                gap: self
                    .gaps
                    .iter()
                    .find(|gap| gap.to > since)
                    .copied()
                    .map(Into::into),
            },
            (reason, _) => reason,
        }
    }

    /// Gives the result to all handles of the key: the record, and the reason if it stays open.
    fn finish_tracking(
        &mut self,
        now: Now,
        key: &Key,
        end: Result<(Arc<Record>, Option<Reason>), LedgerError>,
    ) {
        let Some(KeyState { tracking, slot, .. }) = self.tracked.get_mut(key) else {
            return;
        };
        let Some(tracking) = tracking.take() else {
            return;
        };
        if let Some(at) = tracking.timer {
            self.timers.remove(&(at, Arc::clone(key)));
        }
        let outcome = end.map(|(record, left_open)| {
            let frames = &record.answer().frames;
            if let Some(settlement) = frames.settlement().filter(|_| tracking.first.is_open()) {
                self.pacer
                    .handle_settled(now.stamp, slot, &settlement, frames.received_at);
            }
            Outcome::new(Entry::new(record, &self.shared.account), left_open)
        });
        self.pacer.release(now.stamp, slot);
        if let Ok(outcome) = &outcome {
            tracing::debug!(
                key = outcome.key(),
                verdict = outcome.verdict().as_str(),
                "a command has ended"
            );
            #[cfg(feature = "metrics")]
            metrics::counter!("mapier_commands_verdicts_total", "verdict" => outcome.verdict().as_str()).increment(1);
        }
        tracking.progress.send_replace(Progress::Ended(outcome));
    }
}
