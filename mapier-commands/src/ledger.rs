//! The ledger's tables: the SQL that loads, claims and stores their rows, and [`Ledger`], which
//! offers what needs no connection to Mapier. The relations are in `migrations/`.

pub(crate) mod accounts;
mod cancel;
pub(crate) mod claims;
pub(crate) mod columns;
pub(crate) mod event_log;
pub(crate) mod intake;
pub(crate) mod items;
pub(crate) mod listeners;
pub(crate) mod load;
pub(crate) mod outbox;
pub(crate) mod settlements;
pub(crate) mod store;
pub(crate) mod subscriptions;
pub(crate) mod workers;

mod backlog;
mod enqueue;
mod list;
mod migrate;
mod operate;
mod overview;
mod status;
mod update;

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::backlog::Backlog;
pub use self::cancel::Cancellation;
pub use self::enqueue::Schedule;
pub use self::list::{Cursor, Filter, Page};
pub use self::migrate::Opened;
pub use self::overview::{BatchProgress, Overview, ParkedItem, UnknownCommand};
pub use self::status::{AccountStatus, LedgerStatus, ListenerStatus};
use crate::LedgerError;
use crate::database::{Database, IfMissing, Statement};

/// A query that loads many rows takes no further one once it has this many bytes.
const LOAD_BYTES: usize = 16 << 20;

/// The record of every command: what was asked, how far it came, and its verdict.
///
/// Clones share their connections. The methods here never contact Mapier.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let ledger = mapier_commands::Ledger::open("memory").await?; // or a path, or postgres://...
/// for entry in ledger.list(None, 100).await?.entries {
///     println!("{}: {:?}", entry.key(), entry.verdict());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Ledger {
    pub(crate) database: Arc<Database>,
    opened: Opened,
}

impl Ledger {
    /// Opens the ledger at a file's path (SQLite), a `postgres://` URL or `memory`. It is made if it
    /// is not there, and upgraded if an earlier release wrote it. A new file is private to the user.
    ///
    /// # Errors
    /// Fails if the ledger cannot be reached or read, or has a newer format.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self, LedgerError> {
        Self::open_with(location.as_ref(), IfMissing::Create).await
    }

    /// The same as [`open`](Self::open), but makes no new ledger.
    ///
    /// # Errors
    /// Also fails, with [`Missing`](crate::LedgerErrorKind::Missing), if there is no ledger.
    pub async fn open_existing(location: impl AsRef<OsStr>) -> Result<Self, LedgerError> {
        Self::open_with(location.as_ref(), IfMissing::Fail).await
    }

    async fn open_with(location: &OsStr, if_missing: IfMissing) -> Result<Self, LedgerError> {
        let database = Database::at(location, if_missing)?;
        let opened = migrate::bring_up_to_date(&database, if_missing).await;
        Ok(Self {
            opened: opened.map_err(|error| database.locate(error))?,
            database: Arc::new(database),
        })
    }

    /// A ledger that ends with the process. After a restart, only Mapier's own memory of a key
    /// keeps a command from being sent twice.
    #[cfg(feature = "sqlite")]
    pub fn memory() -> Self {
        Self {
            database: Arc::new(Database::memory()),
            opened: Opened::Unchanged,
        }
    }

    /// Another handle to the same ledger, as another process would have it, with a test's hooks.
    #[cfg(feature = "test-hooks")]
    #[must_use]
    pub fn with_hooks(&self, hooks: Arc<dyn crate::hooks::Hooks>) -> Self {
        Self {
            database: Arc::new(self.database.with_hooks(hooks)),
            opened: self.opened,
        }
    }

    /// What opening did to the ledger. A new one where an old one was expected knows nothing of what
    /// was sent, so that is worth telling the user.
    pub fn opened(&self) -> Opened {
        self.opened
    }

    /// Sets how long a failing database is tried before callers get the error; 10 s by default.
    /// Settlements are kept and written afterwards, however long it takes.
    pub fn set_patience(&self, patience: Duration) {
        self.database.set_patience(patience);
    }

    /// The error, if writes have been failing for longer than the patience. It does not wait.
    pub fn trouble(&self) -> Option<LedgerError> {
        self.database.trouble()
    }

    /// Proves that the ledger can be written, by writing to it.
    ///
    /// # Errors
    /// Fails if it cannot.
    pub async fn probe(&self) -> Result<(), LedgerError> {
        let sql = "UPDATE mapier_meta SET rank = rank + 1 WHERE key = 'format'";
        self.database.write(Statement::new(sql, [])).await.map(drop)
    }
}

/// Where the ledger is, without any password.
impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.database.location())
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ledger")
            .field(&self.database.location())
            .finish()
    }
}
