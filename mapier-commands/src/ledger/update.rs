//! Changes rows for a caller that is no worker: read, decide, write, and again where another was first.

use std::collections::HashSet;
use std::sync::Arc;

use super::load::{self, Holdings, LoadKeys};
use super::store::{Store, Write, Writer};
use crate::database::{Database, Script};
use crate::entry::AccountRecord;
use crate::key::Key;
use crate::listeners::LEASE;
use crate::record::{Acceptance, Offer, Others, Record};
use crate::stamp::Stamp;
use crate::{Error, LedgerError};

/// What a decision about one key rests on.
pub(super) struct Found<'a> {
    pub(super) record: Option<&'a Record>,
    pub(super) now: Stamp,
    account: &'a AccountRecord,
    owner_is_live: bool,
    others: &'a Others,
}

impl Found<'_> {
    /// The record that an offer makes, which has no owner; `None` if the existing one answers.
    pub(super) fn accept(&self, offer: &Offer) -> Result<Option<Record>, Error> {
        let accepted = offer.accept(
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

/// Asks `decide` what is to become of each key, by its index, until that is stored. `None` leaves
/// the row as it is. A key that comes twice sees the effect of its first coming.
pub(super) async fn update(
    database: &Database,
    account: &AccountRecord,
    keys: Vec<Key>,
    mut decide: impl FnMut(usize, Found<'_>) -> Result<Option<Record>, Error>,
) -> Result<Vec<Updated>, LedgerError> {
    let keys = load::first_keys(database, Some(account.id), keys).await?;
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
        let holdings = load.finish(&mut results, account);

        let (mut writes, mut written, mut busy) = (Vec::new(), Vec::new(), HashSet::new());
        let (nothing, now) = (Holdings::default(), database.now());
        for index in pending {
            if busy.contains(&keys[index]) {
                continue;
            }
            let Holdings { own, others } = holdings.get(&keys[index]).unwrap_or(&nothing);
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
                Found {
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
        let has_feed =
            (holdings.values()).any(|held| held.own.as_ref().is_some_and(|own| own.has_feed));
        let mut script = Script::default();
        let store = Store::new(
            &mut script,
            writes,
            Writer {
                has_feed,
                ..Writer::default()
            },
        );
        let stored = store.finish(&mut database.run(&script).await?);
        for (index, (_, record)) in written.into_iter().zip(stored) {
            outcomes[index] = record.map(|record| Ok((Some(record), true)));
        }
    }
}
