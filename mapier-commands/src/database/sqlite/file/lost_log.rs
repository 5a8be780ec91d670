//! Refuses a database that was parted from its `-wal` file, where its latest commits are.

use std::fs;
use std::path::Path;

use rusqlite::Connection;

use super::super::errors::classify;
use super::disk::sibling;
use super::{Contents, checkpoint};
use crate::{LedgerError, LedgerErrorKind};

/// SQLite would delete a log that it finds beside a new database.
pub(super) fn check_before_opening(path: &Path) -> Result<(), LedgerError> {
    if !has_only_a_log(path) {
        return Ok(());
    }
    Err(refusal(format_args!(
        "the file is gone or empty, but its log is still at {}; put the file back, or delete the \
         log to start a ledger that does not know what was sent",
        sibling(path, "-wal").display()
    )))
}

pub(super) fn check_after_opening(
    connection: &Connection,
    path: &Path,
    contents: &Contents,
) -> Result<(), LedgerError> {
    let log = sibling(path, "-wal");
    if contents.is_wal && contents.is_blank {
        return Err(refusal(format_args!(
            "the file is in WAL mode but has no tables, as when it is moved without its `-wal` \
             file; put that at {}, or delete the file if it never held anything",
            log.display()
        )));
    }
    // A backup from `VACUUM INTO` is not in WAL mode, and needs no log.
    if contents.has_ledger
        && contents.is_wal
        && !has_data(&log)
        && let Some(former) = checkpoint::recorded_path(connection).map_err(classify)?
        && has_only_a_log(&former)
    {
        return Err(refusal(format_args!(
            "the file was moved without the log that holds its latest commits; move {} to {}, or \
             delete that log if this file is a backup",
            sibling(&former, "-wal").display(),
            log.display()
        )));
    }
    Ok(())
}

/// The log is looked at first: another process that is making the ledger writes it last.
fn has_only_a_log(database: &Path) -> bool {
    has_data(&sibling(database, "-wal")) && !has_data(database)
}

fn has_data(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() > 0)
}

/// Not `Missing`, which callers may read as an empty ledger.
fn refusal(detail: std::fmt::Arguments<'_>) -> LedgerError {
    LedgerError::new(LedgerErrorKind::Other, detail)
}
