//! The client's methods for a status page.

use crate::ledger::items;
use crate::{Client, LedgerError, Overview};

impl Client {
    /// The base URL of the service that it sends through.
    pub fn base_url(&self) -> &str {
        &self.shared().account.base_url
    }

    /// The account's recent gaps, its batches, and what needs a person. It reads a bounded number
    /// of commands, so it can be called every second on a large ledger.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn overview(&self) -> Result<Overview, LedgerError> {
        Overview::load(&self.shared().database, self.shared().account.id).await
    }

    /// The same as [`Queue::unpark`](crate::Queue::unpark), for every queue of the account. It
    /// subscribes to none of them.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn unpark(&self, id: &str) -> Result<bool, LedgerError> {
        // PostgreSQL refuses a text with a NUL in it, and no id has one.
        if id.contains('\0') {
            return Ok(false);
        }
        let shared = self.shared();
        let unpark = items::unpark(shared.account.id, None, id, shared.database.now());
        Ok(!shared.database.write(unpark).await?.is_empty())
    }
}
