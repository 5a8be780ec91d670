//! The commands' part of a round: writes their queued changes, and reads the rows that others change.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::attempt::Committed;
use super::settle::SettlementQueries;
use super::{BatchRun, Change, Commands, KeyState, NextRound};
use crate::database::{Output, Results, Script};
use crate::key::{Key, indexable};
use crate::ledger::load::{self, LoadKeys, Loaded};
use crate::ledger::store::{Store, Write};
use crate::ledger::{claims, settlements};
use crate::record::{Origin, Record, Stage};
use crate::stamp::{Stamp, Stopwatch};
use crate::tracker::{BatchRole, Phase};
use crate::worker::Now;
use crate::{Error, LedgerError, Settlement};

/// How long an owner may be silent before a worker that was given the same key takes over. It is less
/// than the lease, because somebody is waiting, and being wrong costs only a resend.
const OWNER_TIMEOUT: Duration = Duration::from_secs(2);

/// What a round reads besides the rows that have changes waiting.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is chosen on its own")]
pub(in crate::worker) struct ReadOptions {
    /// Whether to poll the rows that another process will change next.
    pub(in crate::worker) watches: bool,
    /// Whether this worker hears the settlements of its own commands.
    pub(in crate::worker) has_own_lane: bool,
    /// Whether to check that the ledger gives this worker the rows that it believes it has.
    pub(in crate::worker) counts_own: bool,
    pub(in crate::worker) may_expire_peers: bool,
}

/// What a round writes and reads for the commands, kept until its results come.
pub(in crate::worker) struct CommandQueries {
    /// For each write, the result of each change that went into it.
    applied: Vec<Vec<Result<(), Error>>>,
    store: Store,
    loading: Vec<Key>,
    load: LoadKeys,
    matching: SettlementQueries,
    watched: Output,
    owned: Output,
    may_expire_peers: bool,
}

#[derive(Default)]
pub(in crate::worker) struct RoundOutcome {
    pub(in crate::worker) has_progressed: bool,
    /// Whether a verdict may have been stored in a durable queue.
    pub(in crate::worker) has_queued_verdicts: bool,
}

impl Commands {
    pub(in crate::worker) fn has_work(&self) -> bool {
        !self.dirty.is_empty() || self.frames.has_work()
    }

    pub(in crate::worker) fn awaits_others(&self, options: ReadOptions) -> bool {
        self.watched(options).next().is_some()
    }

    fn watched(&self, options: ReadOptions) -> impl Iterator<Item = &Record> {
        let running = self
            .tracked
            .values()
            .filter(|it| it.tracking.is_some() && it.changes.is_empty());
        running
            .filter_map(|tracked| tracked.record.as_deref())
            .filter(move |record| {
                record.owner != Some(self.shared.id)
                    || (!options.has_own_lane && record.stage() == Stage::Queued)
            })
    }

