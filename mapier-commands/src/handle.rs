//! Waiting for one command's progress.

use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;

use crate::database::Database;
use crate::key::Key;
use crate::{Entry, LedgerError, Outcome};

/// A command that is in the ledger. The client works on it whether or not the handle is kept.
///
/// ```
#[doc = example_setup!()]
/// let handle = client.send("order-2481", Command::text(CONVERSATION, "It has shipped.")).await?;
/// let queued = handle.accepted().await?;
/// assert!(queued.command_id().is_some());
/// assert_eq!(handle.settled().await?.verdict(), Verdict::Done);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Handle {
    key: Key,
    progress: watch::Receiver<Progress>,
    database: Arc<Database>,
}

#[derive(Clone, Debug)]
pub(crate) enum Progress {
    Open,
    Queued(Entry),
    Ended(Result<Outcome, LedgerError>),
}

impl Handle {
    pub(crate) fn new(
        key: Key,
        progress: watch::Receiver<Progress>,
        database: Arc<Database>,
    ) -> Self {
        Self {
            key,
            progress,
            database,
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
            self.database
                .unless_failing(progress.changed())
                .await?
                .map_err(|_| LedgerError::stopped())?;
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}
