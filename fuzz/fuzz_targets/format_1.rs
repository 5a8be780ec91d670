//! A ledger of format 1, however damaged, is either refused as corrupt or upgraded. After an upgrade
//! the ledger can be read, and it still knows every key, so that none is sent a second time.
//!
//! Each line of the input is a row: its table, its key and its JSON, with tabs between them.

#![no_main]

use std::collections::HashSet;
use std::path::Path;

use mapier_commands::{Ledger, LedgerErrorKind, Opened, validate_key};

const TABLES: [&str; 5] = ["accounts", "entries", "commands", "items", "meta"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = String::from_utf8_lossy(input);
    let rows: Vec<[&str; 3]> = (input.lines())
        .filter_map(|line| line.splitn(3, '\t').collect::<Vec<_>>().try_into().ok())
        .filter(|[table, key, _]: &[&str; 3]| TABLES.contains(table) && *key != "format")
        .collect();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("ledger.db");
    write_format_1(&path, &rows).unwrap();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().build().unwrap();
    runtime.block_on(check_upgrade(&path, &rows));
});

fn write_format_1(path: &Path, rows: &[[&str; 3]]) -> rusqlite::Result<()> {
    let file = rusqlite::Connection::open(path)?;
    file.execute_batch("PRAGMA synchronous = OFF; BEGIN")?;
    for table in TABLES {
        file.execute_batch(&format!(
            "CREATE TABLE mapier_{table} (position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE,
                list TEXT, rank INTEGER NOT NULL, value TEXT NOT NULL)"
        ))?;
    }
    for [table, key, value] in [["meta", "format", "1"]].iter().chain(rows) {
        let insert =
            format!("INSERT OR IGNORE INTO mapier_{table} (key, rank, value) VALUES (?, 0, ?)");
        file.execute(&insert, [key, value])?;
    }
    file.execute_batch("COMMIT")
}

async fn check_upgrade(path: &Path, rows: &[[&str; 3]]) {
    let ledger = match Ledger::open(path).await {
        Ok(ledger) => ledger,
        Err(error) => return assert_eq!(error.kind(), LedgerErrorKind::Corrupt, "{error:#}"),
    };
    assert_eq!(ledger.opened(), Opened::Upgraded);
    ledger.status().await.unwrap();
    ledger.list(None, 1000).await.unwrap();

    let keys_of = |wanted| {
        (rows.iter()).filter_map(move |[table, key, _]| (*table == wanted).then_some(*key))
    };
    let accounts: HashSet<_> = keys_of("accounts").collect();
    for (account, key) in keys_of("entries").filter_map(|key| key.split_once(['/', '#'])) {
        if accounts.contains(account) && validate_key(key).is_ok() {
            assert!(!ledger.find(key).await.unwrap().is_empty(), "{key} is lost");
        }
    }
}
