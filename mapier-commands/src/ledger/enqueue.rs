//! Checking and storing commands without a client.

use std::sync::Arc;

use jiff::Timestamp;

use super::update::{Updated, update};
use super::{Ledger, accounts};
use crate::entry::AccountRecord;
use crate::key::Key;
use crate::record::{Intent, Origin, SendOptions, Submission};
use crate::{Account, Command, Entry, Error, LedgerError};

/// The batch that [`Ledger::enqueue`] puts commands in, and when they may go.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Schedule {
    /// The batch's name. Without one, the commands are single messages, which go ahead of batches.
    pub batch: Option<String>,
    /// They wait until this time.
    pub send_after: Option<Timestamp>,
    /// Those that have not left by this time end as not done.
    pub send_by: Option<Timestamp>,
}

impl Ledger {
    /// Says what [`Client::send`](crate::Client::send) would do with each row, and changes nothing.
    ///
    /// A row's answer is `Ok(None)` if it would be sent anew, `Ok(Some(entry))` if that entry would
    /// answer for it, or the error that it would get. Rows are not compared with each other.
    ///
    /// ```
    #[doc = example_setup!()]
    /// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// # let outcome = client.send("order-2481", hello).await?.settled().await?;
    /// let row = |key: &str| (key.to_owned(), Command::text(CONVERSATION, "Your order is on its way."));
    /// let answers = ledger.check(&account, &[row("order-2481"), row("order-2482")]).await?;
    /// // The first was sent before, and the second would be sent now.
    /// assert!(matches!(answers[..], [Ok(Some(_)), Ok(None)]));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn check(
        &self,
        account: &Account,
        rows: &[(String, Command)],
    ) -> Result<Vec<Result<Option<Entry>, Error>>, LedgerError> {
        let account = accounts::find(&self.database, account).await?;
        let submissions = self.submissions(rows, &SendOptions::default());
        let mut is_new = vec![false; rows.len()];
        let outcomes = update(&self.database, &account, keys(rows), |index, current| {
            is_new[index] = current
                .accept(submissions[index].as_ref().map_err(Clone::clone)?)?
                .is_some();
            Ok(None)
        });
        let outcomes = outcomes.await?.into_iter().zip(is_new);
        Ok(outcomes
            .map(|(outcome, is_new)| Ok(entry(outcome, &account)?.filter(|_| !is_new)))
            .collect())
    }

    /// Leaves commands for a worker that [serves the outbox](crate::ClientBuilder::serve_outbox), in
    /// one transaction. They wait for as long as it takes, and keep their order in each conversation.
    ///
    /// Each row is taken by the rules of [`Client::send`](crate::Client::send), and gets its entry or
    /// its error. Give a long batch in parts of about a thousand rows.
    ///
    /// ```
    /// use mapier_commands::{Account, Client, Command, Ledger, Schedule, Verdict};
    /// # use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let sandbox = Sandbox::start().await?;
    /// # let (account, ledger) = (Account::new(&sandbox.url(), API_KEY)?, Ledger::memory());
    /// let mut schedule = Schedule::default();
    /// schedule.batch = Some("spring".to_owned());
    /// let rows = [("spring-1".to_owned(), Command::text(CONVERSATION, "We open on Monday."))];
    /// for entry in ledger.enqueue(&account, &rows, &schedule).await? {
    ///     assert_eq!(entry?.verdict(), None);
    /// }
    ///
    /// let _worker = Client::builder(account, ledger).serve_outbox(true).connect().await?;
    /// sandbox.wait_until(|stats| stats.sent == 1).await;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the ledger cannot be written. Calling again with the same rows is harmless.
    pub async fn enqueue(
        &self,
        account: &Account,
        rows: &[(String, Command)],
        schedule: &Schedule,
    ) -> Result<Vec<Result<Entry, Error>>, LedgerError> {
        let account = accounts::enter(&self.database, account).await?;
        self.enqueue_in(&account, rows, schedule).await
    }

    pub(crate) async fn enqueue_in(
        &self,
        account: &Arc<AccountRecord>,
        rows: &[(String, Command)],
        schedule: &Schedule,
    ) -> Result<Vec<Result<Entry, Error>>, LedgerError> {
        let options = SendOptions {
            origin: Origin::Outbox,
            batch: schedule.batch.as_deref().map(Into::into),
            send_after: schedule.send_after.map(Into::into),
            send_by: schedule.send_by.map(Into::into),
        };
        let submissions = self.submissions(rows, &options);
        let outcomes = update(&self.database, account, keys(rows), |index, current| {
            current.accept(submissions[index].as_ref().map_err(Clone::clone)?)
        });
        let stored =
            |outcome| entry(outcome, account)?.ok_or_else(|| LedgerError::stopped().into());
        Ok(outcomes.await?.into_iter().map(stored).collect())
    }

    fn submissions(
        &self,
        rows: &[(String, Command)],
        options: &SendOptions,
    ) -> Vec<Result<Submission, Error>> {
        let submission = |(key, command): &(String, Command)| {
            Submission::new(
                key,
                command,
                Intent::Send,
                options.clone(),
                self.database.now(),
            )
        };
        rows.iter().map(submission).collect()
    }
}

fn keys(rows: &[(String, Command)]) -> Vec<Key> {
    rows.iter().map(|(key, _)| key.as_str().into()).collect()
}

fn entry(outcome: Updated, account: &Arc<AccountRecord>) -> Result<Option<Entry>, Error> {
    Ok(outcome?.0.map(|record| Entry::new(record, account)))
}
