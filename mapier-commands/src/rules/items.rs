//! The durable queues: an item is stored once, leased to one worker at a time, and acknowledged.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::Owner;
use crate::key::digest;
use crate::ledger::txn::{Listed, PAGE, Record, Txn};
use crate::stamp::{CLOCK_SLACK, Stamp};
use crate::store::{Cursor, LedgerError, Table};

/// How long a finished item is known again, so that a slower worker's copy is not stored anew.
const REMEMBERED: Duration = Duration::from_secs(3600);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Item {
    queue: String,
    pub(crate) id: String,
    pub(crate) stored_at: Stamp,
    changed_at: Stamp,
    pub(crate) tries: u32,
    state: State,
    /// Erased when the item is acknowledged.
    pub(crate) content: Content,
}

/// An event as it came, or an entry's record under the name of its row.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Content {
    pub(crate) name: String,
    pub(crate) frame_id: Option<String>,
    pub(crate) data: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Waiting { until: Stamp },
    Leased { to: Owner, until: Stamp },
    Parked,
    Done,
}

impl Record for Item {
    const TABLE: Table = Table::Items;

    fn place(&self) -> Option<(String, i64)> {
        let queue = &self.queue;
        Some(match self.state {
            State::Waiting { until } => (format!("{queue}/waiting"), until.0),
            State::Leased { until, .. } => (format!("{queue}/leased"), until.0),
            State::Parked => (format!("{queue}/parked"), self.changed_at.0),
            State::Done => (FINISHED.to_owned(), self.changed_at.0),
        })
    }
}

/// The list of rows that are kept only to know a copy, ranked by when they were finished.
pub(crate) const FINISHED: &str = "finished";

/// A row of that list, whatever else it holds.
#[derive(Serialize, Deserialize)]
struct Finished {}

impl Record for Finished {
    const TABLE: Table = Table::Items;
}

impl Item {
    pub(crate) fn row(&self) -> String {
        row(&self.queue, &self.id)
    }

    /// How long until it can be leased. A change dated ahead of the clock is no reason to wait.
    fn due_in(&self, now: Stamp) -> Duration {
        match self.state {
            State::Waiting { until } | State::Leased { until, .. }
                if self.changed_at <= now + CLOCK_SLACK =>
            {
                until.ahead_of(now)
            }
            _ => Duration::ZERO,
        }
    }
}

pub(crate) fn queue_name(account: &str, name: &str) -> String {
    format!("{account}/{}", &digest(&[name])[..12])
}

pub(crate) fn row(queue: &str, id: &str) -> String {
    format!("{queue}/{id}")
}

fn save(txn: &mut Txn<'_>, mut item: Item, state: State) -> Arc<Item> {
    txn.news.queues |= matches!(state, State::Waiting { .. });
    if state == State::Done {
        item.content = Content::default();
    }
    txn.put(
        &item.row(),
        Item {
            state,
            changed_at: txn.now,
            ..item
        },
    )
}

/// Stores an item unless the queue has had it.
pub(crate) fn push(
    txn: &mut Txn<'_>,
    queue: String,
    id: &str,
    content: &Content,
) -> Result<(), LedgerError> {
    if txn.get::<Item>(&row(&queue, id))?.is_none() {
        let (now, state) = (txn.now, State::Waiting { until: txn.now });
        save(
            txn,
            Item {
                queue,
                id: id.to_owned(),
                stored_at: now,
                changed_at: now,
                tries: 0,
                state,
                content: content.clone(),
            },
            state,
        );
    }
    Ok(())
}

/// A request for items. It remembers what it got, in case it must run again.
pub(crate) struct Lease {
    pub(crate) queue: String,
    pub(crate) to: Owner,
    pub(crate) limit: usize,
    pub(crate) term: Duration,
    pub(crate) max_tries: Option<u32>,
    pub(crate) granted: Vec<String>,
}

