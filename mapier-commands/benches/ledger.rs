//! What a command costs on SQLite, from `send` to its verdict.
//!
//! A real client keeps 256 commands in flight against the sandbox, in this process and over
//! loopback; the sandbox settles at once, and its work is part of every figure. Keys and command ids
//! are random, which is the worst case for an index. The contenders take turns, and the median of
//! their rounds is shown.
//!
//! - Group commit is held against the same client on a store that commits, and syncs, after each
//!   entry that it writes.
//! - A ledger of 1,000,000 settled entries is held against one of 1,000, made anew for each round.
//!   Both are filled with copies of a real entry under fresh keys and ids.
//!
//! The files go in the system's temporary directory: point `TMPDIR` at the disk of interest.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use mapier_commands::store::{self, Access, Found, IfMissing, Row, Store, Table};
use mapier_commands::{Account, Client, Command, Cursor, Ledger, LedgerError, Timestamp, Verdict};
use mapier_sandbox::{API_KEY, Sandbox};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const IN_FLIGHT: usize = 256;
const ROUNDS: usize = 5;
const COMMANDS: u32 = 10_000;

#[tokio::main]
async fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let sandbox = Sandbox::start().await?;
    let large = directory.path().join("large.db");
    fill(&sandbox, &large, 1_000_000).await?;

    let mut rounds: [Vec<Round>; 3] = Default::default();
    for round in 0..ROUNDS {
        let [small, ungrouped] =
            ["small", "ungrouped"].map(|name| directory.path().join(format!("{name}-{round}.db")));
        fill(&sandbox, &small, 1000).await?;
        fill(&sandbox, &ungrouped, 1000).await?;
        rounds[0].push(run(&sandbox, &small, COMMANDS, false).await?);
        rounds[1].push(run(&sandbox, &ungrouped, COMMANDS / 20, true).await?);
        rounds[2].push(run(&sandbox, &large, COMMANDS, false).await?);
    }
    let [small, ungrouped, large] = rounds.map(|mut rounds| {
        rounds.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        rounds.swap_remove(ROUNDS / 2)
    });

    println!(
        "{:<34}{:>12}{:>18}{:>18}",
        "SQLite, 256 in flight", "commands/s", "commands a sync", "µs in the store"
    );
    for (name, round) in [
        ("one synced commit a write", &ungrouped),
        ("group commit, 1,000 entries", &small),
        ("group commit, 1,000,000 entries", &large),
    ] {
        println!(
            "{name:<34}{:>12.0}{:>18.1}{:>18.0}",
            1.0 / round.seconds,
            1.0 / round.syncs,
            round.store_seconds * 1e6
        );
    }
    println!(
        "group commit: {:.1} times as fast (goal: 5 times, or over 20 commands a sync)",
        ungrouped.seconds / small.seconds
    );
    println!(
        "1,000,000 entries: {:.2} times the cost (goal: within 1.5)",
        large.seconds / small.seconds
    );
    Ok(())
}

/// Each figure is for one command.
struct Round {
    seconds: f64,
    syncs: f64,
    store_seconds: f64,
}

async fn run(
    sandbox: &Sandbox,
    path: &Path,
    commands: u32,
    commits_each_write: bool,
) -> Result<Round> {
    sandbox.reset();
    sandbox.configure(|settings| settings.settle_delay = Duration::ZERO);
    let meter = Arc::new(Mutex::new(Meter::default()));
    let store = Metered {
        store: store::open(path, IfMissing::Create)?,
        commits_each_write,
        has_written: false,
        meter: Arc::clone(&meter),
    };
    let client = Client::connect(
        Account::new(&sandbox.url(), API_KEY)?,
        Ledger::with_store(Box::new(store)).await?,
    )
    .await?;
    client.ready().await?;

    let send = async |number: u32| {
        let command = Command::text(
            format!("conversation {}", number % 1000),
            "Your order is on its way.",
        );
        let outcome = client
            .send(&uuid::Uuid::new_v4().to_string(), command)
            .await?
            .settled()
            .await?;
        assert_eq!(outcome.verdict(), Verdict::Done);
        Ok::<_, mapier_commands::Error>(())
    };
    *meter.lock().unwrap() = Meter::default();
    let began = Instant::now();
    let mut sending = stream::iter(0..commands)
        .map(&send)
        .buffer_unordered(IN_FLIGHT);
    while sending.next().await.transpose()?.is_some() {}
    let (elapsed, Meter { syncs, time }) = (began.elapsed(), *meter.lock().unwrap());
    client.shutdown(Duration::ZERO).await?;

    let each = |total: f64| total / f64::from(commands);
    Ok(Round {
        seconds: each(elapsed.as_secs_f64()),
        syncs: each(syncs.into()),
        store_seconds: each(time.as_secs_f64()),
    })
}

