//! Copies a ledger of format 1, which kept JSON in five tables of one shape, into format 2.
//!
//! Tables are read a page at a time, so a ledger of any size needs the same memory.

mod values;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::values::{OldAccount, OldCommand, OldEntry, OldItem, OldWorkers};
use super::Transaction;
use crate::database::{Row, Script, Statement, fields};
use crate::key::{self, indexable};
use crate::ledger::settlements::{self, ReceivedFrame};
use crate::ledger::store::{Store, Write, Writer};
use crate::ledger::{LOAD_BYTES, accounts, items, listeners, subscriptions};
use crate::record::{AccountId, Record};
use crate::{LedgerError, LedgerErrorKind};

const PAGE: usize = 1000;

const RENAME_OLD_TABLES: &str = "
    ALTER TABLE mapier_accounts RENAME TO mapier_old_accounts;
    ALTER TABLE mapier_entries RENAME TO mapier_old_entries;
    ALTER TABLE mapier_commands RENAME TO mapier_old_commands;
    ALTER TABLE mapier_items RENAME TO mapier_old_items;";
const DROP: &str = "
    DROP TABLE mapier_old_accounts; DROP TABLE mapier_old_entries;
    DROP TABLE mapier_old_commands; DROP TABLE mapier_old_items;
    DELETE FROM mapier_meta WHERE key <> 'format' AND key <> 'file';";

/// The new id of each account, by the text that began the keys of its rows.
type Accounts = HashMap<String, AccountId>;

struct OldRow {
    key: Arc<str>,
    value: Arc<str>,
}

impl OldRow {
    fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.value).ok()
    }

    /// The account's new id, and the rest of the row's key.
    fn split_key<'a>(&'a self, accounts: &Accounts) -> Option<(AccountId, &'a str)> {
        let (account, rest) = self.key.split_once(['/', '#'])?;
        Some((*accounts.get(account)?, rest))
    }
}

/// Reads a table in the order of insertion. On SQLite it deletes the rows that it has given.
struct Pages {
    table: &'static str,
    after: i64,
}

impl Pages {
    fn of(table: &'static str) -> Self {
        Self { table, after: 0 }
    }

    async fn next(
        &mut self,
        transaction: &mut Transaction<'_>,
    ) -> Result<Option<Vec<OldRow>>, LedgerError> {
        // SQLite keeps the undo log of a statement in memory, which for `DROP TABLE` is the whole table.
        // The new tables also reuse these pages.
        let delete = format!(
            "DELETE FROM {} WHERE position <= :after AND key NOT IN ('format', 'file') {{AND false}}",
            self.table
        );
        let delete = Statement::new(delete, fields! { after: self.after });
        transaction.query(delete).await?;
        let sql = format!(
            "SELECT old.position, old.key, old.value FROM (
                SELECT position, sum(size) OVER (ORDER BY position) - size AS size_before FROM (
                    SELECT position, {{octet_}}length(value) AS size FROM {table}
                    WHERE position > :after ORDER BY position LIMIT :limit) page
             ) sized CROSS JOIN {table} old
             WHERE old.position = sized.position AND size_before < :bytes ORDER BY old.position",
            table = self.table,
        );
        let select = Statement::new(
            sql,
            fields! { after: self.after, limit: PAGE, bytes: LOAD_BYTES },
        );
        let mut rows = transaction.query(select).await?;
        let Some(last) = rows.last_mut() else {
            return Ok(None);
        };
        self.after = last.take("position")?;
        Ok(Some(rows.into_iter().filter_map(old_row).collect()))
    }
}

fn old_row(mut row: Row) -> Option<OldRow> {
    Some(OldRow {
        key: row.take("key").ok()?,
        value: row.take("value").unwrap_or_default(),
    })
}

pub(super) async fn upgrade(transaction: &mut Transaction<'_>) -> Result<(), LedgerError> {
    transaction.batch(RENAME_OLD_TABLES).await?;
    transaction
        .batch(transaction.database().dialect().schema)
        .await?;
    let accounts = copy_accounts(transaction).await?;
    copy_entries(transaction, &accounts).await?;
    copy_settlements(transaction, &accounts).await?;
    copy_items(transaction, &accounts).await?;
    copy_subscriptions_and_coverage(transaction, &accounts).await?;
    transaction.batch(DROP).await
}

/// Without its account no entry could be found again, so here damage stops the upgrade.
async fn copy_accounts(transaction: &mut Transaction<'_>) -> Result<Accounts, LedgerError> {
    let (mut ids, mut numbers) = (Accounts::new(), HashMap::<String, usize>::new());
    let mut pages = Pages::of("mapier_old_accounts");
    while let Some(rows) = pages.next(transaction).await? {
        for row in rows {
            let old: OldAccount = row.parse().ok_or_else(|| {
                let detail =
                    format_args!("the row {:?} of mapier_accounts cannot be read", row.key);
                LedgerError::new(LedgerErrorKind::Corrupt, detail)
            })?;
            let number = numbers.entry(old.base_url.clone()).or_default();
            for mut stored in transaction
                .query(accounts::insert(&old.into_record(*number)))
                .await?
            {
                ids.insert(row.key.to_string(), stored.take("id")?);
            }
            *number += 1;
        }
    }
    Ok(ids)
}

