//! What differs between the two databases.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::statement::Statement;
use super::value::Row;
use crate::LedgerError;
use crate::stamp::Stamp;

/// The version of all that is stored: the tables, the JSON in them, and how keys are derived.
pub(crate) const FORMAT: &str = "2";

pub(super) trait Backend: Send + Sync {
    /// Where it is, for messages. It holds no secret.
    fn location(&self) -> String;

    fn dialect(&self) -> &'static Dialect;

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, LedgerError>>;

    /// Notifies `inserted` of new rows in the outbox, if the database can tell. It may miss some.
    fn watch_outbox<'a>(&'a self, _inserted: &'a Notify) -> BoxFuture<'a, Infallible> {
        Box::pin(std::future::pending())
    }
}

/// One connection to the database. Dropping it rolls back an open transaction.
pub(crate) trait Connection: Send {
    /// Sends the steps together. After an error the connection must be dropped.
    fn run(&mut self, steps: Vec<Step>) -> BoxFuture<'_, Result<RunResult, LedgerError>>;
}

/// The rows of each [`Step::Run`], and the database's time after the last step.
pub(crate) type RunResult = (Vec<Vec<Row>>, Stamp);

#[derive(Clone)]
pub(crate) enum Step {
    /// Starts a transaction, and first commits the one that is open.
    Begin(Access),
    Run(Arc<Statement>),
    /// Statements without parameters or results, in the database's own dialect.
    Batch(&'static str),
    Commit,
    /// Removes old copies of erased text from the database's files, after the commit.
    Scrub,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Writes, and need not wait for the disk at its commit.
    WriteWithoutSync,
    /// Reads a database of any format, or of none.
    Inspect,
    /// Writes a database of any format, and locks out other migrations and the writers of format 1.
    Migrate,
}

/// The SQL that cannot be written once for both databases.
pub(crate) struct Dialect {
    /// Gives one row if the table `mapier_meta` exists.
    pub(crate) find_ledger: &'static str,
    /// Makes the relations of format 2.
    pub(crate) schema: &'static str,
    /// The trigger that [`Backend::watch_outbox`] hears.
    pub(crate) outbox_trigger: Option<Trigger>,
}

pub(crate) struct Trigger {
    /// Gives one row if the ledger lacks it, and this connection may add it.
    pub(crate) find_missing: &'static str,
    pub(crate) create: &'static str,
}
