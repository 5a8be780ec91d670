//! What an operator does to entries: resolve, retry and prune.

use std::sync::Arc;
use std::time::Duration;

use super::update::{CurrentRow, update};
use super::{Ledger, outbox};
use crate::database::Script;
use crate::record::{Finding, Record, Submission};
use crate::{Entry, Error, LedgerError};

/// How many entries one transaction changes, so that it does not hold up the workers for long.
pub(super) const PAGE: usize = 1000;

impl Ledger {
    /// Records an operator's finding about a command whose verdict is unknown, marked by
    /// [`Resolved`](crate::Reason::Resolved). It overrides earlier frames; a new frame that decides
    /// overrides it.
    ///
    /// ```
    #[doc = example_setup!()]
    /// # sandbox.script([Plan::settle("ambiguous")]);
    /// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// # let outcome = client.send("order-2481", hello).await?.settled().await?;
    /// assert_eq!(outcome.verdict(), Verdict::Unknown);
    /// let entry = ledger.resolve(&outcome, Finding::Done, "The customer has answered it.").await?;
    /// assert_eq!(entry.verdict(), Some(Verdict::Done));
    /// # Ok(()) }
    /// ```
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
        let resolve = |mut record: Record, current: &CurrentRow<'_>| {
            record.resolve(finding, note, current.now).map(|()| record)
        };
        self.change_one(entry, resolve).await
    }

    /// Retries a command of the outbox or of a detached batch, whose body the ledger has kept. A worker
    /// that serves the outbox sends it. See [`Client::retry`](crate::Client::retry) for the rules.
    ///
    /// # Errors
    /// [`Error::RetryRefused`], or [`Error::BodyErased`] for a command of another origin.
    pub async fn retry(&self, entry: &Entry) -> Result<Entry, Error> {
        let retry = |record: Record, current: &CurrentRow<'_>| {
            Ok(current
                .accept(&Submission::from_stored(&record, current.now)?)?
                .unwrap_or(record))
        };
        self.change_one(entry, retry).await
    }

    /// Shrinks the entries that closed at least `older_than` ago, and returns how many.
    ///
    /// Each keeps its key, its command id, its body's hash and its verdict, so sending it again
    /// still sends nothing. Open entries are never touched.
    ///
    /// ```
    #[doc = example_setup!()]
    /// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// # let outcome = client.send("order-2481", hello).await?.settled().await?;
    /// assert_eq!(ledger.prune(Duration::ZERO).await?, 1);
    /// let entry = &ledger.find("order-2481").await?[0];
    /// assert_eq!((entry.verdict(), entry.conversation_id()), (Some(Verdict::Done), None));
    /// # Ok(()) }
    /// ```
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
        self.database.write(outbox::unbind()).await.map(drop)
    }

    pub(super) async fn change_one(
        &self,
        entry: &Entry,
        change: impl Fn(Record, &CurrentRow<'_>) -> Result<Record, Error>,
    ) -> Result<Entry, Error> {
        let mut changed = self.change(std::slice::from_ref(entry), change).await?;
        changed.pop().ok_or_else(|| LedgerError::stopped().into())
    }

    /// Changes each entry as it is now stored, and returns them as they end up.
    pub(super) async fn change(
        &self,
        entries: &[Entry],
        change: impl Fn(Record, &CurrentRow<'_>) -> Result<Record, Error>,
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
            let outcomes = update(&self.database, account, keys, |_, current| {
                current
                    .record
                    .map(|record| change(record.clone(), &current))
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
