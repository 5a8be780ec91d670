//! New ledgers, empty or filled with copies of a real entry.

use std::fmt;
use std::time::Duration;

use mapier_commands::{Client, Command, Ledger};
use mapier_sandbox::Sandbox;
use tempfile::TempDir;
use tokio_postgres::NoTls;

use crate::{Result, account, random_key};

#[derive(Clone)]
pub(crate) enum Kind {
    Sqlite,
    Postgres { url: String },
}

impl Kind {
    pub(crate) fn available() -> Vec<Self> {
        let url = std::env::var("MAPIER_TEST_POSTGRES_URL");
        let url = url.inspect_err(|_| eprintln!("PostgreSQL is left out: use `cargo xtask bench`"));
        let postgres = url.map(|url| Self::Postgres { url });
        [Self::Sqlite].into_iter().chain(postgres).collect()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres { .. } => "PostgreSQL",
        })
    }
}

/// A new file, or a new schema.
pub(crate) struct Database {
    location: String,
    _directory: TempDir,
}

impl Database {
    pub(crate) async fn empty(kind: &Kind) -> Result<Self> {
        let directory = TempDir::new()?;
        let location = match kind {
            Kind::Sqlite => directory.path().join("ledger.db").display().to_string(),
            Kind::Postgres { url } => {
                let schema = format!("bench_{:x}", fastrand::u64(..));
                on_server(url, &[&format!("CREATE SCHEMA {schema}")]).await?;
                format!("{url}?options=-csearch_path%3D{schema}")
            }
        };
        Ok(Self {
            location,
            _directory: directory,
        })
    }

    /// Its entries are a second apart, in 1,009 conversations and in batches of a tenth each. One in
    /// a hundred is unknown, and one not done.
    pub(crate) async fn filled(kind: &Kind, sandbox: &Sandbox, entries: u32) -> Result<Self> {
        let database = Self::empty(kind).await?;
        let client = Client::connect(account(sandbox)?, database.open().await?).await?;
        let real = Command::text("conversation-0", "Your order is on its way.");
        drop(client.send(&random_key(), real).await?.settled().await?);
        client.shutdown(Duration::ZERO).await?;

        match kind {
            Kind::Sqlite => {
                let copy = copy(entries, "lower(hex(randomblob(18)))", "1000000");
                rusqlite::Connection::open(&database.location)?.execute_batch(&format!(
                    "PRAGMA cache_size = -300000; {copy}; PRAGMA wal_checkpoint(TRUNCATE)"
                ))?;
            }
            Kind::Postgres { .. } => {
                let copy = copy(entries, "gen_random_uuid()::text", "interval '1 second'");
                // A ledger that grew by use would have had both by now.
                let upkeep = "VACUUM ANALYZE mapier_commands, mapier_command_ids";
                on_server(&database.location, &[&copy, upkeep, "CHECKPOINT"]).await?;
            }
        }
        Ok(database)
    }

    pub(crate) async fn open(&self) -> Result<Ledger> {
        Ok(Ledger::open(&self.location).await?)
    }
}

/// `random` is the SQL for a random text, and `second` that for the length of a second.
fn copy(entries: u32, random: &str, second: &str) -> String {
    let same =
        "account, version, type, digest, origin, due_at, stage, generation, first_attempt_at,
        last_attempt_at, in_doubt, adopted, queued_at, status, frame_received_at, may_have_happened,
        advice, closed_at, revision, changes, tries, frame";
    format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {entries})
         INSERT INTO mapier_commands (key, command_id, conversation, batch, recorded_at, verdict, {same})
         SELECT {random}, {random}, 'conversation-' || (n % 1009), 'batch-' || (n * 10 / {entries}),
             recorded_at - ({entries} - n) * {second},
             CASE n % 100 WHEN 1 THEN 'unknown' WHEN 2 THEN 'not_done' ELSE 'done' END, {same}
         FROM numbers, mapier_commands;
         INSERT INTO mapier_command_ids (command_id, account, command)
         SELECT command_id, account, id FROM mapier_commands WHERE batch IS NOT NULL"
    )
}

async fn on_server(url: &str, scripts: &[&str]) -> Result<()> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    for script in scripts {
        client.batch_execute(script).await?;
    }
    Ok(())
}