async fn fill(sandbox: &Sandbox, path: &Path, entries: usize) -> Result<()> {
    run(sandbox, path, 1, false).await?;
    let real = &sandbox.commands()[0];
    let database = rusqlite::Connection::open(path)?;
    database.execute_batch(&format!(
        "PRAGMA cache_size = -300000; 
         CREATE TEMP TABLE fresh AS
         WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {entries})
         SELECT lower(hex(randomblob(18))) AS fresh_key, lower(hex(randomblob(18))) AS fresh_id FROM numbers"
    ))?;
    let [key, value] = ["key", "value"]
        .map(|column| format!("replace(replace({column}, ?1, fresh_key), ?2, fresh_id)"));
    for table in [Table::Entries, Table::Commands].map(Table::name) {
        let copy = format!(
            "INSERT INTO {table} (key, list, rank, value) SELECT {key}, list, rank, {value} FROM {table}, fresh"
        );
        assert_eq!(
            database.execute(&copy, [&real.key, &real.command_id])?,
            entries - 1
        );
    }
    Ok(database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}

#[derive(Clone, Copy, Default)]
struct Meter {
    /// Commits that wrote something, each of which syncs the log.
    syncs: u32,
    time: Duration,
}

struct Metered {
    store: Box<dyn Store>,
    commits_each_write: bool,
    has_written: bool,
    meter: Arc<Mutex<Meter>>,
}

impl Metered {
    fn timed<T>(&mut self, call: impl FnOnce(&mut dyn Store) -> T) -> T {
        let began = Instant::now();
        let output = call(&mut *self.store);
        self.meter.lock().unwrap().time += began.elapsed();
        output
    }
}

impl Store for Metered {
    fn location(&self) -> String {
        self.store.location()
    }

    fn begin(&mut self, access: Access) -> Result<Timestamp, LedgerError> {
        self.timed(|store| store.begin(access))
    }

    fn get(&mut self, table: Table, keys: &[String]) -> Result<Vec<Found>, LedgerError> {
        self.timed(|store| store.get(table, keys))
    }

    fn scan(
        &mut self,
        table: Table,
        list: Option<&str>,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<Found>, LedgerError> {
        self.timed(|store| store.scan(table, list, after, limit))
    }

    fn write(&mut self, table: Table, rows: &[Row], deleted: &[String]) -> Result<(), LedgerError> {
        let mut rows = rows;
        while self.commits_each_write && table == Table::Entries && rows.len() > 1 {
            self.write(table, &rows[..1], &[])?;
            self.commit()?;
            self.begin(Access::Write)?;
            rows = &rows[1..];
        }
        self.has_written = true;
        self.timed(|store| store.write(table, rows, deleted))
    }

    fn commit(&mut self) -> Result<(), LedgerError> {
        self.meter.lock().unwrap().syncs += u32::from(std::mem::take(&mut self.has_written));
        self.timed(Store::commit)
    }

    fn rollback(&mut self) {
        self.store.rollback();
    }

    fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError> {
        self.store.set_present(worker, present)
    }

    fn is_present(&mut self, worker: i64) -> Result<bool, LedgerError> {
        self.store.is_present(worker)
    }

    fn watch(&mut self, wake: Box<dyn Fn() + Send + Sync>) -> Duration {
        self.store.watch(wake)
    }
}
