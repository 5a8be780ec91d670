//! Finding and listing the entries of all accounts.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;

use super::columns::record_size;
use super::load::{self, Loaded, loaded_columns};
use super::{LOAD_BYTES, Ledger, accounts};
use crate::database::{Script, Statement, fields};
use crate::entry::AccountRecord;
use crate::key::indexable;
use crate::record::AccountId;
use crate::stamp::Stamp;
use crate::{Account, Entry, LedgerError, Verdict, validate_key};

/// Which entries to list. Each condition is served by an index.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only those with one of these verdicts, where `None` stands for an open command. Empty means all.
    pub verdicts: Vec<Option<Verdict>>,
    /// Only the rows of the batch with this name.
    pub batch: Option<String>,
    /// Only the commands to this conversation.
    pub conversation: Option<String>,
    /// Only those that were recorded at this time or later.
    pub since: Option<Timestamp>,
}

/// Some of a ledger's entries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The entries, oldest first.
    pub entries: Vec<Entry>,
    /// Where the next page starts; `None` after the last.
    pub next: Option<Cursor>,
}

/// A place among a ledger's entries, from which to read on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    recorded_at: Stamp,
    id: i64,
}

impl Cursor {
    /// Reads what [`Display`](fmt::Display) writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (recorded_at, id) = text.split_once('_')?;
        Some(Self {
            recorded_at: Stamp(recorded_at.parse().ok()?),
            id: id.parse().ok()?,
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.recorded_at.0, self.id)
    }
}

impl Ledger {
    /// Up to `limit` entries of all accounts, from the start or after an earlier page. A page also
    /// ends once it has 16 MiB, so read on until [`Page::next`] is `None`.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read. A damaged entry is left out, with a warning in the log.
    pub async fn list(&self, after: Option<Cursor>, limit: usize) -> Result<Page, LedgerError> {
        self.list_where(&Filter::default(), after, limit).await
    }

