//! A ledger's file: mistakes in its path, and what deleting, moving and sharing it do.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use mapier_commands::{Account, Client, Command, Ledger, LedgerErrorKind, Verdict};
use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox};
use rusqlite::Connection;
use tempfile::TempDir;

/// A ledger that has sent the key `first`, and is still open.
struct InUse {
    directory: TempDir,
    path: PathBuf,
    sandbox: Sandbox,
    client: Client,
}

impl InUse {
    async fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("sent #1?.db");
        let sandbox = Sandbox::start().await.unwrap();
        let ledger = Ledger::open(&path).await.unwrap();
        let account = Account::new(&sandbox.url(), API_KEY).unwrap();
        let client = Client::builder(account, ledger).connect().await.unwrap();
        let this = Self {
            directory,
            path,
            sandbox,
            client,
        };
        this.send("first").await.unwrap();
        this
    }

    async fn send(&self, key: &str) -> Result<(), String> {
        let sending = self.client.send(key, Command::text(CONVERSATION, key));
        let handle = sending.await.map_err(|error| error.to_string())?;
        assert_eq!(handle.settled().await.unwrap().verdict(), Verdict::Done);
        Ok(())
    }

    async fn assert_stopped(&self, cause: &str) {
        let error = self.send("second").await.unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(self.sandbox.stats().posts, 1);
    }

    fn other(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn back_up(&self) -> PathBuf {
        let backup = self.other("backup.db");
        let source = Connection::open(&self.path).unwrap();
        source.execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
        backup
    }
}

fn sibling(path: &Path, suffix: &str) -> PathBuf {
    format!("{}{suffix}", path.display()).into()
}

/// In another process: closing the source here would drop this one's SQLite locks.
#[cfg(unix)]
fn copy(from: &Path, to: &Path) {
    let status = std::process::Command::new("cp").args([from, to]).status();
    assert!(status.unwrap().success());
}

