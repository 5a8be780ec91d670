//! Sending a batch of any length in bounded memory.

use futures_util::{Stream, StreamExt, stream};

use super::{Client, PendingHandle};
use crate::record::{Intent, Origin, SendOptions, Submission};
use crate::worker::{BatchRun, MAX_OPEN};
use crate::{Command, Error, Outcome, RetryAdvice, Verdict};

/// How many rows are recorded ahead of the line, at least. Rows of other conversations can then pass
/// those that wait for their turn.
const LOOKAHEAD: usize = 1024;

/// The options of [`Client::send_batch`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BatchOptions {
    /// A name by which its rows can be listed and cancelled. Once it is cancelled, this run records
    /// each further row as cancelled.
    pub name: Option<String>,
    /// How often a row whose advice is [`Worthwhile`](RetryAdvice::Worthwhile) is retried, whether
    /// it got that verdict in this run or an earlier one. By default nothing is retried.
    pub retries: u32,
}

impl Client {
    /// Sends each row as [`send`](Self::send) does, and yields each key with its outcome as it ends.
    ///
    /// Rows are taken only a little ahead of the line, so a batch of any length runs in the same
    /// memory. They wait out any outage, and single messages go ahead of them. If the client stops,
    /// no other sends the rows that never left: run the batch again.
    ///
    /// ```
    #[doc = example_setup!()]
    /// use futures_util::StreamExt;
    /// let rows = (1..=3).map(|n| (format!("visit-{n}"), Command::text(CONVERSATION, "See you at 5")));
    /// let mut outcomes = client.send_all(rows);
    /// while let Some((key, outcome)) = outcomes.next().await {
    ///     assert_eq!(outcome?.verdict(), Verdict::Done, "{key}");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn send_all<I: IntoIterator<Item = (String, Command)>>(
        &self,
        rows: I,
    ) -> impl Stream<Item = (String, Result<Outcome, Error>)> + Unpin + use<I> {
        self.send_batch(rows, &BatchOptions::default())
    }

    /// The same as [`send_all`](Self::send_all), with a name or with retries.
    ///
    /// ```
    #[doc = example_setup!()]
    /// use futures_util::StreamExt;
    /// # sandbox.script([Plan::settle("expired")]);
    ///
    /// let mut options = BatchOptions::default();
    /// options.name = Some("reminders".to_owned());
    /// options.retries = 3;
    /// let rows = [("visit-1".to_owned(), Command::text(CONVERSATION, "See you at 5"))];
    /// let mut outcomes = client.send_batch(rows, &options);
    /// while let Some((_key, outcome)) = outcomes.next().await {
    ///     assert_eq!(outcome?.verdict(), Verdict::Done);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn send_batch<I: IntoIterator<Item = (String, Command)>>(
        &self,
        rows: I,
        options: &BatchOptions,
    ) -> impl Stream<Item = (String, Result<Outcome, Error>)> + Unpin + use<I> {
        let send_options = SendOptions {
            origin: Origin::Batch,
            batch: options.name.as_deref().map(Into::into),
            ..SendOptions::default()
        };
        let (batch_run, retries) = (BatchRun(self.shared().database.now()), options.retries);
        let client = self.clone();
        // Rows are submitted one at a time to fix their order, and awaited together so that they
        // share commits.
        let submitted = stream::iter(rows).then(move |(key, command)| {
            let (client, options) = (client.clone(), send_options.clone());
            async move {
                let row = async {
                    let submission = client
                        .submission(&key, &command, Intent::Send, options)
                        .await?;
                    let again = (retries > 0).then(|| submission.clone());
                    Ok::<_, Error>((client.submit(submission, batch_run).await?, again))
                };
                let row = row.await;
                (key, row)
            }
        });
        let accepted = submitted.map(|(key, row)| async move {
            let row = async {
                let (answer, again): (PendingHandle, _) = row?;
                let handle = answer.await?;
                handle.accepted().await?;
                Ok::<_, Error>((handle, again))
            };
            (key, row.await)
        });
        let client = self.clone();
        let lookahead = LOOKAHEAD.max(self.0.max_window);
        let settled = accepted.buffer_unordered(lookahead).map(move |(key, row)| {
            let client = client.clone();
            async move {
                let outcome = async {
                    let (handle, again) = row?;
                    let outcome = handle.settled().await?;
                    match again {
                        Some(submission) => {
                            Box::pin(client.retry_row(outcome, submission, batch_run, retries))
                                .await
                        }
                        None => Ok(outcome),
                    }
                };
                (key, outcome.await)
            }
        });
        Box::pin(settled.buffer_unordered(MAX_OPEN))
    }

    async fn retry_row(
        &self,
        mut outcome: Outcome,
        submission: Submission,
        batch_run: BatchRun,
        retries: u32,
    ) -> Result<Outcome, Error> {
        for _ in 0..retries {
            if outcome.verdict() != Verdict::NotDone
                || outcome.retry_advice() != RetryAdvice::Worthwhile
            {
                break;
            }
            let retry = submission.as_retry(self.shared().database.now());
            match async { self.submit(retry, batch_run).await?.await }.await {
                Ok(handle) => outcome = handle.settled().await?,
                // The retry may have been recorded, so the last verdict may be out of date.
                Err(error @ Error::Ledger(_)) => return Err(error),
                Err(_) => break,
            }
        }
        Ok(outcome)
    }
}
