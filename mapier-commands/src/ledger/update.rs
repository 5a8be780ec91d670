//! Changes rows without a worker: it reads them, decides and writes, and repeats that for each row
//! that another process changed first.

use std::collections::HashSet;
use std::sync::Arc;

use super::load::{self, KeyRows, LoadKeys};
use super::store::{Store, Write, Writer};
use crate::database::{Database, Script};
use crate::entry::AccountRecord;
use crate::key::Key;
use crate::listeners::LEASE;
use crate::record::{Acceptance, OtherUses, Record, Submission};
use crate::stamp::Stamp;
use crate::{Error, LedgerError};

/// A key's current row, and what else is needed to decide how it changes.
pub(super) struct CurrentRow<'a> {
    pub(super) record: Option<&'a Record>,
    pub(super) now: Stamp,
    account: &'a AccountRecord,
    owner_is_live: bool,
    others: &'a OtherUses,
}

impl CurrentRow<'_> {
    /// The new record for a submission, with no owner. `None` if the existing record is the result.
    pub(super) fn accept(&self, submission: &Submission) -> Result<Option<Record>, Error> {
        let accepted = submission.accept(
            self.account.id,
            self.record,
            self.owner_is_live,
            self.others,
            None,
        )?;
        Ok(match accepted {
            Acceptance::Existing => None,
            Acceptance::New(record) => Some(*record),
        })
    }
}

/// The row as it ends up, and whether this call changed it.
pub(super) type Updated = Result<(Option<Arc<Record>>, bool), Error>;

/// Calls `decide` with the index of each key until its result is stored. `None` leaves the row as
/// it is. If a key is given twice, the second call sees the result of the first.
pub(super) async fn update(
    database: &Database,
    account: &AccountRecord,
    keys: Vec<Key>,
    mut decide: impl FnMut(usize, CurrentRow<'_>) -> Result<Option<Record>, Error>,
) -> Result<Vec<Updated>, LedgerError> {
    let keys = load::original_keys(database, Some(account.id), keys).await?;
    let mut outcomes: Vec<Option<Updated>> = vec![None; keys.len()];
    loop {
        let pending: Vec<_> = (0..keys.len())
            .filter(|index| outcomes[*index].is_none())
            .collect();
        if pending.is_empty() {
            return Ok(outcomes.into_iter().flatten().collect());
        }
        let mut script = Script::default();
        let wanted: Vec<_> = pending
            .iter()
            .map(|index| Arc::clone(&keys[*index]))
            .collect();
        let load = LoadKeys::new(&mut script, account, &wanted);
        let mut results = database.run(&script).await?;
        let key_rows = load.finish(&mut results, account);

        let (mut writes, mut written, mut busy) = (Vec::new(), Vec::new(), HashSet::new());
        let (nothing, now) = (KeyRows::default(), database.now());
        for index in pending {
            if busy.contains(&keys[index]) {
                continue;
            }
            let KeyRows { own, others } = key_rows.get(&keys[index]).unwrap_or(&nothing);
            let before = match own.as_ref().map(|own| own.record.clone()).transpose() {
                Ok(before) => before,
                Err(damage) => {
                    outcomes[index] = Some(Err(database.locate(damage).into()));
                    continue;
                }
            };
            let seen_at = own.as_ref().and_then(|own| own.owner_seen_at);
            let owner_is_live = seen_at.is_some_and(|at| at.age(now) < LEASE);
            match decide(
                index,
                CurrentRow {
                    record: before.as_deref(),
                    now,
                    account,
                    owner_is_live,
                    others,
                },
            ) {
                Ok(Some(after)) if before.as_deref() != Some(&after) => {
                    busy.insert(&keys[index]);
                    written.push(index);
                    writes.push(Write {
                        before,
                        after,
                        was_read: true,
                        asked_at: None,
                    });
                }
                decided => outcomes[index] = Some(decided.map(|_| (before, false))),
            }
        }
        if writes.is_empty() {
            continue;
        }
        let has_verdict_queue = (key_rows.values())
            .any(|rows| rows.own.as_ref().is_some_and(|own| own.has_verdict_queue));
        let mut script = Script::default();
        let store = Store::new(
            &mut script,
            writes,
            Writer {
                has_verdict_queue,
                ..Writer::default()
            },
        );
        let stored = store.finish(&mut database.run(&script).await?);
        for (index, (_, record)) in written.into_iter().zip(stored) {
            outcomes[index] = record.map(|record| Ok((Some(record), true)));
        }
    }
}
