//! Sending a batch of any length in bounded memory.

use futures_util::{Stream, StreamExt, stream};

use super::{Answer, Client};
use crate::record::{Intent, Offer, Origin, Terms};
use crate::worker::{MAX_OPEN, Scope};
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
    /// use futures_util::StreamExt;
    /// use mapier_commands::{Account, Client, Command, Ledger, Verdict};
    /// # use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let sandbox = Sandbox::start().await?;
    /// # let client = Client::connect(Account::new(&sandbox.url(), API_KEY)?, Ledger::memory()).await?;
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
    pub fn send_batch<I: IntoIterator<Item = (String, Command)>>(
        &self,
        rows: I,
        options: &BatchOptions,
    ) -> impl Stream<Item = (String, Result<Outcome, Error>)> + Unpin + use<I> {
        let terms = Terms {
            origin: Origin::Batch,
            batch: options.name.as_deref().map(Into::into),
            ..Terms::default()
        };
        let (scope, retries) = (Scope(self.link().database.now()), options.retries);
        let client = self.clone();
        // Offered one after another, which fixes their order; awaited together, which shares commits.
        let offered = stream::iter(rows).then(move |(key, command)| {
            let (client, terms) = (client.clone(), terms.clone());
            async move {
                let row = async {
                    let offer = client.offer(&key, &command, Intent::Send, terms).await?;
                    let again = (retries > 0).then(|| offer.clone());
                    Ok::<_, Error>((client.submit(offer, scope).await?, again))
                };
                let row = row.await;
                (key, row)
            }
        });
        let accepted = offered.map(|(key, row)| async move {
            let row = async {
                let (answer, again): (Answer, _) = row?;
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
                        Some(offer) => {
                            Box::pin(client.retry_row(outcome, offer, scope, retries)).await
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
        offer: Offer,
        scope: Scope,
        retries: u32,
    ) -> Result<Outcome, Error> {
        for _ in 0..retries {
            if outcome.verdict() != Verdict::NotDone
                || outcome.retry_advice() != RetryAdvice::Worthwhile
            {
                break;
            }
            let retry = offer.as_retry(self.link().database.now());
            match async { self.submit(retry, scope).await?.await }.await {
                Ok(handle) => outcome = handle.settled().await?,
                // The retry may have been recorded, so the last verdict no longer stands.
                Err(error @ Error::Ledger(_)) => return Err(error),
                Err(_) => break,
            }
        }
        Ok(outcome)
    }
}
