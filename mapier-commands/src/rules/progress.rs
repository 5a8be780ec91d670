//! The steps of an open entry that involve other records too.

use std::sync::Arc;
use std::time::Duration;

use super::admission::IsLive;
use super::record::{Attempt, EntryRecord, Owner, Reply, open_list, row_key};
use super::{capture, crew, settlements};
use crate::ledger::txn::{Txn, unreadable};
use crate::store::LedgerError;
use crate::{Reason, RetryAdvice};

/// Changes an entry. Whoever waits on it is told, and a new verdict enters the feed.
pub(crate) fn update<T>(
    txn: &mut Txn<'_>,
    row: &str,
    change: impl FnOnce(&mut Txn<'_>, &mut EntryRecord) -> Result<T, LedgerError>,
) -> Result<T, LedgerError> {
    let before = load(txn, row)?;
    let mut entry = (*before).clone();
    let output = change(txn, &mut entry)?;
    if entry != *before {
        if entry.revision != before.revision {
            capture::verdict(txn, &entry)?;
        }
        txn.put(row, entry);
        txn.news.entries.push(row.to_owned());
    }
    Ok(output)
}

pub(crate) fn load(txn: &mut Txn<'_>, row: &str) -> Result<Arc<EntryRecord>, LedgerError> {
    txn.get(row)?.ok_or_else(|| unreadable::<EntryRecord>(row))
}

/// Gives an open entry to `heir` if its owner is gone.
pub(crate) fn take_over(
    txn: &mut Txn<'_>,
    entry: Arc<EntryRecord>,
    heir: Owner,
    is_live: IsLive<'_>,
) -> Result<Arc<EntryRecord>, LedgerError> {
    match entry.owner {
        Some(owner) if !is_live(txn, owner)? => {
            let row = entry.row_key();
            txn.news.entries.push(row.clone());
            Ok(txn.put(
                &row,
                EntryRecord {
                    owner: Some(heir),
                    ..Arc::unwrap_or_clone(entry)
                },
            ))
        }
        _ => Ok(entry),
    }
}

/// Up to `limit` open entries whose owners are gone.
pub(crate) fn orphans(
    txn: &mut Txn<'_>,
    account: &str,
    limit: usize,
    is_live: IsLive<'_>,
) -> Result<Vec<Arc<EntryRecord>>, LedgerError> {
    let mut orphans = Vec::new();
    txn.walk::<EntryRecord>(&open_list(account), |txn, listed| {
        if let Some(owner) = listed.record.owner
            && orphans.len() < limit
            && !is_live(txn, owner)?
        {
            orphans.push(listed.record);
        }
        Ok(orphans.len() < limit)
    })?;
    Ok(orphans)
}

/// Returns how long the POST may take to arrive, or `None` if it must not leave.
pub(crate) fn begin_attempt(
    txn: &mut Txn<'_>,
    entry: &mut EntryRecord,
    attempt: Attempt,
    resend_window: Duration,
) -> Result<Option<Duration>, LedgerError> {
    if entry.queued.is_none()
        && forbidding_original(txn, &entry.account, entry.retry_of.as_deref())?.is_some()
    {
        entry.give_up(Reason::OriginalMayHaveHappened, txn.now);
    }
    Ok(entry.begin_attempt(attempt, resend_window, txn.now))
}

/// Stores a reply, and in the same step matches a settlement that came before it.
pub(crate) fn handle_reply(
    txn: &mut Txn<'_>,
    entry: &mut EntryRecord,
    attempt: Attempt,
    reply: &Reply,
) -> Result<(), LedgerError> {
    let was_queued = entry.queued.is_some();
    entry.handle_reply(attempt, reply, txn.now);
    match reply {
        Reply::Queued { command_id, .. } if !was_queued => {
            settlements::claim(txn, entry, command_id)
        }
        _ => Ok(()),
    }
}

/// Adds to a missing settlement the gap that may have swallowed it.
pub(crate) fn explain(
    txn: &mut Txn<'_>,
    entry: &EntryRecord,
    reason: &Reason,
) -> Result<Reason, LedgerError> {
    Ok(match (reason, entry.first_attempt_at) {
        (Reason::NoSettlement { .. }, Some(since)) => {
            let gaps = crew::load(txn, &entry.account)?.gaps(txn.now);
            Reason::NoSettlement {
                gap: gaps.into_iter().find(|gap| gap.1 > since).map(Into::into),
            }
        }
        _ => reason.clone(),
    })
}

/// The command in a chain of retries, if any, that forbids one more.
pub(crate) fn forbidding_original(
    txn: &mut Txn<'_>,
    account: &str,
    retry_of: Option<&str>,
) -> Result<Option<(String, RetryAdvice)>, LedgerError> {
    let mut next = retry_of.map(str::to_owned);
    while let Some(key) = next.take() {
        let original = load(txn, &row_key(account, &key))?;
        if let advice @ (RetryAdvice::Never | RetryAdvice::Futile) = original.retry_advice() {
            return Ok(Some((key, advice)));
        }
        next.clone_from(&original.retry_of);
    }
    Ok(None)
}