impl Lease {
    /// The items that are due, oldest first; and if there are none, when one will be.
    pub(crate) fn grant(
        &mut self,
        txn: &mut Txn<'_>,
    ) -> Result<(Vec<Arc<Item>>, Duration), LedgerError> {
        let mut leased = Vec::new();
        for row in &self.granted {
            leased
                .extend(txn.get::<Item>(row)?.filter(
                    |item| matches!(item.state, State::Leased { to, .. } if to == self.to),
                ));
        }
        let mut wait = Duration::MAX;
        if !leased.is_empty() {
            return Ok((leased, wait));
        }
        for list in ["leased", "waiting"] {
            let list = format!("{}/{list}", self.queue);
            for listed in txn.scan::<Item>(Some(&list), Cursor::START, self.limit - leased.len())? {
                let mut item = Arc::unwrap_or_clone(listed.record);
                let due_in = item.due_in(txn.now);
                wait = wait.min(due_in);
                if !due_in.is_zero() {
                    break;
                } else if self.max_tries.is_some_and(|max| item.tries >= max) {
                    tracing::warn!(
                        id = item.id,
                        tries = item.tries,
                        "an item was never acknowledged, and is parked"
                    );
                    save(txn, item, State::Parked);
                } else {
                    item.tries = item.tries.saturating_add(1);
                    let until = txn.now + self.term;
                    leased.push(save(txn, item, State::Leased { to: self.to, until }));
                }
            }
        }
        self.granted.extend(leased.iter().map(|item| item.row()));
        self.granted.sort_unstable();
        self.granted.dedup();
        Ok((leased, wait))
    }
}

/// What the holder of a lease decides.
#[derive(Clone, Copy)]
pub(crate) enum Decision {
    Acknowledge,
    Renew(Duration),
    RetryAfter(Duration),
}

/// Returns whether the lease was still held. An acknowledgement counts even if it was not: the
/// work is done.
pub(crate) fn decide(
    txn: &mut Txn<'_>,
    row: &str,
    holder: Owner,
    decision: Decision,
) -> Result<bool, LedgerError> {
    let Some(item) = txn.get::<Item>(row)? else {
        return Ok(false);
    };
    let is_held = matches!(item.state, State::Leased { to, .. } if to == holder);
    let state = match decision {
        Decision::Acknowledge if item.state != State::Done => State::Done,
        Decision::Renew(term) if is_held => State::Leased {
            to: holder,
            until: txn.now + term,
        },
        Decision::RetryAfter(delay) if is_held => State::Waiting {
            until: txn.now + delay,
        },
        _ => return Ok(false),
    };
    save(txn, Arc::unwrap_or_clone(item), state);
    Ok(is_held)
}

/// Offers again, in their old place, the items of workers that are gone.
pub(crate) fn free_leases(
    txn: &mut Txn<'_>,
    queue: &str,
    is_gone: impl Fn(i64) -> bool,
) -> Result<(), LedgerError> {
    txn.walk::<Item>(
        &format!("{queue}/leased"),
        |txn, Listed { record: item, .. }| {
            if matches!(item.state, State::Leased { to, .. } if is_gone(to.0)) {
                let until = item.stored_at.min(txn.now);
                save(txn, Arc::unwrap_or_clone(item), State::Waiting { until });
            }
            Ok(true)
        },
    )
}

pub(crate) fn parked(
    txn: &mut Txn<'_>,
    queue: &str,
    limit: usize,
) -> Result<Vec<Arc<Item>>, LedgerError> {
    let parked = txn.scan(Some(&format!("{queue}/parked")), Cursor::START, limit)?;
    Ok(parked.into_iter().map(|listed| listed.record).collect())
}

/// Offers a parked item again, with a fresh count of tries. Returns whether it was parked.
pub(crate) fn unpark(txn: &mut Txn<'_>, row: &str) -> Result<bool, LedgerError> {
    let Some(item) = txn
        .get::<Item>(row)?
        .filter(|item| item.state == State::Parked)
    else {
        return Ok(false);
    };
    let until = txn.now;
    save(
        txn,
        Item {
            tries: 0,
            ..Arc::unwrap_or_clone(item)
        },
        State::Waiting { until },
    );
    Ok(true)
}

/// Deletes some finished rows that are past remembering. Returns whether more may be.
pub(crate) fn forget_finished(txn: &mut Txn<'_>) -> Result<bool, LedgerError> {
    let (before, mut forgotten) = (txn.now - REMEMBERED, 0);
    txn.walk::<Finished>(FINISHED, |txn, listed| {
        let is_past = listed.cursor.rank < before.0;
        if is_past {
            txn.delete::<Finished>(&listed.key);
            forgotten += 1;
        }
        Ok(is_past && forgotten < 10 * PAGE)
    })?;
    Ok(forgotten == 10 * PAGE)
}
