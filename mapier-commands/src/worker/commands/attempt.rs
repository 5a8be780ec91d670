//! Step 3: an attempt is written to the ledger, and only then is its POST sent.

use std::sync::Arc;

use super::{Change, Commands, Priority};
use crate::key::{Key, unique_number};
use crate::pacer::{Demand, Ready};
use crate::record::{AttemptId, Origin, Record, Reply, Stage};
use crate::stamp::{Stamp, Stopwatch};
use crate::tracker::{Conditions, Phase};
use crate::worker::Now;
use crate::worker::post::{Post, Posted};

/// On a fast line, attempts are written ahead of their POSTs, so that each round carries more. This
/// many times the limit on POSTs can be written or under way.
const FAST_LINE_ATTEMPTS: usize = 8;

/// An attempt that is in the ledger, and whose POST has not begun.
pub(super) struct Committed {
    pub(super) key: Key,
    pub(super) attempt: AttemptId,
    /// The ledger's time at the commit.
    pub(super) at: Stamp,
    /// Started before the commit.
    pub(super) stopwatch: Stopwatch,
}

impl Commands {
    /// What this worker uses and wants of the window. Calls that are not yet recorded count too,
    /// which saves them a round.
    pub(in crate::worker) fn demand(&mut self, now: Now) -> Demand {
        let ready = self.ready(now, self.submitted);
        self.pacer.demand(now.stamp, ready)
    }

    /// Asks for room in the same round that claims a command, so that the next round can attempt it.
    pub(in crate::worker) fn expect_command(&mut self) {
        self.submitted[0] = self.submitted[0].max(1);
    }

    /// Queues an attempt for as many ready commands as the pacer allows.
    pub(in crate::worker) fn start_attempts(&mut self, now: Now, peers: &[Demand]) {
        let allowance = self
            .pacer
            .allowance(now.stamp, self.ready(now, [0; 2]), peers);
        let resends = std::iter::repeat_n([Priority::Resend; 2], allowance.resends);
        let firsts = std::iter::repeat_n(
            [Priority::Single, Priority::BatchRow],
            allowance.first_attempts,
        );
        let mut attempt = None;
        for priorities in resends.chain(firsts) {
            let Some(key) = priorities
                .into_iter()
                .find_map(|priority| self.queues.first_ready(priority))
            else {
                continue;
            };
            let Some(tracked) = self.tracked.get_mut(&key) else {
                continue;
            };
            // An id need only differ among the attempts of one command.
            let attempt = *attempt.get_or_insert_with(unique_number);
            self.pacer.start(
                now.stamp,
                &mut tracked.slot,
                priorities[0] == Priority::Resend,
            );
            tracked.attempt = Some(attempt);
            self.attempts += 1;
            self.change(&key, Change::Attempt(attempt));
            self.step(now, &key);
        }
    }

    /// The commands that could start if the pacer let them, with `more` singles and batch rows.
    fn ready(&self, now: Now, more: [usize; 2]) -> Ready {
        let Conditions {
            phase,
            outage,
            hold_until,
        } = &self.conditions;
        if outage.is_some() || now.moment < *hold_until || matches!(phase, Phase::Stopped(_)) {
            return Ready::default();
        }
        let most_attempts = if self.is_fast_line() {
            FAST_LINE_ATTEMPTS * self.concurrency
        } else {
            self.concurrency
        };
        let mut slots = most_attempts.saturating_sub(self.attempts);
        let mut take = |wanted: usize| {
            let taken = wanted.min(slots);
            slots -= taken;
            taken
        };
        let is_paused = self.pacer.pause_cause().is_some();
        Ready {
            resends: take(self.queues.ready(Priority::Resend)),
            singles: take(self.queues.ready(Priority::Single) + more[0]),
            batch_rows: take(self.queues.ready(Priority::BatchRow) + more[1]),
            has_doubts: is_paused
                && self
                    .own_records()
                    .any(|record| record.stage() == Stage::Attempted),
        }
    }