/// A retry was an entry of its own, under a derived key. It becomes a try of the first key, which was
/// stored before it. One whose first key is missing stays an entry of its own.
async fn copy_entries(
    transaction: &mut Transaction<'_>,
    accounts: &Accounts,
) -> Result<(), LedgerError> {
    let mut pages = Pages::of("mapier_old_entries");
    while let Some(rows) = pages.next(transaction).await? {
        let now = transaction.database().now();
        let (mut records, mut last_tries) = (Vec::new(), Vec::new());
        for row in rows {
            let Some((account, key)) = row.split_key(accounts) else {
                continue;
            };
            let old = row.parse().filter(|old: &OldEntry| &*old.key == key);
            let old = old.unwrap_or_else(|| OldEntry::damaged(key));
            if old.may_have_been_retried() {
                last_tries.push((records.len(), Arc::clone(&row.key)));
            }
            records.push((row.key, old.into_record(account, now)));
        }
        let retries = add_retries(transaction, &mut records, last_tries).await?;
        let writes = (records.into_iter())
            .filter(|(row_key, _)| !retries.contains(row_key))
            .map(|(_, after)| Write {
                asked_at: None,
                before: None,
                after,
                was_read: true,
            });
        let mut script = Script::default();
        Store::new(&mut script, writes.collect(), Writer::default());
        // Deleted so that a later page does not copy them as entries of their own.
        let delete = Statement::new(
            "DELETE FROM mapier_old_entries WHERE key IN (SELECT :key {FROM input})",
            [],
        );
        script.write(delete.for_each(retries.iter().map(|key| fields! { key: *key })));
        transaction.run(&script).await?;
    }
    Ok(())
}

/// Follows each chain of retries from its `last_tries`: indexes into `records`, with old rows' keys.
/// Returns the keys of the old rows that were added as retries.
async fn add_retries(
    transaction: &mut Transaction<'_>,
    records: &mut [(Arc<str>, Record)],
    mut last_tries: Vec<(usize, Arc<str>)>,
) -> Result<HashSet<Arc<str>>, LedgerError> {
    let mut added = HashSet::new();
    while !last_tries.is_empty() {
        let wanted: HashMap<Arc<str>, usize> = (last_tries.drain(..))
            .filter_map(|(index, row_key)| {
                let (account, key) = row_key.split_once('/')?;
                Some((format!("{account}/{}", key::for_retry(key)).into(), index))
            })
            .collect();
        let select = Statement::new(
            "SELECT old.key, old.value FROM mapier_old_entries old WHERE old.key = :key",
            [],
        );
        let select = select.for_each(wanted.keys().map(|key| fields! { key: *key }));
        let rows = transaction.query(select).await?;
        for row in rows.into_iter().filter_map(old_row) {
            let index = wanted[&row.key];
            let retry = row.parse().unwrap_or_else(|| OldEntry::damaged(&row.key));
            retry.add_to(&mut records[index].1, transaction.database().now());
            last_tries.push((index, Arc::clone(&row.key)));
            added.insert(row.key);
        }
    }
    Ok(added)
}

async fn copy_settlements(
    transaction: &mut Transaction<'_>,
    accounts: &Accounts,
) -> Result<(), LedgerError> {
    let mut pages = Pages::of("mapier_old_commands");
    while let Some(rows) = pages.next(transaction).await? {
        let mut script = Script::default();
        for row in rows {
            if let (Some((account, _)), Some(OldCommand::Unmatched { frames })) =
                (row.split_key(accounts), row.parse())
            {
                let frames = frames.into_frames();
                let frame = frames.settlement().map(|settlement| ReceivedFrame {
                    command_id: indexable(settlement.command_id()),
                    json: settlement.json().into(),
                    received_at: frames.received_at,
                });
                script.write(settlements::insert(
                    account,
                    frame.as_slice(),
                    frames.received_at,
                ));
            }
        }
        transaction.run(&script).await?;
    }
    Ok(())
}

/// The table also held counters for events without an identity, which mattered for 30 s.
async fn copy_items(
    transaction: &mut Transaction<'_>,
    accounts: &Accounts,
) -> Result<(), LedgerError> {
    let mut pages = Pages::of("mapier_old_items");
    while let Some(rows) = pages.next(transaction).await? {
        let now = transaction.database().now();
        let items: Vec<_> = (rows.iter())
            .filter_map(|row| {
                row.parse::<OldItem>()?
                    .into_item(row.split_key(accounts)?.0, now)
            })
            .collect();
        let mut script = Script::default();
        script.write(items::insert(&items, now));
        transaction.run(&script).await?;
    }
    Ok(())
}

async fn copy_subscriptions_and_coverage(
    transaction: &mut Transaction<'_>,
    accounts: &Accounts,
) -> Result<(), LedgerError> {
    let mut pages = Pages::of("mapier_meta");
    while let Some(rows) = pages.next(transaction).await? {
        let mut script = Script::default();
        for row in rows {
            if let (Some((account, "crew")), Some(workers)) =
                (row.split_key(accounts), row.parse::<OldWorkers>())
            {
                // No worker has these ids, so each subscription looks like that of a worker which
                // has stopped.
                for (worker, (spec, held_at)) in (0..).zip(workers.specs()) {
                    script.write(subscriptions::insert(
                        account,
                        worker,
                        [(&spec, held_at)].into_iter(),
                    ));
                }
                script.write(listeners::store_spans(account, workers.spans()));
            }
        }
        transaction.run(&script).await?;
    }
    Ok(())
}