    pub(in crate::worker) fn write(
        &mut self,
        script: &mut Script,
        now: Now,
        options: ReadOptions,
    ) -> CommandQueries {
        self.match_in_memory();
        self.submitted = [0; 2];
        let (mut writes, mut applied, mut loading) = (Vec::new(), Vec::new(), Vec::new());
        for key in std::mem::take(&mut self.dirty) {
            let tracked = self.tracked.get_mut(&key);
            let Some(tracked) = tracked.filter(|it| it.next_round == NextRound::ReadsOrWrites)
            else {
                continue;
            };
            tracked.next_round = NextRound::Skips;
            if tracked.needs_load {
                loading.push(key);
                continue;
            }
            let tracked = &self.tracked[&key];
            match self.apply_changes(tracked, now.stamp) {
                (Some(after), results) if tracked.record.as_deref() != Some(&after) => {
                    let asked_at = tracked.batch_run().map(|run| run.asked_at(&after));
                    writes.push(Write {
                        before: tracked.record.clone(),
                        after,
                        was_read: tracked.others.is_some(),
                        asked_at,
                    });
                    applied.push(results);
                }
                (_, results) => self.complete_changes(now, &key, results, None),
            }
        }

        let (me, account) = (self.shared.id, Arc::clone(&self.shared.account));
        if self.conditions.phase != Phase::Running {
            // It claims nothing more, so it must not wait for a command that has no owner.
            (self.writer.recovers, self.writer.serves) = (false, false);
        }
        let store = Store::new(script, writes, self.writer);
        script.write(claims::quarantine(me, &std::mem::take(&mut self.damaged)));
        let new_ids = store
            .writes()
            .iter()
            .flat_map(Write::new_command_ids)
            .map(indexable);
        let matching = self.frames.write(script, account.id, now.stamp, new_ids);
        let load = LoadKeys::new(script, &account, &loading);
        let silent_since = if options.may_expire_peers {
            now.stamp - OWNER_TIMEOUT
        } else {
            Stamp::default()
        };
        let watched = options.watches.then(|| {
            script.read(load::select_changed(
                self.watched(options),
                me,
                silent_since,
            ))
        });
        let counts_own = options.counts_own && !matches!(self.conditions.phase, Phase::Stopped(_));
        let owned = counts_own.then(|| {
            let is_mine = |record: Option<&Record>| {
                usize::from(record.is_some_and(|it| it.owner == Some(me)))
            };
            let gained: usize = store
                .writes()
                .iter()
                .map(|write| is_mine(Some(&write.after)))
                .sum();
            let lost: usize = store
                .writes()
                .iter()
                .map(|write| is_mine(write.before.as_deref()))
                .sum();
            script.read(load::select_owned_unless(
                me,
                self.own_records().count() + gained - lost,
            ))
        });
        CommandQueries {
            applied,
            store,
            loading,
            load,
            matching,
            watched: watched.unwrap_or(Output::Empty),
            owned: owned.unwrap_or(Output::Empty),
            may_expire_peers: options.may_expire_peers,
        }
    }

    /// The row as the queued changes leave it, and what becomes of each.
    fn apply_changes(
        &self,
        tracked: &KeyState,
        now: Stamp,
    ) -> (Option<Record>, Vec<Result<(), Error>>) {
        let me = self.shared.id;
        let mut row = tracked.record.as_deref().cloned();
        let apply = |change: &Change| {
            match (change, &mut row) {
                (Change::Call(call), row) => {
                    return call.apply(row, tracked, self.shared.account.id, me);
                }
                (_, None) => {}
                (Change::TakeOver, Some(record)) => record.owner = record.is_open().then_some(me),
                (Change::GiveUp(reason), Some(record)) => record.give_up(reason.clone(), now),
                (Change::Attempt(attempt), Some(record)) => {
                    record.begin_attempt(me, *attempt, self.limits.resend_window, now);
                }
                (
                    Change::Reply {
                        generation,
                        attempt,
                        reply,
                    },
                    Some(record),
                ) => {
                    record.handle_reply(*generation, *attempt, reply, now);
                }
                (Change::Frame(frame, _), Some(record)) => {
                    if let Ok(settlement) = Settlement::decode(&frame.json) {
                        record.handle_frame(&settlement, frame.received_at, now);
                    }
                }
            }
            Ok(())
        };
        let results = tracked.changes.iter().map(apply).collect();
        (row, results)
    }

