//! Reading and pruning the entries of all accounts.

use std::sync::Arc;
use std::time::Duration;

use super::accounts::{self, AccountRecord};
use super::record::{EntryRecord, row_key};
use crate::ledger::txn::{Listed, PAGE, Txn};
use crate::store::{Cursor, LedgerError};
use crate::{Entry, Page, validate_key};

pub(crate) fn list(txn: &mut Txn<'_>, after: Cursor, limit: usize) -> Result<Page, LedgerError> {
    let (page, next) = page(txn, after, limit)?;
    let entries = page
        .into_iter()
        .map(|listed| entry(txn, listed.record))
        .collect::<Result<_, _>>()?;
    Ok(Page { entries, next })
}

pub(crate) fn find(txn: &mut Txn<'_>, key: &str) -> Result<Vec<Entry>, LedgerError> {
    let mut entries = Vec::new();
    for account in txn.scan::<AccountRecord>(None, Cursor::START, usize::MAX)? {
        entries.extend(
            look_up(txn, &account.key, key)?.map(|record| Entry::new(record, &account.record)),
        );
    }
    Ok(entries)
}

/// The entry of any text that a caller gives, which may be no key at all.
pub(crate) fn look_up(
    txn: &mut Txn<'_>,
    account: &str,
    key: &str,
) -> Result<Option<Arc<EntryRecord>>, LedgerError> {
    if validate_key(key).is_ok() {
        txn.get(&row_key(account, key))
    } else {
        Ok(None)
    }
}

/// Prunes one page. Returns how many entries shrank, and where to go on.
pub(crate) fn prune(
    txn: &mut Txn<'_>,
    after: Cursor,
    older_than: Duration,
) -> Result<(u64, Option<Cursor>), LedgerError> {
    let (page, next) = page(txn, after, PAGE)?;
    let mut pruned = 0;
    for listed in page {
        let mut record = Arc::unwrap_or_clone(listed.record);
        if record.prune(older_than, txn.now) {
            txn.put(&listed.key, record);
            pruned += 1;
        }
    }
    if next.is_none() {
        txn.scrub_afterwards();
    }
    Ok((pruned, next))
}

fn page(
    txn: &mut Txn<'_>,
    after: Cursor,
    limit: usize,
) -> Result<(Vec<Listed<EntryRecord>>, Option<Cursor>), LedgerError> {
    let page = txn.scan(None, after, limit)?;
    let next = page
        .last()
        .filter(|_| page.len() == limit)
        .map(|last| last.cursor);
    Ok((page, next))
}

fn entry(txn: &mut Txn<'_>, record: Arc<EntryRecord>) -> Result<Entry, LedgerError> {
    let account = accounts::by_id(txn, &record.account)?;
    Ok(Entry::new(record, &account))
}
