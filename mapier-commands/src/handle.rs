use tokio::sync::watch;

use crate::{Entry, Ledger, LedgerError, Outcome};

/// A command that is in the ledger. The client works on it whether or not the handle is kept.
#[derive(Clone, Debug)]
pub struct Handle {
    key: String,
    progress: watch::Receiver<Progress>,
    ledger: Ledger,
}

#[derive(Clone, Debug)]
pub(crate) enum Progress {
    Open,
    Queued(Entry),
    Ended(Result<Outcome, LedgerError>),
}

impl Handle {
    pub(crate) fn new(key: String, progress: watch::Receiver<Progress>, ledger: Ledger) -> Self {
        Self {
            key,
            progress,
            ledger,
        }
    }

    /// The command's idempotency key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Waits until the command has a verdict.
    ///
    /// A missed deadline gives [`Verdict::Unknown`](crate::Verdict::Unknown). The message may have
    /// gone out: do not send it under another key. A settlement that comes later still reaches the
    /// ledger, and [`Client::verdicts`](crate::Client::verdicts).
    ///
    /// # Errors
    /// Fails only if the ledger does. The command lives on, and this can be called again. A command
    /// that failed is an `Ok` outcome.
    ///
    /// # Cancel safety
    /// Dropping the future ends the wait, not the command.
    pub async fn settled(&self) -> Result<Outcome, LedgerError> {
        self.wait_for(|progress| match progress {
            Progress::Ended(outcome) => Some(outcome.clone()),
            Progress::Open | Progress::Queued(_) => None,
        })
        .await
    }

    /// Waits only until Mapier has queued the command, or the wait for it has ended. The entry has
    /// a [`command_id`](Entry::command_id) if it was queued.
    ///
    /// # Errors
    /// As for [`settled`](Self::settled).
    pub async fn accepted(&self) -> Result<Entry, LedgerError> {
        self.wait_for(|progress| match progress {
            Progress::Open => None,
            Progress::Queued(entry) => Some(Ok(entry.clone())),
            Progress::Ended(outcome) => Some(outcome.as_deref().cloned().map_err(Clone::clone)),
        })
        .await
    }

    async fn wait_for<T>(
        &self,
        pick: impl Fn(&Progress) -> Option<Result<T, LedgerError>>,
    ) -> Result<T, LedgerError> {
        let mut progress = self.progress.clone();
        loop {
            if let Some(result) = pick(&progress.borrow_and_update()) {
                return result;
            }
            self.ledger
                .unless_in_trouble(progress.changed())
                .await?
                .map_err(|_| LedgerError::stopped())?;
        }
    }
}