    pub(in crate::worker) fn finish(
        &mut self,
        queries: CommandQueries,
        results: &mut Results,
        now: Now,
        stopwatch: Stopwatch,
    ) -> RoundOutcome {
        let mut outcome = RoundOutcome::default();
        self.may_expire_peers = queries.may_expire_peers;
        for ((key, stored), applied) in queries
            .store
            .finish(results)
            .into_iter()
            .zip(queries.applied)
        {
            if let Some(record) = stored {
                outcome.has_progressed = true;
                outcome.has_queued_verdicts |= self.writer.has_verdict_queue && !record.is_open();
                self.set_record(record);
                self.complete_changes(now, &key, applied, Some((results.now, stopwatch)));
            } else {
                self.reload(now, &key);
            }
        }
        // In the order of the reads, so that no row is replaced by an older one.
        self.handle_matches(
            now,
            settlements::decode_matches(results.take(queries.matching.matches)),
        );
        let mut key_rows = queries.load.finish(results, &self.shared.account);
        for key in queries.loading {
            let rows = key_rows.remove(&key).unwrap_or_default();
            let Some(tracked) = self.tracked.get_mut(&key) else {
                continue;
            };
            (tracked.others, tracked.needs_load) = (Some(rows.others), false);
            match rows.own {
                Some(loaded) => self.set_loaded(now, loaded),
                None if tracked.record.is_some() => {
                    self.fail_damaged(now, &key, &crate::database::unreadable("key"));
                }
                None => {}
            }
            self.resume(now, &key);
        }
        for loaded in Loaded::decode_all(results.take(queries.watched)) {
            let key = Arc::clone(&loaded.key);
            outcome.has_progressed = true;
            self.set_loaded(now, loaded);
            self.resume(now, &key);
        }
        self.handle_owned(now, results, queries.owned);
        outcome
    }

    /// Acts on changes that are now in the row: it answers calls, and queues the POST of an
    /// attempt. `committed` holds the times of the write, if there was one.
    fn complete_changes(
        &mut self,
        now: Now,
        key: &Key,
        results: Vec<Result<(), Error>>,
        committed: Option<(Stamp, Stopwatch)>,
    ) {
        let has_call = |tracked: &KeyState| {
            tracked
                .changes
                .iter()
                .any(|it| matches!(it, Change::Call(_)))
        };
        if self
            .tracked
            .get(key)
            .is_some_and(|tracked| tracked.tracking.is_some() && has_call(tracked))
        {
            // If the row has ended the current tracking, finish that first, so that the new callers
            // do not get its result.
            self.step(now, key);
        }
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        let changes: Vec<_> = tracked.changes.drain(..results.len()).collect();
        for (change, result) in changes.into_iter().zip(results) {
            match (change, committed) {
                (Change::Call(call), _) => self.answer(call, result),
                (Change::Attempt(attempt), Some((at, stopwatch))) => {
                    let key = Arc::clone(key);
                    self.committed.push_back(Committed {
                        key,
                        attempt,
                        at,
                        stopwatch,
                    });
                }
                (Change::Attempt(attempt), None) => self.abort_attempt(now, key, attempt),
                (Change::Frame(_, Some(row)), _) => self.frames.handle_applied(row),
                _ => {}
            }
        }
        self.resume(now, key);
    }

    /// Reads the row again, because the copy in memory may be stale. The key's changes wait until
    /// then.
    fn reload(&mut self, now: Now, key: &Key) {
        self.drop_decisions(now, key);
        self.tracked.entry(Arc::clone(key)).or_default().needs_load = true;
        self.mark_dirty(key);
        self.step(now, key);
    }

    fn drop_decisions(&mut self, now: Now, key: &Key) {
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        let dropped: Vec<_> = tracked
            .changes
            .extract_if(.., |change| change.is_decision())
            .collect();
        for change in dropped {
            if let Change::Attempt(attempt) = change {
                self.abort_attempt(now, key, attempt);
            }
        }
    }

    fn set_record(&mut self, record: Arc<Record>) {
        self.frames.handle_record(&record);
        if record.request.origin == Origin::Batch && record.owner == Some(self.shared.id) {
            self.batch_role = BatchRole::Sender;
        }
        let tracked = self.tracked.entry(Arc::clone(&record.key)).or_default();
        tracked.owner_is_live &= record.owner.is_some();
        tracked.record = Some(record);
    }

