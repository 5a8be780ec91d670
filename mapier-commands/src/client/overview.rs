//! What a status page reads, and the one action that only it needs.

use crate::ledger::items;
use crate::{Client, LedgerError, Overview};

impl Client {
    /// The base URL of the service that it sends through.
    pub fn base_url(&self) -> &str {
        &self.link().account.base_url
    }

    /// The account's recent gaps, its batches, and what needs a person. It reads a bounded number
    /// of commands, so it can be called every second on a large ledger.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn overview(&self) -> Result<Overview, LedgerError> {
        Overview::load(&self.link().database, self.link().account.id).await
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
        let link = self.link();
        let unpark = items::unpark(link.account.id, None, id, link.database.now());
        Ok(!link.database.write(unpark).await?.is_empty())
    }
}
