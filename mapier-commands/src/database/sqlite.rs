//! A ledger in one SQLite file, which processes on one machine may share, or in memory.

mod errors;
mod file;
mod statements;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::errors::classify;
use self::file::DatabaseFile;
use super::backend::{Access, Backend, Connection, Dialect, FORMAT, RunResult, Step};
use super::{IfMissing, newer_format};
use crate::LedgerError;

const DIALECT: Dialect = Dialect {
    find_ledger: "SELECT 1 FROM sqlite_master WHERE name = 'mapier_meta'",
    schema: include_str!("../../migrations/sqlite/0002_relational.sql"),
    outbox_trigger: None,
};
/// 1 GiB of the default pages.
const MEMORY_LIMIT: &str = "PRAGMA max_page_count = 262144";
/// Large enough for every statement that the crate has.
const CACHED_STATEMENTS: usize = 128;

/// Holds one connection: SQLite has one writer at a time, and a script is short.
pub(super) struct Sqlite {
    /// `None` for a database in memory.
    path: Option<PathBuf>,
    if_missing: IfMissing,
    storage: Arc<Mutex<Option<Storage>>>,
}

enum Storage {
    File(Box<DatabaseFile>),
    Memory(rusqlite::Connection),
}

impl Sqlite {
    pub(super) fn file(path: PathBuf, if_missing: IfMissing) -> Self {
        Self {
            path: Some(std::path::absolute(&path).unwrap_or(path)),
            if_missing,
            storage: Arc::default(),
        }
    }

    pub(super) fn memory() -> Self {
        Self {
            path: None,
            if_missing: IfMissing::Create,
            storage: Arc::default(),
        }
    }
}

impl Backend for Sqlite {
    fn location(&self) -> String {
        (self.path.as_ref()).map_or_else(|| "memory".to_owned(), |path| path.display().to_string())
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, LedgerError>> {
        async {
            let mut storage = Arc::clone(&self.storage).lock_owned().await;
            if storage.is_none() {
                let (path, if_missing) = (self.path.clone(), self.if_missing);
                *storage = Some(blocking(move || Storage::open(path, if_missing)).await??);
            }
            let session = Session {
                storage,
                is_writing: false,
            };
            Ok(Box::new(Some(session)) as Box<dyn Connection>)
        }
        .boxed()
    }
}

impl Storage {
    fn open(path: Option<PathBuf>, if_missing: IfMissing) -> Result<Self, LedgerError> {
        let storage = if let Some(path) = path {
            Self::File(Box::new(DatabaseFile::open(&path, if_missing)?))
        } else {
            let connection = rusqlite::Connection::open_in_memory().map_err(classify)?;
            for sql in [MEMORY_LIMIT, DIALECT.schema] {
                connection.execute_batch(sql).map_err(classify)?;
            }
            Self::Memory(connection)
        };
        let connection = storage.connection();
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        // Otherwise SQLite compiles a statement anew whenever a parameter of its `LIMIT` is bound.
        let stable_plans = rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG;
        (connection.set_db_config(stable_plans, true)).map_err(classify)?;
        // Otherwise SQLite spills the undo log of a statement, texts included, to a temporary file.
        (connection.execute_batch("PRAGMA temp_store = MEMORY")).map_err(classify)?;
        Ok(storage)
    }

    fn connection(&self) -> &rusqlite::Connection {
        match self {
            Self::File(file) => file.connection(),
            Self::Memory(connection) => connection,
        }
    }

    fn on_file(
        &mut self,
        action: impl FnOnce(&mut DatabaseFile) -> Result<(), LedgerError>,
    ) -> Result<(), LedgerError> {
        match self {
            Self::File(file) => action(file),
            Self::Memory(_) => Ok(()),
        }
    }

    fn execute(&self, sql: &str) -> Result<(), LedgerError> {
        let statement = self.connection().prepare_cached(sql);
        statement
            .and_then(|mut it| it.execute([]))
            .map(drop)
            .map_err(classify)
    }

    /// Checked in every transaction, because a newer release can upgrade a ledger in use.
    fn require_format(&self) -> Result<(), LedgerError> {
        let select = "SELECT value FROM mapier_meta WHERE key = 'format'";
        let found: String = (self.connection().prepare_cached(select))
            .and_then(|mut select| select.query_row([], |row| row.get(0)))
            .map_err(classify)?;
        if found == FORMAT {
            Ok(())
        } else {
            Err(newer_format(&found))
        }
    }
}

/// The connection while one caller has it.
struct Session {
    storage: OwnedMutexGuard<Option<Storage>>,
    is_writing: bool,
}

/// It is `None` while the session runs on a blocking thread.
impl Connection for Option<Session> {
    fn run(&mut self, steps: Vec<Step>) -> BoxFuture<'_, Result<RunResult, LedgerError>> {
        async {
            let mut session = self.take().ok_or_else(LedgerError::stopped)?;
            let (answer, session) = blocking(move || Ok((session.run(&steps)?, session))).await??;
            *self = Some(session);
            Ok(answer)
        }
        .boxed()
    }
}

impl Session {
    fn run(&mut self, steps: &[Step]) -> Result<RunResult, LedgerError> {
        let storage = self.storage.as_mut().ok_or_else(LedgerError::stopped)?;
        let mut results = Vec::new();
        for step in steps {
            if matches!(step, Step::Begin(_) | Step::Commit)
                && !storage.connection().is_autocommit()
            {
                storage.execute("COMMIT")?;
                if std::mem::take(&mut self.is_writing) {
                    storage.on_file(DatabaseFile::after_commit)?;
                }
            }
            match step {
                Step::Begin(access) => {
                    self.is_writing = !matches!(access, Access::Read | Access::Inspect);
                    if self.is_writing {
                        storage.on_file(DatabaseFile::before_write)?;
                    }
                    storage.execute(if self.is_writing {
                        "BEGIN IMMEDIATE"
                    } else {
                        "BEGIN"
                    })?;
                    if !matches!(access, Access::Inspect | Access::Migrate) {
                        storage.require_format()?;
                    }
                }
                Step::Run(statement) => {
                    results
                        .push(statements::run(storage.connection(), statement).map_err(classify)?);
                }
                Step::Batch(sql) => storage.connection().execute_batch(sql).map_err(classify)?,
                Step::Commit => {}
                Step::Scrub => storage.on_file(|file| {
                    file.scrub();
                    Ok(())
                })?,
            }
        }
        Ok((results, Timestamp::now().into()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(storage) = self
            .storage
            .as_ref()
            .filter(|it| !it.connection().is_autocommit())
        {
            // If even this fails, the next transaction fails to begin, and says why.
            storage.execute("ROLLBACK").ok();
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, LedgerError> {
    (tokio::task::spawn_blocking(work).await).map_err(|_| LedgerError::stopped())
}
