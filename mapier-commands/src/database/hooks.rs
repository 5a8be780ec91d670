//! Lets a test fail, freeze or kill a ledger's handle around each transaction, and move its clock.
//!
//! This serves the crate's own tests, and may change in any release.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::backend::RunResult;
use super::{Database, Script, Value};
use crate::LedgerError;

/// What a test does around each transaction. See [`Ledger::with_hooks`](crate::Ledger::with_hooks).
pub trait Hooks: Send + Sync + 'static {
    /// The time that the ledger is to take for the database's.
    fn clock(&self, told: Timestamp) -> Timestamp;

    /// An error keeps the transaction from running.
    fn before<'a>(&'a self, transaction: Transaction<'a>)
    -> BoxFuture<'a, Result<(), LedgerError>>;

    /// An error is reported although the transaction has committed.
    fn after<'a>(&'a self, transaction: Transaction<'a>) -> BoxFuture<'a, Result<(), LedgerError>>;
}

/// One round trip to the database.
#[derive(Clone, Copy)]
pub struct Transaction<'a>(&'a Script);

impl Transaction<'_> {
    /// Whether it writes anything.
    pub fn is_write(self) -> bool {
        self.0.has_writes()
    }

    /// Whether it writes an input row with a text that holds `words`.
    pub fn writes(self, words: &str) -> bool {
        let inputs = self.0.writes().iter().filter_map(|it| it.input.as_ref());
        inputs
            .flat_map(|input| &input.values)
            .any(|value| match value {
                Value::Text(text) => text.contains(words),
                Value::Name(text) => text.contains(words),
                _ => false,
            })
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

impl Database {
    pub(crate) fn with_hooks(&self, hooks: Arc<dyn Hooks>) -> Self {
        Self {
            hooks: Some(hooks),
            ..Self::new(Arc::clone(&self.backend))
        }
    }
}

pub(super) async fn around(
    hooks: &dyn Hooks,
    script: &Script,
    running: impl Future<Output = Result<RunResult, LedgerError>>,
) -> Result<RunResult, LedgerError> {
    hooks.before(Transaction(script)).await?;
    let answer = running.await?;
    hooks.after(Transaction(script)).await?;
    Ok(answer)
}
