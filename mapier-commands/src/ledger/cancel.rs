//! Cancels a command or a batch, wherever it waits.

use super::columns::json;
use super::operate::PAGE;
use super::update::CurrentRow;
use super::{Filter, Ledger, accounts, intake, outbox};
use crate::database::{Script, Statement, fields};
use crate::record::Record;
use crate::{Entry, Error, LedgerError, Reason, Verdict, validate_key};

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

/// How many rows of the outbox a cancellation found.
#[derive(Default)]
struct InOutbox {
    /// Those that are now commands.
    taken: u64,
    marked: u64,
}

impl Ledger {
    /// Cancels the command with this key, in each account that has it, and in the outbox.
    ///
    /// Only an explicit retry sends a cancelled key; sending it again is answered from the ledger.
    ///
    /// ```
    #[doc = example_setup!()]
    /// let mut schedule = Schedule::default();
    /// schedule.send_after = Some(Timestamp::now() + Duration::from_secs(3600));
    /// let rows = [("visit-1".to_owned(), Command::text(CONVERSATION, "See you at 5"))];
    /// ledger.enqueue(&account, &rows, &schedule).await?;
    /// assert_eq!(ledger.cancel("visit-1").await?.cancelled, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::NoSuchKey`], or the ledger cannot be written.
    pub async fn cancel(&self, key: &str) -> Result<Cancellation, Error> {
        let InOutbox { taken, marked } = self.cancel_in_outbox(Some(key), None).await?;
        let mut counts = Cancellation {
            cancelled: taken + marked,
            ..Cancellation::default()
        };
        let entries = self.find(key).await?;
        if entries.is_empty() && counts.cancelled == 0 {
            return Err(Error::NoSuchKey {
                key: key.to_owned(),
            });
        }
        for (before, after) in entries.iter().zip(self.change(&entries, cancel).await?) {
            let is_cancelled =
                before.verdict().is_none() && after.reason() == Some(&Reason::Cancelled);
            counts.cancelled +=
                u64::from(is_cancelled && after.verdict() == Some(Verdict::NotDone));
            counts.stopped += u64::from(is_cancelled && after.verdict() == Some(Verdict::Unknown));
            counts.had_left += u64::from(after.command_id().is_some());
        }
        Ok(counts)
    }

    /// Cancels this one entry, as [`cancel`](Self::cancel) does, and returns it as it ends up.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn cancel_entry(&self, entry: &Entry) -> Result<Entry, Error> {
        self.change_one(entry, cancel).await
    }

    /// Cancels every open command of the batch with this name, as [`cancel`](Self::cancel) does.
    ///
    /// No row makes its first attempt from the first commit on. A run of the batch that has begun
    /// records its further rows as cancelled, which the counts leave out.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written. What was cancelled until then stays cancelled.
    pub async fn cancel_batch(&self, name: &str) -> Result<Cancellation, Error> {
        if validate_key(name).is_err() {
            return Err(Error::InvalidBatchName);
        }
        let since = self.database.now();
        let mark = Statement::new(
            "INSERT INTO mapier_cancelled_batches (batch, cancelled_at) VALUES (:batch, :now)
             ON CONFLICT (batch) DO UPDATE SET cancelled_at = :now",
            fields! { batch: name.to_owned(), now: since },
        );
        self.database.write(mark).await?;
        let marked = self.cancel_in_outbox(None, Some(name)).await?.marked;
        let filter = Filter {
            verdicts: vec![None],
            batch: Some(name.to_owned()),
            ..Filter::default()
        };
        let mut page = self.list_where(&filter, None, PAGE).await?;
        loop {
            self.change(&page.entries, cancel).await?;
            if page.next.is_none() {
                break;
            }
            page = self.list_where(&filter, page.next, PAGE).await?;
        }
        // Counted at the end, since workers close the batch's rows too.
        let count = Statement::new(
            "SELECT count(CASE WHEN is_cancelled AND verdict = 'not_done' THEN 1 END) AS cancelled,
                count(CASE WHEN is_cancelled AND verdict = 'unknown' AND command_id IS NULL THEN 1 END) AS stopped,
                count(command_id) AS had_left
             FROM (SELECT verdict, command_id, reason_json = :reason AND closed_at >= :since AS is_cancelled
                   FROM mapier_commands WHERE batch = :batch) batch",
            fields! { batch: name.to_owned(), reason: json(&Reason::Cancelled), since: since },
        );
        let counts = self.database.read(count).await?.pop();
        let mut counts = counts.ok_or_else(LedgerError::stopped)?;
        Ok(Cancellation {
            cancelled: marked + counts.take::<u64>("cancelled")?,
            stopped: counts.take("stopped")?,
            had_left: counts.take("had_left")?,
        })
    }

    /// A worker may be moving these rows to the commands right now. So they are moved here too, as
    /// cancelled, and the unique key decides who was first. Rows whose account is not yet known
    /// stay in the outbox, marked as cancelled.
    async fn cancel_in_outbox(
        &self,
        key: Option<&str>,
        batch: Option<&str>,
    ) -> Result<InOutbox, LedgerError> {
        let (database, mut counts) = (&*self.database, InOutbox::default());
        let mut script = Script::default();
        script.write(outbox::mark_cancelled(key, batch));
        let all = script.read(accounts::select_all());
        for account in accounts::decode(database.run(&script).await?.take(all))? {
            let mut after = Some(0);
            while let Some(id) = after {
                let page = database
                    .read(outbox::select_page(&account, id, true))
                    .await?;
                let taken = intake::take_rows(database, &account, page, || ()).await?;
                (after, counts.taken) = (taken.last_id, counts.taken + taken.cancelled);
            }
        }
        for mut row in database.read(outbox::count_cancelled(key, batch)).await? {
            counts.marked = row.take("count")?;
        }
        Ok(counts)
    }
}

#[expect(clippy::unnecessary_wraps, reason = "other changes can be refused")]
fn cancel(mut record: Record, current: &CurrentRow<'_>) -> Result<Record, Error> {
    record.cancel(current.now);
    Ok(record)
}
