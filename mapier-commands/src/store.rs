//! What a [`Ledger`](crate::Ledger) needs of a database.
//!
//! A store keeps rows of text in five tables of one shape, and knows nothing about commands: every
//! rule is written once, above [`Store`]. Use this module to put a ledger on another database, or
//! to wrap a store in a test.

mod error;
mod location;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::time::Duration;

use jiff::Timestamp;

pub use error::{LedgerError, LedgerErrorKind};
pub use location::IfMissing;
use location::Location;
pub(crate) use memory::Memory;

/// The built-in store for a file's path, a `postgres://` URL or `memory`. It connects when its
/// first transaction begins.
///
/// # Errors
/// Fails if the location is malformed, or needs a feature that is off.
pub fn open(
    location: impl AsRef<std::ffi::OsStr>,
    if_missing: IfMissing,
) -> Result<Box<dyn Store>, LedgerError> {
    match Location::parse(location.as_ref())? {
        Location::Memory => Ok(Box::new(Memory::default())),
        #[cfg(feature = "sqlite")]
        Location::File(path) => Ok(Box::new(sqlite::Sqlite::new(path, if_missing))),
        #[cfg(not(feature = "sqlite"))]
        Location::File(path) => Err(lacks("a file needs the `sqlite`", (path, if_missing))),
        #[cfg(feature = "postgres")]
        Location::Postgres(url) => Ok(Box::new(postgres::Postgres::new(&url, if_missing)?)),
        #[cfg(not(feature = "postgres"))]
        Location::Postgres(url) => Err(lacks("PostgreSQL needs the `postgres`", url)),
    }
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn lacks(need: &str, _unused: impl Sized) -> LedgerError {
    LedgerError::new(
        LedgerErrorKind::InvalidLocation,
        format_args!("{need} feature of mapier-commands"),
    )
}

/// A transactional home for rows.
///
/// The ledger calls a store from one thread of its own, so every method may block, though not for
/// ever. After any error it calls [`rollback`](Self::rollback) and begins again. A commit that
/// fails may still have taken effect; the ledger allows for that.
#[expect(
    clippy::missing_errors_doc,
    reason = "each method fails when the database does"
)]
pub trait Store: Send + 'static {
    /// Where the store is, for messages. It must hold no secret.
    fn location(&self) -> String;

    /// Starts a transaction, first connecting and making the tables if need be. Returns the time
    /// on a clock that all users of the store share.
    fn begin(&mut self, access: Access) -> Result<Timestamp, LedgerError>;

    /// The rows that have these keys, in any order.
    fn get(&mut self, table: Table, keys: &[String]) -> Result<Vec<Found>, LedgerError>;

    /// Up to `limit` rows that come after a cursor: those of one list, by rank and then position,
    /// or with no list all rows, by position alone.
    fn scan(
        &mut self,
        table: Table,
        list: Option<&str>,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<Found>, LedgerError>;

    /// Deletes rows, and inserts or replaces others, in order. No key is named twice.
    /// A new row gets a position past all others; a replaced row keeps its own.
    fn write(&mut self, table: Table, rows: &[Row], deleted: &[String]) -> Result<(), LedgerError>;

    /// Ends the transaction. Once this returns, its writes survive a power cut.
    fn commit(&mut self) -> Result<(), LedgerError>;

    /// Abandons the transaction, if there is one.
    fn rollback(&mut self);

    /// Says whether a worker runs on this store. The mark must vanish when the process dies, so
    /// that a restart need not wait for its own old lease. Called in a write transaction.
    fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError>;

    /// Whether a worker may still be running, on this store or on another over the same data.
    fn is_present(&mut self, worker: i64) -> Result<bool, LedgerError>;

    /// Offers a function to call when another process has committed. Returns how often the ledger
    /// should look for itself.
    fn watch(&mut self, wake: Box<dyn Fn() + Send + Sync>) -> Duration;

    /// Drops old copies of erased text, where the store keeps any. Called between transactions.
    fn scrub(&mut self) {}
}

/// What a transaction may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Sees one snapshot and writes nothing.
    Read,
    /// Excludes every other writer, in any process, until it ends.
    Write,
}

/// One of the ledger's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// The format's version, counters, and who is running.
    Meta,
    /// A row for each account.
    Accounts,
    /// A row for each idempotency key.
    Entries,
    /// A row for each command id: the key that owns it, or a settlement that matches none yet.
    Commands,
    /// The items of the durable queues.
    Items,
}

impl Table {
    /// Every table, in the order of its discriminant.
    pub const ALL: [Self; 5] = [
        Self::Meta,
        Self::Accounts,
        Self::Entries,
        Self::Commands,
        Self::Items,
    ];

    /// The table's name in SQL.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Meta => "mapier_meta",
            Self::Accounts => "mapier_accounts",
            Self::Entries => "mapier_entries",
            Self::Commands => "mapier_commands",
            Self::Items => "mapier_items",
        }
    }
}

/// A row to write. No text in it holds a NUL, and keys and list names are under 1 KiB.
#[derive(Clone, PartialEq, Eq)]
pub struct Row {
    /// Unique in its table.
    pub key: String,
    /// The ordered list that the row is in, if any.
    pub list: Option<String>,
    /// Its place in that list.
    pub rank: i64,
    /// JSON.
    pub value: String,
}

/// A row that was read.
#[derive(Clone, PartialEq, Eq)]
pub struct Found {
    /// As written.
    pub key: String,
    /// Where it stands.
    pub cursor: Cursor,
    /// As written.
    pub value: String,
}

// A value may hold a message's text, so `Debug` leaves it out.
impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Row")
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Found {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Found")
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}

/// A place among rows, from which to read on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// The row's rank.
    pub rank: i64,
    /// The row's place in the order of insertion.
    pub position: i64,
}

impl Cursor {
    /// Before every row.
    pub const START: Self = Self {
        rank: i64::MIN,
        position: 0,
    };
}