    /// The same as [`list`](Self::list), for the entries that pass a filter.
    ///
    /// ```
    #[doc = example_setup!()]
    /// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// # let outcome = client.send("order-2481", hello).await?.settled().await?;
    /// let mut filter = Filter::default();
    /// filter.conversation = Some(CONVERSATION.to_owned());
    /// filter.verdicts = vec![Some(Verdict::Done)];
    /// let page = ledger.list_where(&filter, None, 100).await?;
    /// assert_eq!(page.entries[0].key(), "order-2481");
    /// assert_eq!(page.next, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn list_where(
        &self,
        filter: &Filter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        self.list_in(None, filter, after, limit).await
    }

    pub(crate) async fn list_in(
        &self,
        account: Option<AccountId>,
        filter: &Filter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        let start = Cursor {
            recorded_at: filter.since.map(Into::into).unwrap_or_default(),
            id: 0,
        };
        let after = after.map_or(start, |after| after.max(start));
        // One statement for each verdict, since an index gives only one verdict's rows in order.
        let mut conditions: Vec<_> = filter
            .verdicts
            .iter()
            .map(|it| VerdictCondition::Is(*it))
            .collect();
        conditions.extend(filter.verdicts.is_empty().then_some(VerdictCondition::Any));
        let mut script = Script::default();
        let outputs: Vec<_> = conditions
            .into_iter()
            .map(|it| script.read(select(account, filter, it, after, limit)))
            .collect();
        let accounts = script.read(accounts::select_all());
        let mut results = self.database.run(&script).await?;
        let accounts = accounts::decode(results.take(accounts))?;

        // A statement that ran out of bytes may have left out rows after its last.
        let (mut found, mut cuts) = (Vec::new(), Vec::new());
        for mut row in outputs.into_iter().flat_map(|output| results.take(output)) {
            if let (Ok(id), Ok(recorded_at)) = (row.take("id"), row.take("recorded_at")) {
                let cursor = Cursor { recorded_at, id };
                cuts.extend(row.take::<bool>("fills_page")?.then_some(cursor));
                found.push((cursor, Loaded::decode(&mut row)));
            }
        }
        found.sort_by_key(|(cursor, _)| *cursor);
        found.dedup_by_key(|(cursor, _)| *cursor);
        let cut = cuts.into_iter().min();
        found.retain(|(cursor, _)| cut.is_none_or(|cut| *cursor <= cut));
        found.truncate(limit);
        let next = found
            .last()
            .filter(|_| found.len() == limit || cut.is_some())
            .map(|(cursor, _)| *cursor);
        let entries = found.into_iter().filter_map(|(_, loaded)| {
            let loaded = loaded?;
            let key = Arc::clone(&loaded.key);
            let warn =
                |error: &LedgerError| tracing::warn!(%error, "the entry {key:?} is left out");
            entry(loaded, &accounts).inspect_err(warn).ok()
        });
        Ok(Page {
            entries: entries.collect(),
            next,
        })
    }

    /// The entries with this key: one for each account that has used it.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read, or such an entry is damaged.
    pub async fn find(&self, key: &str) -> Result<Vec<Entry>, LedgerError> {
        self.find_in(None, key).await
    }

    /// The entry of each key in one account, if it has one. This suits a batch's worth of keys.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read, or such an entry is damaged.
    pub async fn entries(
        &self,
        account: &Account,
        keys: &[String],
    ) -> Result<Vec<Option<Entry>>, LedgerError> {
        let account = accounts::find(&self.database, account).await?;
        let keys = keys.iter().map(|key| key.as_str().into()).collect();
        let keys = load::original_keys(&self.database, Some(account.id), keys).await?;
        let mut records = HashMap::new();
        for loaded in Loaded::decode_all(self.database.read(load::select_keys(&keys)).await?) {
            if loaded.account == account.id {
                records.insert(
                    loaded.key,
                    loaded
                        .record
                        .map_err(|damage| self.database.locate(damage))?,
                );
            }
        }
        let entry = |key| {
            records
                .get(key)
                .map(|record| Entry::new(Arc::clone(record), &account))
        };
        Ok(keys.iter().map(entry).collect())
    }

    /// The entries of any text that a caller gives, which may be no key at all.
    pub(crate) async fn find_in(
        &self,
        account: Option<AccountId>,
        key: &str,
    ) -> Result<Vec<Entry>, LedgerError> {
        if validate_key(key).is_err() {
            return Ok(Vec::new());
        }
        let keys = load::original_keys(&self.database, account, vec![key.into()]).await?;
        let mut script = Script::default();
        let (found, accounts) = (
            script.read(load::select_keys(&keys)),
            script.read(accounts::select_all()),
        );
        let mut results = self.database.run(&script).await?;
        let accounts = accounts::decode(results.take(accounts))?;
        Loaded::decode_all(results.take(found))
            .filter(|loaded| account.is_none_or(|account| account == loaded.account))
            .map(|loaded| entry(loaded, &accounts).map_err(|damage| self.database.locate(damage)))
            .collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum VerdictCondition {
    Any,
    Is(Option<Verdict>),
}

fn select(
    account: Option<AccountId>,
    filter: &Filter,
    verdict: VerdictCondition,
    after: Cursor,
    limit: usize,
) -> Statement {
    let mut sql = concat!(
        "SELECT ",
        loaded_columns!(),
        ", sized.bytes_before + sized.size >= :bytes AS fills_page FROM (
            SELECT id, size, sum(size) OVER (ORDER BY recorded_at, id) - size AS bytes_before FROM (
                SELECT c.id, c.recorded_at, ",
        record_size!(),
        " AS size FROM mapier_commands c WHERE (c.recorded_at, c.id) > (:after, :id)"
    )
    .to_owned();
    let is_rare =
        matches!(verdict, VerdictCondition::Is(verdict) if verdict != Some(Verdict::Done));
    // The narrowest condition picks the index. `|| ''` keeps a planner from choosing another.
    let (by_conversation, unindexed) = (filter.conversation.is_some(), " || ''");
    let by_verdict = is_rare && !by_conversation;
    if account.is_some() {
        sql.push_str(" AND c.account + 0 = :account");
    }
    if by_conversation {
        sql.push_str(" AND c.conversation = :conversation");
    }
    if filter.batch.is_some() {
        _ = write!(
            sql,
            " AND c.batch{} = :batch",
            if by_conversation || by_verdict {
                unindexed
            } else {
                ""
            }
        );
    }
    match verdict {
        VerdictCondition::Any => {}
        VerdictCondition::Is(None) if by_verdict => sql.push_str(" AND c.verdict IS NULL"),
        VerdictCondition::Is(Some(verdict)) if by_verdict => {
            _ = write!(
                sql,
                " AND c.verdict <> 'done' AND c.verdict = '{}'",
                verdict.as_str()
            );
        }
        VerdictCondition::Is(verdict) => {
            _ = write!(
                sql,
                " AND coalesce(c.verdict, '') = '{}'",
                verdict.map_or("", Verdict::as_str)
            );
        }
    }
    _ = write!(
        sql,
        " ORDER BY {}c.recorded_at, c.id LIMIT :limit) page
         ) sized CROSS JOIN mapier_commands c WHERE c.id = sized.id AND sized.bytes_before < :bytes",
        if by_verdict { "c.verdict, " } else { "" }
    );
    Statement::new(
        sql,
        fields! {
            account: account,
            after: after.recorded_at,
            id: after.id,
            conversation: filter.conversation.as_deref().map(indexable),
            batch: filter.batch,
            limit: limit,
            bytes: LOAD_BYTES,
        },
    )
}

fn entry(loaded: Loaded, accounts: &[Arc<AccountRecord>]) -> Result<Entry, LedgerError> {
    let account = accounts.iter().find(|account| account.id == loaded.account);
    let account = account.ok_or_else(|| crate::database::unreadable("account"))?;
    Ok(Entry::new(loaded.record?, account))
}
