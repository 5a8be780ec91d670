//! Second, a command waits: for the earlier ones of its conversation, and then among those that are ready.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Change, Tracked};
use crate::key::Key;
use crate::record::{Origin, Record, Reply, Request, Stage};
use crate::stamp::Stamp;

/// Tells apart the batches that one client runs, by the time at which each began. Single messages and
/// claimed commands have the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope(pub(crate) Stamp);

impl Scope {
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
pub(super) enum Class {
    Resend,
    Single,
    BatchRow,
}

/// The commands that keep their order: those of one conversation, among the single messages or
/// within one batch.
#[derive(Clone, PartialEq, Eq, Hash)]
struct LineId {
    conversation: Arc<str>,
    scope: Scope,
    batch: Option<Arc<str>>,
    is_of_batch: bool,
}

/// A command's time and row. All workers use this one order, so none can wait for another in a circle.
type Order = (Stamp, i64);

/// Where a command that is still to be posted stands. One that another worker owns stands in line too.
#[derive(Clone, PartialEq)]
pub(super) struct Standing {
    line: Option<LineId>,
    order: Order,
    /// Its class and its rank there, if only its line can hold it back.
    ready: Option<(Class, Order)>,
}

impl Standing {
    pub(super) fn of(tracked: &Tracked, is_ready: bool) -> Option<Self> {
        let mut changes = tracked.changes.iter();
        let (Some(run), Some(record)) = (&tracked.run, &tracked.record) else {
            // An offer keeps its place while it is being recorded.
            let (offer, scope) = changes.find_map(|change| match change {
                Change::Call(call) => Some((call.offer.as_ref()?, call.scope)),
                _ => None,
            })?;
            return Some(Self {
                line: line_id(&offer.request, scope),
                order: (offer.request.due_at, 0),
                ready: None,
            });
        };
        // With its 202 in hand it is past posting, so the next attempt can share the commit of that reply.
        if changes.any(|change| {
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
        let waiting = (record.request.due_at, record.id);
        let (order, ready) = match record.stage() {
            Stage::Queued | Stage::Closed => return None,
            // Commands in doubt take turns, and nothing overtakes them.
            Stage::Attempted => (
                (Stamp(0), record.id),
                (
                    Class::Resend,
                    (Stamp(run.tracker.attempts().into()), record.id),
                ),
            ),
            Stage::Recorded if record.request.is_batch_row() => {
                (waiting, (Class::BatchRow, waiting))
            }
            Stage::Recorded => (waiting, (Class::Single, waiting)),
        };
        Some(Self {
            line: line_id(&record.request, run.scope),
            order,
            ready: is_ready.then_some(ready),
        })
    }
}

fn line_id(request: &Request, scope: Scope) -> Option<LineId> {
    Some(LineId {
        conversation: Arc::clone(request.conversation.as_ref()?),
        scope,
        batch: request.batch.clone(),
        is_of_batch: request.origin == Origin::Batch,
    })
}

#[derive(Default)]
pub(super) struct Lines {
    standings: HashMap<Key, Standing>,
    by_id: HashMap<LineId, BTreeSet<(Order, Key)>>,
    /// By class: the commands that are ready and first in their line.
    ready: [BTreeSet<(Order, Key)>; 3],
}

impl Lines {
    pub(super) fn ready(&self, class: Class) -> usize {
        self.ready[class as usize].len()
    }

    pub(super) fn first_ready(&self, class: Class) -> Option<Key> {
        self.ready[class as usize]
            .first()
            .map(|(_, key)| Arc::clone(key))
    }

    pub(super) fn set(&mut self, key: &Key, standing: Option<Standing>) {
        if self.standings.get(key) == standing.as_ref() {
            return;
        }
        self.list(key, false);
        if let Some(Standing {
            line: Some(id),
            order,
            ..
        }) = self.standings.remove(key)
        {
            self.change_line(&id, |line| _ = line.remove(&(order, Arc::clone(key))));
        }
        let Some(standing) = standing else { return };
        let (line, order) = (standing.line.clone(), standing.order);
        self.standings.insert(Arc::clone(key), standing);
        match line {
            Some(id) => self.change_line(&id, |line| _ = line.insert((order, Arc::clone(key)))),
            None => self.list(key, true),
        }
    }

    /// Changes a line, and keeps its first command, and no other, among those that are ready.
    fn change_line(&mut self, id: &LineId, change: impl FnOnce(&mut BTreeSet<(Order, Key)>)) {
        let first = |line: &BTreeSet<(Order, Key)>| line.first().map(|(_, key)| Arc::clone(key));
        let line = self.by_id.entry(id.clone()).or_default();
        let before = first(line);
        change(line);
        let after = first(line);
        if before == after {
            return;
        }
        if let Some(key) = before {
            self.list(&key, false);
        }
        match after {
            Some(key) => self.list(&key, true),
            None => drop(self.by_id.remove(id)),
        }
    }

    fn list(&mut self, key: &Key, is_listed: bool) {
        if let Some((class, rank)) = self.standings.get(key).and_then(|standing| standing.ready) {
            let (ready, entry) = (&mut self.ready[class as usize], (rank, Arc::clone(key)));
            _ = if is_listed {
                ready.insert(entry)
            } else {
                ready.remove(&entry)
            };
        }
    }
}
