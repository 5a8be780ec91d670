//! Reading rows of `mapier_commands`.

use std::collections::HashMap;
use std::sync::Arc;

use super::columns;
use super::{accounts, outbox};
use crate::LedgerError;
use crate::database::{Database, Output, Results, Row, Script, Statement, fields};
use crate::entry::AccountRecord;
use crate::key::{self, Key};
use crate::record::{AccountId, OtherUses, Record, WorkerId};
use crate::stamp::Stamp;

/// What [`Loaded::decode`] reads, from the table under the name `c`.
macro_rules! loaded_columns {
    () => {
        concat!(
            $crate::ledger::columns::record_columns!(),
            ", (SELECT seen_at FROM mapier_workers WHERE id = c.owner) AS owner_seen_at,
             EXISTS (SELECT 1 FROM mapier_subscriptions feed
                     WHERE feed.account = c.account AND feed.source IN ('verdicts', 'activity')) AS has_feed,
             (SELECT cancelled_at FROM mapier_cancelled_batches WHERE batch = c.batch) AS batch_cancelled_at"
        )
    };
}
pub(super) use loaded_columns;

/// A row, with what its next change depends on.
pub(crate) struct Loaded {
    pub(crate) account: AccountId,
    pub(crate) key: Key,
    /// An error if the row is damaged.
    pub(crate) record: Result<Arc<Record>, LedgerError>,
    /// When its owner last renewed its lease.
    pub(crate) owner_seen_at: Option<Stamp>,
    /// Whether some durable queue of the account takes verdicts.
    pub(crate) has_verdict_queue: bool,
    pub(crate) batch_cancelled_at: Option<Stamp>,
}

impl Loaded {
    /// `None` for a row whose very key is damaged, which no call can name.
    pub(crate) fn decode(row: &mut Row) -> Option<Self> {
        let record = columns::decode(row).map(Arc::new);
        Some(Self {
            record,
            owner_seen_at: row.take("owner_seen_at").ok()?,
            has_verdict_queue: row.take("has_feed").ok()?,
            batch_cancelled_at: row.take("batch_cancelled_at").ok()?,
            account: row.take("account").ok()?,
            key: row.take("key").ok()?,
        })
    }

    pub(crate) fn decode_all(rows: Vec<Row>) -> impl Iterator<Item = Self> {
        rows.into_iter()
            .filter_map(|mut row| Self::decode(&mut row))
    }
}

/// All that the ledger holds under one key.
#[derive(Default)]
pub(crate) struct KeyRows {
    pub(crate) own: Option<Loaded>,
    pub(crate) others: OtherUses,
}

/// A read of some keys, as part of a script.
pub(crate) struct LoadKeys {
    commands: Output,
    outbox: Output,
    accounts: Output,
}

impl LoadKeys {
    pub(crate) fn new(script: &mut Script, account: &AccountRecord, keys: &[Key]) -> Self {
        if keys.is_empty() {
            let empty = Output::Empty;
            return Self {
                commands: empty,
                outbox: empty,
                accounts: empty,
            };
        }
        // The outbox comes first, since a row moves from there to the commands.
        Self {
            outbox: script.read(outbox::select_keys(account, keys)),
            commands: script.read(select_keys(keys)),
            accounts: script.read(accounts::select_all()),
        }
    }

    /// A key that the ledger knows nothing of is left out.
    pub(crate) fn finish(
        self,
        results: &mut Results,
        account: &AccountRecord,
    ) -> HashMap<Key, KeyRows> {
        let mut key_rows = HashMap::<Key, KeyRows>::new();
        for (key, row) in outbox::waiting(results.take(self.outbox)) {
            key_rows
                .entry(key)
                .or_default()
                .others
                .in_outbox
                .get_or_insert(row);
        }
        let accounts = accounts::decode(results.take(self.accounts)).unwrap_or_default();
        for loaded in Loaded::decode_all(results.take(self.commands)) {
            let rows = key_rows.entry(Arc::clone(&loaded.key)).or_default();
            let is_free = |record: &Arc<Record>| !record.is_open() && !record.keeps_key();
            if loaded.account == account.id {
                rows.own = Some(loaded);
            } else if let Some(other) = accounts.iter().find(|other| other.id == loaded.account)
                && accounts::may_be_same(account, other)
                && !loaded.record.as_ref().is_ok_and(is_free)
            {
                rows.others.ambiguous_account = Some(other.label().to_owned());
            }
        }
        key_rows
    }
}

/// The rows of all accounts that have these keys.
pub(super) fn select_keys(keys: &[Key]) -> Statement {
    let sql = concat!(
        "SELECT ",
        loaded_columns!(),
        " FROM mapier_commands c WHERE c.key = :key"
    );
    Statement::new(sql, []).for_each(keys.iter().map(|key| fields! { key: *key }))
}

/// Of these keys, the rows that have had more changes than the given count.
pub(crate) fn select_newer(account: AccountId, known: &[(String, u32)]) -> Statement {
    let sql = concat!(
        "SELECT ",
        loaded_columns!(),
        " FROM mapier_commands c
         WHERE c.key = :key AND c.account = :account AND c.changes > :changes"
    );
    let known = known.iter();
    Statement::new(sql, fields! { account: account })
        .for_each(known.map(|(key, changes)| fields! { key: *key, changes: *changes }))
}

/// Of these rows, those that have changed, and those whose owner, if it is not `me`, has been silent
/// since `silent_since`.
pub(crate) fn select_changed<'a>(
    records: impl Iterator<Item = &'a Record>,
    me: WorkerId,
    silent_since: Stamp,
) -> Statement {
    let sql = concat!(
        "SELECT ",
        loaded_columns!(),
        " FROM mapier_commands c
         WHERE c.id = :id AND (c.version <> :version OR (c.owner <> :me AND NOT EXISTS (
             SELECT 1 FROM mapier_workers w WHERE w.id = c.owner AND w.seen_at > :silent_since)))"
    );
    Statement::new(sql, fields! { me: me, silent_since: silent_since })
        .for_each(records.map(|record| fields! { id: record.id, version: record.version }))
}

/// The `key` and `version` of each row that a worker owns, and one row of nulls. It gives nothing
/// if their count is `expected`.
pub(crate) fn select_owned_unless(worker: WorkerId, expected: usize) -> Statement {
    Statement::new(
        "SELECT key, version FROM mapier_commands WHERE owner = :worker
           AND (SELECT count(*) FROM mapier_commands WHERE owner = :worker) <> :expected
         UNION ALL
         SELECT NULL, NULL WHERE (SELECT count(*) FROM mapier_commands WHERE owner = :worker) <> :expected",
        fields! { worker: worker, expected: expected },
    )
}

/// Replaces each key under which a retry went to Mapier by the caller's original key.
pub(crate) async fn original_keys(
    database: &Database,
    account: Option<AccountId>,
    mut keys: Vec<Key>,
) -> Result<Vec<Key>, LedgerError> {
    let derived = keys.iter().filter(|key| key::may_be_of_retry(key));
    let select = Statement::new(
        "SELECT r.retry_key, r.key FROM mapier_retry_keys r
         WHERE r.retry_key = :retry_key AND r.account = coalesce(:account, r.account)",
        fields! { account: account },
    );
    let select = select.for_each(derived.map(|key| fields! { retry_key: *key }));
    let mut first = HashMap::<Key, Key>::new();
    for mut row in database.read(select).await? {
        first.insert(row.take("retry_key")?, row.take("key")?);
    }
    for key in &mut keys {
        if let Some(first) = first.get(key) {
            *key = Arc::clone(first);
        }
    }
    Ok(keys)
}
