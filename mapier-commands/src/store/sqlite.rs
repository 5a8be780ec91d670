mod errors;
mod file;
mod files;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, params};

use self::errors::classify;
use self::file::DatabaseFile;
use self::files::Files;
use super::{Access, Cursor, Found, IfMissing, LedgerError, Row, Store, Table};

/// A store in one SQLite file, which processes on one machine may share.
pub(super) struct Sqlite {
    path: PathBuf,
    if_missing: IfMissing,
    open: Option<Open>,
}

struct Open {
    file: DatabaseFile,
    is_writing: bool,
    files: Files,
}

impl Sqlite {
    pub(super) fn new(path: PathBuf, if_missing: IfMissing) -> Self {
        Self {
            path,
            if_missing,
            open: None,
        }
    }

    fn open(&mut self) -> Result<&mut Open, LedgerError> {
        let open = match self.open.take() {
            Some(open) => open,
            None => self.connect()?,
        };
        Ok(self.open.insert(open))
    }

    fn connect(&self) -> Result<Open, LedgerError> {
        let mut file = DatabaseFile::open(&self.path, self.if_missing)?;
        let schema = "SELECT count(*) FROM sqlite_master WHERE name = ?";
        let exists: bool = file
            .connection()
            .query_row(schema, [Table::Meta.name()], |row| row.get(0))
            .map_err(classify)?;
        if !exists {
            file.before_write()?;
            create_tables(file.connection()).map_err(classify)?;
            file.after_commit()?;
        }
        Ok(Open {
            files: Files::beside(file.path()),
            file,
            is_writing: false,
        })
    }

    fn with<T>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, LedgerError> {
        work(self.open()?.file.connection()).map_err(classify)
    }

    fn execute(&mut self, sql: &str) -> Result<(), LedgerError> {
        self.with(|connection| connection.prepare_cached(sql)?.execute([]).map(drop))
    }
}

fn create_tables(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch("BEGIN IMMEDIATE;")?;
    for table in Table::ALL.map(Table::name) {
        connection.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {table} (
                position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, list TEXT, rank INTEGER NOT NULL, value TEXT NOT NULL);
             CREATE INDEX IF NOT EXISTS {table}_lists ON {table} (list, rank) WHERE list IS NOT NULL;"
        ))?;
    }
    connection.execute_batch("COMMIT")
}

impl Store for Sqlite {
    fn location(&self) -> String {
        self.path.display().to_string()
    }

    fn begin(&mut self, access: Access) -> Result<Timestamp, LedgerError> {
        let open = self.open()?;
        open.is_writing = access == Access::Write;
        if open.is_writing {
            open.file.before_write()?;
        }
        self.execute(match access {
            Access::Read => "BEGIN",
            Access::Write => "BEGIN IMMEDIATE",
        })?;
        Ok(Timestamp::now())
    }

    fn get(&mut self, table: Table, keys: &[String]) -> Result<Vec<Found>, LedgerError> {
        self.with(|connection| {
            let mut select =
                connection.prepare_cached(&format!("{} WHERE key = ?", select(table)))?;
            let mut rows = Vec::new();
            for key in keys {
                rows.extend(select.query_map([key], found)?.next().transpose()?);
            }
            Ok(rows)
        })
    }

    fn scan(
        &mut self,
        table: Table,
        list: Option<&str>,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<Found>, LedgerError> {
        // Rows are computed as they are stepped over, so `take` does the work of a LIMIT.
        let filter = match list {
            Some(_) => "list = ?1 AND (rank, position) > (?2, ?3) ORDER BY rank, position",
            None => "position > ?3 ORDER BY position",
        };
        self.with(|connection| {
            let mut select =
                connection.prepare_cached(&format!("{} WHERE {filter}", select(table)))?;
            select
                .query_map(params![list, after.rank, after.position], found)?
                .take(limit)
                .collect()
        })
    }

    fn write(&mut self, table: Table, rows: &[Row], deleted: &[String]) -> Result<(), LedgerError> {
        let table = table.name();
        self.with(|connection| {
            let mut delete =
                connection.prepare_cached(&format!("DELETE FROM {table} WHERE key = ?"))?;
            for key in deleted {
                delete.execute([key])?;
            }
            let mut put = connection.prepare_cached(&format!(
                "INSERT INTO {table} (key, list, rank, value) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (key) DO UPDATE SET list = ?2, rank = ?3, value = ?4"
            ))?;
            for row in rows {
                put.execute(params![row.key, row.list, row.rank, row.value])?;
            }
            Ok(())
        })
    }

    fn commit(&mut self) -> Result<(), LedgerError> {
        self.execute("COMMIT")?;
        let open = self.open()?;
        if open.is_writing {
            open.file.after_commit()?;
        }
        Ok(())
    }

    fn rollback(&mut self) {
        if let Some(open) = &self.open {
            // Fails if SQLite has rolled back by itself, as it does on a full disk.
            open.file.connection().execute_batch("ROLLBACK").ok();
        }
    }

    fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError> {
        self.open()?.files.set_present(worker, present)
    }

    fn is_present(&mut self, worker: i64) -> Result<bool, LedgerError> {
        Ok(self.open()?.files.is_present(worker))
    }

    fn watch(&mut self, _: Box<dyn Fn() + Send + Sync>) -> Duration {
        Duration::from_millis(25)
    }

    fn scrub(&mut self) {
        if let Some(open) = &mut self.open {
            open.file.scrub();
        }
    }
}

fn select(table: Table) -> String {
    format!("SELECT key, rank, position, value FROM {}", table.name())
}

fn found(row: &rusqlite::Row<'_>) -> rusqlite::Result<Found> {
    Ok(Found {
        key: row.get(0)?,
        cursor: Cursor {
            rank: row.get(1)?,
            position: row.get(2)?,
        },
        value: row.get(3)?,
    })
}
