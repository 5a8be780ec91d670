//! What an operator does to entries: cancel, resolve, retry and prune.

use std::sync::Arc;
use std::time::Duration;

use super::update::{Found, update};
use super::{Filter, Ledger, accounts, intake, outbox};
use crate::database::{Script, Statement, fields};
use crate::record::{Finding, Offer, Record};
use crate::{Entry, Error, LedgerError, Reason, Verdict};

/// How many entries one transaction changes, so that workers get their turn between two.
const PAGE: usize = 1000;

/// What a cancellation found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cancellation {
    /// Commands that never left, and are now not done.
    pub cancelled: u64,
    /// Commands that may have reached Mapier. They are not resent, and are now unknown.
    pub stopped: u64,
    /// Commands that Mapier had queued. It has no way to cancel them.
    pub had_left: u64,
}

impl Ledger {
    /// Cancels the command with this key, in each account that has it, and in the outbox.
    ///
    /// Only an explicit retry sends a cancelled key; sending it again is answered from the ledger.
    ///
    /// # Errors
    /// [`Error::NoSuchKey`], or the ledger cannot be written.
    pub async fn cancel(&self, key: &str) -> Result<Cancellation, Error> {
        let mut counts = self.cancel_in_outbox(Some(key), None).await?;
        let entries = self.find(key).await?;
        if entries.is_empty() && counts.cancelled == 0 {
            return Err(Error::NoSuchKey {
                key: key.to_owned(),
            });
        }
        let ended = self.cancel_entries(&entries, &mut counts).await?;
        counts.had_left = ended
            .iter()
            .filter(|entry| entry.command_id().is_some())
            .count() as u64;
        Ok(counts)
    }