    /// The next POST to begin, if one waits and fewer than the limit are `under_way`. Attempts that
    /// may no longer be sent are aborted.
    pub(in crate::worker) fn next_post(&mut self, now: Now, under_way: usize) -> Option<Post> {
        while under_way < self.concurrency
            && let Some(committed) = self.committed.pop_front()
        {
            if let Some(post) = self.post_if_allowed(now, &committed) {
                return Some(post);
            }
            self.abort_attempt(now, &committed.key, committed.attempt);
            self.step(now, &committed.key);
        }
        None
    }

    /// The row, the phase, the pace or the lanes may have changed since the attempt was started.
    fn post_if_allowed(&mut self, now: Now, committed: &Committed) -> Option<Post> {
        let tracked = self.tracked.get_mut(&committed.key)?;
        let (record, tracking) = (tracked.record.as_ref()?, tracked.tracking.as_mut()?);
        let first_attempt_at = record.latest.first_attempt_at?;
        let is_in_row = record.is_open() && record.latest.in_flight == Some(committed.attempt);
        let may_begin = record.latest.in_doubt || self.conditions.phase.starts_commands();
        if !is_in_row || !may_begin || !self.pacer.confirm(now.stamp, &tracked.slot) {
            return None;
        }
        let window_left = first_attempt_at
            .left_of(self.limits.resend_window, committed.at)
            .saturating_sub(committed.stopwatch.elapsed());
        let window_ends = now.moment + window_left;
        Some(Post {
            record: Arc::clone(record),
            attempt: committed.attempt,
            timeout: (tracking.tracker).handle_committed(
                now.moment,
                window_ends,
                &self.conditions,
            )?,
        })
    }

    /// Gives up an attempt before its POST is sent. The attempt may be in the row already, so a
    /// reply that says "not sent" is recorded.
    pub(super) fn abort_attempt(&mut self, now: Now, key: &Key, attempt: AttemptId) {
        let Some(tracked) = self.tracked.get_mut(key) else {
            return;
        };
        let generation = tracked
            .record
            .as_ref()
            .map_or(0, |record| record.latest.generation);
        if let Some(tracking) = &mut tracked.tracking {
            tracking
                .tracker
                .handle_not_committed(now.moment, fastrand::f64());
        }
        self.pacer.release(now.stamp, &mut tracked.slot);
        let reply = Reply::Deferred {
            cause: "the POST was held back".to_owned(),
        };
        self.end_attempt(key, generation, attempt, reply);
        self.mark_dirty(key);
    }

    pub(in crate::worker) fn handle_posted(
        &mut self,
        now: Now,
        posted: Posted,
        has_own_lane: bool,
    ) {
        let Posted { post, reply, pause } = posted;
        let Record {
            key,
            latest,
            request,
            ..
        } = &*post.record;
        if let Some(tracked) = self.tracked.get_mut(key)
            && let Some(tracking) = &mut tracked.tracking
        {
            tracking
                .tracker
                .handle_reply(now.moment, &reply, fastrand::f64());
            self.pacer
                .handle_reply(now.stamp, &mut tracked.slot, &reply);
        }
        let mut awaits_settlement = false;
        if let Reply::Queued { command_id, .. } = &reply {
            self.frames.expect(command_id, key);
            awaits_settlement = self.is_fast_line()
                && has_own_lane
                && request.origin == Origin::Batch
                && !self.frames.was_just_stored(command_id);
        }
        self.end_attempt(key, latest.generation, post.attempt, reply);
        if awaits_settlement {
            self.defer(now, key);
        } else {
            self.mark_dirty(key);
        }
        self.step(now, key);
        if let Some(pause) = pause {
            let hold_until = self.conditions.hold_until.max(now.moment + pause);
            self.set_conditions(
                now,
                Conditions {
                    hold_until,
                    ..self.conditions.clone()
                },
            );
        }
    }

    /// Queues the reply as a change. The caller decides when that is written.
    fn end_attempt(&mut self, key: &Key, generation: u32, attempt: AttemptId, reply: Reply) {
        self.attempts -= 1;
        let tracked = self.tracked.entry(Arc::clone(key)).or_default();
        tracked.attempt = None;
        tracked.changes.push(Change::Reply {
            generation,
            attempt,
            reply,
        });
    }
}
