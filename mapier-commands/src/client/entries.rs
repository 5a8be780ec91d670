//! The client's methods that read or write the ledger directly, without its worker.

use super::Client;
use crate::ledger::load::{self, Loaded};
use crate::worker::Message;
use crate::{Backlog, Command, Cursor, Entry, Error, Filter, LedgerError, Page, Schedule};

impl Client {
    /// As [`Ledger::enqueue`](crate::Ledger::enqueue), for this client's account. If the client
    /// [serves the outbox](crate::ClientBuilder::serve_outbox), it starts on the rows at once.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the client has stopped.
    pub async fn enqueue(
        &self,
        rows: &[(String, Command)],
        schedule: &Schedule,
    ) -> Result<Vec<Result<Entry, Error>>, Error> {
        let shared = self.shared();
        shared.check_running()?;
        let entries = self
            .ledger()
            .enqueue_in(&shared.account, rows, schedule)
            .await?;
        shared.send(Message::NewCommands);
        Ok(entries)
    }

    /// As [`Ledger::list_where`](crate::Ledger::list_where), for this client's account alone.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn list(
        &self,
        filter: &Filter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        let account = Some(self.shared().account.id);
        self.ledger().list_in(account, filter, after, limit).await
    }

    /// Of these keys, the entries whose [`changes`](Entry::changes) exceed the count given, in one
    /// round trip. A damaged entry is left out.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn changed_entries(
        &self,
        known: &[(String, u32)],
    ) -> Result<Vec<Entry>, LedgerError> {
        let shared = self.shared();
        let rows = shared
            .database
            .read(load::select_newer(shared.account.id, known))
            .await?;
        let entry = |loaded: Loaded| Some(Entry::new(loaded.record.ok()?, &shared.account));
        Ok(Loaded::decode_all(rows).filter_map(entry).collect())
    }

    /// Counts what is unfinished in this client's account, whichever worker has it.
    ///
    /// ```
    #[doc = example_setup!()]
    /// # let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// # let outcome = client.send("order-2481", hello).await?.settled().await?;
    /// let backlog = client.backlog().await?;
    /// assert_eq!((backlog.waiting, backlog.under_way), (0, 0));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the ledger cannot be read. It does not wait for one that is away.
    pub async fn backlog(&self) -> Result<Backlog, LedgerError> {
        self.ledger().backlog_of(self.shared().account.id).await
    }
}
