//! Step 2: a command waits, first in its conversation's queue, and then among the commands that are
//! ready.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Change, KeyState};
use crate::key::Key;
use crate::record::{Origin, Record, Reply, Request, Stage};
use crate::stamp::Stamp;

/// Tells apart the batches that one client runs, by the time at which each began. Single messages and
/// claimed commands have the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct BatchRun(pub(crate) Stamp);

impl BatchRun {
    /// When the command was asked for. A cancellation of its batch since then applies to it.
    pub(super) fn asked_at(self, record: &Record) -> Stamp {
        if self != Self::default() {
            self.0
        } else if record.tries > 1 {
            record.request.due_at
        } else {
            record.request.recorded_at
        }
    }
}

/// The kinds of command that are ready, in the order in which they go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Priority {
    Resend,
    Single,
    BatchRow,
}

/// The commands that keep their order: those of one conversation, among the single messages or
/// within one batch.
#[derive(Clone, PartialEq, Eq, Hash)]
struct QueueId {
    conversation: Arc<str>,
    batch_run: BatchRun,
    batch: Option<Arc<str>>,
    is_of_batch: bool,
}

/// A command's time and row.
///
/// The time is the recorded one, which is the same for all workers. The rows of a batch that this worker
/// runs go by when it read them instead: two processes that run one batch each record some of its rows,
/// and their times do not follow the file's order.
type Order = (Stamp, i64);

/// The place of a command that is still to be posted. One that another worker owns has a place too.
#[derive(Clone, PartialEq)]
pub(super) struct QueuePosition {
    queue: Option<QueueId>,
    order: Order,
    /// Its priority and its rank within that, if nothing but its queue holds it back.
    ready: Option<(Priority, Order)>,
}

impl QueuePosition {
    pub(super) fn of(tracked: &KeyState, is_ready: bool) -> Option<Self> {
        let (Some(tracking), Some(record)) = (&tracked.tracking, &tracked.record) else {
            // A submitted command has a place before it is recorded.
            let (submission, batch_run) = tracked.submitted()?;
            let order = (submission.request.due_at, 0);
            return Some(Self {
                queue: queue_id(&submission.request, batch_run),
                order,
                ready: is_ready.then_some((Priority::BatchRow, order)),
            });
        };
        // Once its 202 has come it leaves the queue, so that the next attempt need not wait for
        // that reply's commit.
        if tracked.changes.iter().any(|change| {
            matches!(
                change,
                Change::Reply {
                    reply: Reply::Queued { .. },
                    ..
                }
            )
        }) {
            return None;
        }
        let read_at = (tracking.read_at).filter(|_| record.request.origin == Origin::Batch);
        let waiting = (read_at.unwrap_or(record.request.due_at), record.id);
        let (order, ready) = match record.stage() {
            Stage::Queued | Stage::Closed => return None,
            // A command in doubt is first in its queue. Among such commands, the one with the
            // fewest attempts goes first.
            Stage::Attempted => (
                (Stamp(0), record.id),
                (
                    Priority::Resend,
                    (Stamp(tracking.tracker.attempts().into()), record.id),
                ),
            ),
            Stage::Recorded if record.request.is_batch_row() => {
                (waiting, (Priority::BatchRow, waiting))
            }
            Stage::Recorded => (waiting, (Priority::Single, waiting)),
        };
        Some(Self {
            queue: queue_id(&record.request, tracking.batch_run),
            order,
            ready: is_ready.then_some(ready),
        })
    }
}

fn queue_id(request: &Request, batch_run: BatchRun) -> Option<QueueId> {
    Some(QueueId {
        conversation: Arc::clone(request.conversation.as_ref()?),
        batch_run,
        batch: request.batch.clone(),
        is_of_batch: request.origin == Origin::Batch,
    })
}

/// The commands that are still to be posted, by conversation. Only the first of each queue can be
/// ready.
#[derive(Default)]
pub(super) struct ConversationQueues {
    positions: HashMap<Key, QueuePosition>,
    by_id: HashMap<QueueId, BTreeSet<(Order, Key)>>,
    /// By priority: the commands that are ready and first in their queues.
    ready: [BTreeSet<(Order, Key)>; 3],
}

impl ConversationQueues {
    pub(super) fn ready(&self, priority: Priority) -> usize {
        self.ready[priority as usize].len()
    }

    pub(super) fn first_ready(&self, priority: Priority) -> Option<Key> {
        self.ready[priority as usize]
            .first()
            .map(|(_, key)| Arc::clone(key))
    }

    pub(super) fn set(&mut self, key: &Key, position: Option<QueuePosition>) {
        if self.positions.get(key) == position.as_ref() {
            return;
        }
        self.set_ready(key, false);
        if let Some(QueuePosition {
            queue: Some(id),
            order,
            ..
        }) = self.positions.remove(key)
        {
            self.change_queue(&id, |queue| _ = queue.remove(&(order, Arc::clone(key))));
        }
        let Some(position) = position else { return };
        let (queue, order) = (position.queue.clone(), position.order);
        self.positions.insert(Arc::clone(key), position);
        match queue {
            Some(id) => self.change_queue(&id, |queue| _ = queue.insert((order, Arc::clone(key)))),
            None => self.set_ready(key, true),
        }
    }

    /// Changes a queue, and keeps its first command, and no other, among those that are ready.
    fn change_queue(&mut self, id: &QueueId, change: impl FnOnce(&mut BTreeSet<(Order, Key)>)) {
        let first = |queue: &BTreeSet<(Order, Key)>| queue.first().map(|(_, key)| Arc::clone(key));
        let queue = self.by_id.entry(id.clone()).or_default();
        let before = first(queue);
        change(queue);
        let after = first(queue);
        if before == after {
            return;
        }
        if let Some(key) = before {
            self.set_ready(&key, false);
        }
        match after {
            Some(key) => self.set_ready(&key, true),
            None => drop(self.by_id.remove(id)),
        }
    }

    fn set_ready(&mut self, key: &Key, is_ready: bool) {
        if let Some((priority, rank)) = self.positions.get(key).and_then(|position| position.ready)
        {
            let (ready, entry) = (&mut self.ready[priority as usize], (rank, Arc::clone(key)));
            _ = if is_ready {
                ready.insert(entry)
            } else {
                ready.remove(&entry)
            };
        }
    }
}