fn pragma<T: rusqlite::types::FromSql>(connection: &Connection, name: &str) -> T {
    let sql = format!("PRAGMA {name}");
    connection.query_row(&sql, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_path_that_looks_like_a_mistake_is_refused_with_its_cause() {
    for (location, cause) in [
        ("~/sent.db", "`~`"),
        ("~ann/sent.db", "`~`"),
        ("/absent/~/sent.db", "`~`"),
        ("\"/absent/sent.db\"", "quote"),
        ("'sent.db'", "quote"),
        ("“sent.db”", "quote"),
        ("\"/absent\"/sent.db", "quote"),
        ("\"postgres://u:SECRET@h.invalid/db\"", "quote"),
        ("$HOME/sent.db", "variable"),
        ("/absent/${APP}.db", "variable"),
        ("$(pwd)/sent.db", "variable"),
        ("%APPDATA%/sent.db", "variable"),
        ("%h/sent.db", "variable"),
        ("{{ data }}/sent.db", "variable"),
        (" sent.db", "space"),
        ("sent.db ", "space"),
        ("/absent /sent.db", "space"),
        ("sent.db\r", "line break"),
        ("\u{feff}sent.db", "invisible"),
        ("sent # the ledger", "comment"),
        ("sent.db #ledger", "comment"),
        ("sqlite:///absent/sent.db", "path alone"),
        ("sqlite:sent.db", "path alone"),
        ("file:sent.db", "path alone"),
        ("sent.db?mode=rwc", "path alone"),
        ("data/sent.db?mode=rwc", "parameters"),
        ("MAPIER_LEDGER=sent.db", "NAME=value"),
        ("--dry-run", "option"),
        ("Memory", "lower case"),
        ("undefined", "no path"),
        ("localhost:5432/app", "no URL"),
        ("absent/", "directory"),
        ("sent.db-wal", "database itself"),
    ] {
        // `open_existing` leaves no file behind if the location is wrongly accepted.
        let error = Ledger::open_existing(location).await.unwrap_err();
        let shown = error.to_string();
        assert_eq!(error.kind(), LedgerErrorKind::InvalidLocation, "{shown}");
        assert!(shown.contains(cause), "{location}: {shown}");
        assert!(!shown.contains("SECRET"), "{shown}");
    }
}

#[tokio::test]
async fn an_odd_path_is_used_if_it_is_no_mistake_or_exists() {
    let directory = TempDir::new().unwrap();
    let at = |name| directory.path().join(name);
    fs::create_dir(at("$DIR")).unwrap();
    fs::write(at("$FILE"), "").unwrap();
    for name in [
        "My Data/ann's.db",
        "a=b/100%.db",
        "a~1$.db",
        "$DIR/a.db",
        "$FILE",
    ] {
        Ledger::open(at(name)).await.unwrap().probe().await.unwrap();
    }
    Ledger::open(at("$OTHER")).await.unwrap_err();
    assert!(!at("$OTHER").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn deleting_any_of_the_files_stops_sending() {
    let stops = async |suffix| {
        let ledger = InUse::new().await;
        fs::remove_file(sibling(&ledger.path, suffix)).unwrap();
        let cause = format!(".db{suffix} was deleted");
        ledger.assert_stopped(&cause).await;
    };
    tokio::join!(stops(""), stops("-wal"), stops("-shm"));
}

#[cfg(unix)]
#[tokio::test]
async fn renaming_a_backup_over_the_file_stops_sending() {
    let ledger = InUse::new().await;
    fs::rename(ledger.back_up(), &ledger.path).unwrap();
    ledger.assert_stopped("was replaced").await;
}

#[cfg(unix)]
#[tokio::test]
async fn copying_over_the_file_stops_sending() {
    let older = InUse::new().await;
    let backup = older.back_up();
    let stops = async |source: &Path| {
        let ledger = InUse::new().await;
        copy(source, &ledger.path);
        ledger.assert_stopped("was overwritten").await;
    };
    tokio::join!(stops(&backup), stops(Path::new("/dev/null")));
}

#[tokio::test]
async fn another_programs_checkpoints_backups_and_vacuums_stop_nothing() {
    let ledger = InUse::new().await;
    let other = Connection::open(&ledger.path).unwrap();
    for sql in [
        "CREATE TABLE orders (id); PRAGMA wal_checkpoint(TRUNCATE)",
        "DROP TABLE orders; VACUUM",
        "PRAGMA wal_checkpoint(RESTART)",
    ] {
        other.execute_batch(sql).unwrap();
        ledger.send(&mapier_commands::fresh_key()).await.unwrap();
    }
    let restored = Ledger::open(ledger.back_up()).await.unwrap();
    assert_eq!(restored.find("first").await.unwrap().len(), 1);
    ledger.send("last").await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_copy_without_the_log_is_a_ledger_that_lacks_only_the_last_second() {
    let ledger = InUse::new().await;
    copy(&ledger.path, &ledger.other("early.db"));
    Ledger::open_existing(ledger.other("early.db"))
        .await
        .unwrap();

    tokio::time::sleep(Duration::from_secs(1)).await;
    ledger.send("second").await.unwrap();
    copy(&ledger.path, &ledger.other("late.db"));
    let late = Ledger::open_existing(ledger.other("late.db"))
        .await
        .unwrap();
    assert_eq!(late.find("first").await.unwrap().len(), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_whose_tables_are_all_in_a_lost_log_is_not_a_new_ledger() {
    let directory = TempDir::new().unwrap();
    let [old, new] = ["old.db", "new.db"].map(|name| directory.path().join(name));
    let writer = Connection::open(&old).unwrap();
    let sql = "PRAGMA journal_mode = WAL; CREATE TABLE mapier_meta (key)";
    writer.execute_batch(sql).unwrap();
    copy(&old, &new);
    for error in [Ledger::open(&new).await, Ledger::open_existing(&new).await] {
        let error = error.unwrap_err();
        assert_ne!(error.kind(), LedgerErrorKind::Missing);
        assert!(error.to_string().contains("new.db-wal"), "{error}");
    }
}

#[tokio::test]
async fn an_applications_file_changes_only_to_wal_mode_even_when_many_open_it() {
    let directory = TempDir::new().unwrap();
    for round in 0..5 {
        let path = directory.path().join(format!("app-{round}.db"));
        let application = Connection::open(&path).unwrap();
        let sql = "PRAGMA page_size = 8192; PRAGMA auto_vacuum = 2; PRAGMA user_version = 7;
                   PRAGMA application_id = 9; CREATE TABLE orders AS SELECT 5 AS id";
        application.execute_batch(sql).unwrap();
        let id = || application.query_row("SELECT id FROM orders", [], |row| row.get(0));

        let error = Ledger::open_existing(&path).await.unwrap_err();
        assert_eq!((error.kind(), id()), (LedgerErrorKind::Missing, Ok(5)));
        assert_eq!(pragma::<String>(&application, "journal_mode"), "delete");

        let ledgers = try_join_all((0..8).map(|_| Ledger::open(&path))).await;
        let ledgers = ledgers.unwrap();
        try_join_all(ledgers.iter().map(Ledger::probe))
            .await
            .unwrap();
        assert_eq!(id(), Ok(5));
        assert_eq!(pragma::<String>(&application, "journal_mode"), "wal");
        let settings = ["page_size", "auto_vacuum", "user_version", "application_id"];
        let settings = settings.map(|name| pragma::<i64>(&application, name));
        assert_eq!(settings, [8192, 2, 7, 9]);
    }
}

#[tokio::test]
async fn many_that_make_one_file_at_once_raise_no_false_alarm() {
    let directory = TempDir::new().unwrap();
    for round in 0..10 {
        let path = directory.path().join(format!("{round}.db"));
        let open = async || Ledger::open(&path).await?.probe().await;
        try_join_all((0..8).map(|_| open())).await.unwrap();
    }
}

#[tokio::test]
async fn a_long_reader_holds_up_neither_sending_nor_a_shutdown() {
    let ledger = InUse::new().await;
    let reader = Connection::open(&ledger.path).unwrap();
    let sql = "BEGIN; SELECT count(*) FROM sqlite_master";
    reader.execute_batch(sql).unwrap();
    ledger.send("second").await.unwrap();
    let started = Instant::now();
    ledger.client.shutdown(Duration::ZERO).await.unwrap();
    assert!(started.elapsed() < Duration::from_secs(5));
}