    /// Cancels this one entry, as [`cancel`](Self::cancel) does, and returns it as it ends up.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn cancel_entry(&self, entry: &Entry) -> Result<Entry, Error> {
        let cancel = |mut record: Record, found: &Found<'_>| {
            record.cancel(found.now);
            Ok(record)
        };
        self.change_one(entry, cancel).await
    }

    /// Cancels every open command of the batch with this name, as [`cancel`](Self::cancel) does.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written. What was cancelled until then stays cancelled.
    pub async fn cancel_batch(&self, name: &str) -> Result<Cancellation, Error> {
        let mut counts = self.cancel_in_outbox(None, Some(name)).await?;
        let filter = Filter {
            verdicts: vec![None],
            batch: Some(name.to_owned()),
            ..Filter::default()
        };
        let mut page = self.list_where(&filter, None, PAGE).await?;
        loop {
            self.cancel_entries(&page.entries, &mut counts).await?;
            if page.next.is_none() {
                break;
            }
            page = self.list_where(&filter, page.next, PAGE).await?;
        }
        let mut script = Script::default();
        let left = script.read(Statement::new(
            "SELECT count(command_id) AS count FROM mapier_commands WHERE batch = :batch",
            fields! { batch: name.to_owned() },
        ));
        for mut row in self.database.run(&script).await?.take(left) {
            counts.had_left = row.take("count")?;
        }
        Ok(counts)
    }

    /// A worker may be taking these rows right now. So they are taken here too, as cancelled, and the
    /// key's uniqueness decides who was first. Rows whose account is not yet known keep their mark.
    async fn cancel_in_outbox(
        &self,
        key: Option<&str>,
        batch: Option<&str>,
    ) -> Result<Cancellation, LedgerError> {
        let (database, mut counts) = (&*self.database, Cancellation::default());
        let mut script = Script::default();
        script.write(outbox::mark_cancelled(key, batch));
        let all = script.read(accounts::select_all());
        for account in accounts::decode(database.run(&script).await?.take(all))? {
            let mut after = Some(0);
            while let Some(id) = after {
                let mut script = Script::default();
                let page = script.read(outbox::select_page(&account, id, true));
                let taken =
                    intake::take_rows(database, &account, database.run(&script).await?.take(page))
                        .await?;
                (after, counts.cancelled) = (taken.last_id, counts.cancelled + taken.cancelled);
            }
        }
        let mut script = Script::default();
        let marked = script.read(outbox::count_cancelled(key, batch));
        for mut row in database.run(&script).await?.take(marked) {
            counts.cancelled += row.take::<u64>("count")?;
        }
        Ok(counts)
    }

    async fn cancel_entries(
        &self,
        entries: &[Entry],
        counts: &mut Cancellation,
    ) -> Result<Vec<Entry>, Error> {
        let cancel = |mut record: Record, found: &Found<'_>| {
            record.cancel(found.now);
            Ok(record)
        };
        let ended = self.change(entries, cancel).await?;
        for (before, after) in entries.iter().zip(&ended) {
            if before.verdict().is_none() && after.reason() == Some(&Reason::Cancelled) {
                let is_stopped = after.verdict() == Some(Verdict::Unknown);
                *if is_stopped {
                    &mut counts.stopped
                } else {
                    &mut counts.cancelled
                } += 1;
            }
        }
        Ok(ended)
    }

    /// Records an operator's finding about a command whose verdict is unknown, marked by
    /// [`Reason::Resolved`]. It overrides earlier frames; a new frame that decides overrides it.
    ///
    /// # Errors
    /// [`Error::NotUnknown`]. [`Finding::NotDone`] allows a retry, so within 6 minutes of the last
    /// attempt it is refused with [`Error::TooSoonToResolve`].
    pub async fn resolve(
        &self,
        entry: &Entry,
        finding: Finding,
        note: &str,
    ) -> Result<Entry, Error> {
        let resolve = |mut record: Record, found: &Found<'_>| {
            record.resolve(finding, note, found.now).map(|()| record)
        };
        self.change_one(entry, resolve).await
    }

    /// Retries a command of the outbox or of a detached batch, whose body the ledger has kept. A worker
    /// that serves the outbox sends it. See [`Client::retry`](crate::Client::retry) for the rules.
    ///
    /// # Errors
    /// [`Error::RetryRefused`], or [`Error::BodyErased`] for a command of another origin.
    pub async fn retry(&self, entry: &Entry) -> Result<Entry, Error> {
        let retry = |record: Record, found: &Found<'_>| {
            Ok(found
                .accept(&Offer::from_stored(&record, found.now)?)?
                .unwrap_or(record))
        };
        self.change_one(entry, retry).await
    }

    /// Shrinks the entries that closed at least `older_than` ago, and returns how many.
    ///
    /// Each keeps its key, its command id, its body's hash and its verdict, so sending it again
    /// still sends nothing. Open entries are never touched.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written. What was pruned until then stays pruned.
    pub async fn prune(&self, older_than: Duration) -> Result<u64, LedgerError> {
        let (mut pruned, mut after) = (0, None);
        loop {
            let page = self.list(after, PAGE).await?;
            let before = self.database.now() - older_than;
            let is_due = |record: &Record| {
                record
                    .answer()
                    .closed
                    .as_ref()
                    .is_some_and(|it| it.at <= before)
            };
            let shrink = |mut record: Record| {
                if is_due(&record) {
                    record.prune();
                }
                record
            };
            let mut entries = page.entries;
            entries.retain(|entry| shrink(entry.record().clone()) != *entry.record());
            match self.change(&entries, |record, _| Ok(shrink(record))).await {
                Err(Error::Ledger(error)) => return Err(error),
                _ => pruned += entries.len() as u64,
            }
            after = page.next;
            if after.is_none() {
                let mut script = Script::default();
                script.scrub();
                return self.database.run(&script).await.map(|_| pruned);
            }
        }
    }

    /// Lets the next worker that serves the outbox bind it, whatever its base URL and account.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn rebind_outbox(&self) -> Result<(), LedgerError> {
        let mut script = Script::default();
        script.write(outbox::unbind());
        self.database.run(&script).await.map(drop)
    }

    async fn change_one(
        &self,
        entry: &Entry,
        change: impl Fn(Record, &Found<'_>) -> Result<Record, Error>,
    ) -> Result<Entry, Error> {
        let mut changed = self.change(std::slice::from_ref(entry), change).await?;
        changed.pop().ok_or_else(|| LedgerError::stopped().into())
    }

    /// Changes each entry as it is now stored, and returns them as they end up.
    async fn change(
        &self,
        entries: &[Entry],
        change: impl Fn(Record, &Found<'_>) -> Result<Record, Error>,
    ) -> Result<Vec<Entry>, Error> {
        let mut changed = Vec::new();
        for group in
            entries.chunk_by(|one, other| one.account_record().id == other.account_record().id)
        {
            let account = group[0].account_record();
            let keys = group
                .iter()
                .map(|entry| Arc::clone(&entry.record().key))
                .collect();
            let outcomes = update(&self.database, account, keys, |_, found| {
                found
                    .record
                    .map(|record| change(record.clone(), &found))
                    .transpose()
            });
            for (entry, outcome) in group.iter().zip(outcomes.await?) {
                let key = entry.key().to_owned();
                changed.push(Entry::new(
                    outcome?.0.ok_or(Error::NoSuchKey { key })?,
                    account,
                ));
            }
        }
        Ok(changed)
    }
}
