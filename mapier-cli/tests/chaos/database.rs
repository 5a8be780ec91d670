//! An empty database for a ledger, and a way to run SQL on it.

use std::fmt;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::task::spawn_blocking;
use tokio_postgres::NoTls;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Kind {
    Sqlite,
    Postgres,
    /// PostgreSQL through a pooler in transaction mode
    Pgbouncer,
}

impl Kind {
    pub(crate) fn is_available(self) -> bool {
        self == Self::Sqlite || self.server_url().is_ok()
    }

    pub(crate) fn server_url(self) -> Result<String> {
        let variable = match self {
            Self::Pgbouncer => "MAPIER_TEST_PGBOUNCER_URL",
            _ => "MAPIER_TEST_POSTGRES_URL",
        };
        std::env::var(variable).context("run this through `cargo xtask chaos`")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::Pgbouncer => "PgBouncer",
        })
    }
}

/// A new file, or a new schema.
pub(crate) struct Database {
    pub(crate) kind: Kind,
    /// As `MAPIER_LEDGER` takes it.
    pub(crate) location: String,
    /// The same database, but never through the pooler, so that only the processes under test use that.
    pub(crate) direct: String,
    _directory: TempDir,
}

impl Database {
    pub(crate) async fn new(kind: Kind) -> Result<Self> {
        let directory = TempDir::new()?;
        let (location, direct) = if kind == Kind::Sqlite {
            let path = directory.path().join("ledger.db").display().to_string();
            (path.clone(), path)
        } else {
            let schema = format!("chaos_{:x}", fastrand::u64(..));
            let server = Kind::Postgres.server_url()?;
            let create = format!("CREATE SCHEMA {schema}");
            connect(&server).await?.batch_execute(&create).await?;
            let in_schema = |url| format!("{url}?options=-csearch_path%3D{schema}");
            (in_schema(kind.server_url()?), in_schema(server))
        };
        Ok(Self {
            kind,
            location,
            direct,
            _directory: directory,
        })
    }

    pub(crate) async fn execute(&self, sql: String) -> Result<()> {
        if self.kind == Kind::Sqlite {
            return self.on_file(move |file| file.execute_batch(&sql)).await;
        }
        Ok(connect(&self.direct).await?.batch_execute(&sql).await?)
    }

    /// `rows` is what follows `FROM`.
    pub(crate) async fn count(&self, rows: &str) -> Result<usize> {
        let sql = format!("SELECT count(*) FROM {rows}");
        let count: i64 = if self.kind == Kind::Sqlite {
            self.on_file(move |file| file.query_row(&sql, [], |row| row.get(0)))
                .await?
        } else {
            let server = connect(&self.direct).await?;
            server.query_one(&sql, &[]).await?.get(0)
        };
        Ok(count.try_into()?)
    }

    async fn on_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.direct.clone();
        Ok(spawn_blocking(|| work(&rusqlite::Connection::open(path)?)).await??)
    }
}

pub(crate) async fn connect(url: &str) -> Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