    /// Replaces the copy in memory by a row that was read. The caller then calls `step` for the
    /// key.
    pub(super) fn set_loaded(&mut self, now: Now, loaded: Loaded) {
        let Loaded {
            key,
            record,
            owner_seen_at,
            has_verdict_queue,
            batch_cancelled_at,
            ..
        } = loaded;
        self.writer.has_verdict_queue = has_verdict_queue;
        let record = match record {
            Ok(record) => record,
            Err(damage) => return self.fail_damaged(now, &key, &damage),
        };
        self.cancelled_batches
            .extend(record.request.batch.clone().zip(batch_cancelled_at));
        self.drop_decisions(now, &key);
        let is_heard_of = owner_seen_at.is_some_and(|at| at.age(now.stamp) < OWNER_TIMEOUT);
        self.tracked.entry(key).or_default().owner_is_live = is_heard_of || !self.may_expire_peers;
        self.set_record(record);
    }

    /// Continues with a key whose row is known. An open command that this worker owns is always
    /// tracked.
    fn resume(&mut self, now: Now, key: &Key) {
        let Some(tracked) = self.tracked.get(key) else {
            return;
        };
        let is_mine = tracked
            .record
            .as_ref()
            .is_some_and(|it| it.owner == Some(self.shared.id));
        let needs_tracking = is_mine && tracked.tracking.is_none() && tracked.changes.is_empty();
        if !tracked.changes.is_empty() {
            self.mark_dirty(key);
        } else if needs_tracking {
            self.tracking(key, BatchRun::default());
        }
        self.step(now, key);
    }

    /// Fails all who wait on a key whose row is damaged or gone.
    fn fail_damaged(&mut self, now: Now, key: &Key, damage: &LedgerError) {
        let damage = self.shared.database.locate(damage.clone());
        tracing::warn!(error = %damage, "the entry {key:?} is left as it is");
        self.damaged.push(Arc::clone(key));
        self.drop_decisions(now, key);
        self.finish_tracking(now, key, Err(damage.clone()));
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        (tracked.record, tracked.others, tracked.needs_load) = (None, None, false);
        for change in std::mem::take(&mut tracked.changes) {
            if let Change::Call(call) = change {
                self.answer(call, Err(damage.clone().into()));
            }
        }
    }

    /// Reads again each row on which the ledger and this worker disagree: one that an operator has
    /// cancelled, say, or one that it got in a commit that seemed to fail.
    fn handle_owned(&mut self, now: Now, results: &mut Results, owned: Output) {
        let rows = results.decode(owned, |mut row| {
            Ok(row
                .take::<Option<Key>>("key")?
                .zip(row.take::<Option<i64>>("version")?))
        });
        if rows.is_empty() {
            return;
        }
        let mut stored: HashMap<Key, i64> = rows.into_iter().flatten().collect();
        let changed = self
            .own_records()
            .filter(|record| stored.remove(&record.key) != Some(record.version));
        let changed: Vec<_> = changed.map(|record| Arc::clone(&record.key)).collect();
        let unknown = stored
            .into_keys()
            .filter(|_| self.conditions.phase == Phase::Running);
        for key in changed.into_iter().chain(unknown.collect::<Vec<_>>()) {
            self.reload(now, &key);
        }
    }

    /// `error` is set once the ledger's patience has ended: callers then get it.
    pub(in crate::worker) fn handle_failure(
        &mut self,
        queries: CommandQueries,
        now: Now,
        error: Option<&LedgerError>,
    ) {
        self.frames.handle_failure(queries.matching);
        let written = queries
            .store
            .writes()
            .iter()
            .map(|write| Arc::clone(&write.after.key));
        for key in written.chain(queries.loading).collect::<Vec<_>>() {
            self.reload(now, &key);
        }
        let Some(error) = error else { return };
        for key in self.dirty.clone() {
            let Some(tracked) = self.tracked.get_mut(&key) else {
                continue;
            };
            let calls: Vec<_> = tracked
                .changes
                .extract_if(.., |change| matches!(change, Change::Call(_)))
                .collect();
            for change in calls {
                if let Change::Call(call) = change {
                    self.answer(call, Err(error.clone().into()));
                }
            }
            self.step(now, &key);
        }
    }

    pub(in crate::worker) fn write_shutdown(&mut self, script: &mut Script) {
        self.frames.write_deletions(script);
    }
}
