//! Checkpoints that leave a record in the row `file` of `mapier_meta`.
//!
//! The row's `rank` rises with each checkpoint, so a lower one shows that the file was replaced by
//! an older copy. Its `value` is the file's path, which says where to look for the `-wal` file
//! after a move.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};

/// Updates the row and copies the log into the file. Returns the row's number if all was copied.
pub(super) fn run(
    connection: &Connection,
    path: &Path,
    mode: &str,
) -> rusqlite::Result<Option<i64>> {
    // The number follows the clock, so that a file of another ledger has a lower one too.
    let now = Timestamp::now().as_millisecond();
    let path = serde_json::Value::from(path.to_string_lossy()).to_string();
    connection.execute(
        "INSERT INTO mapier_meta (key, rank, value) VALUES ('file', ?1, ?2)
         ON CONFLICT (key) DO UPDATE SET rank = max(rank + 1, ?1), value = ?2",
        params![now, path],
    )?;
    let number = number(connection)?;
    let is_complete =
        connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| {
            let (is_blocked, logged, copied): (bool, i64, i64) = row.try_into()?;
            Ok(!is_blocked && logged == copied)
        })?;
    Ok(is_complete.then_some(number))
}

/// Where the file was at its last checkpoint.
pub(super) fn recorded_path(connection: &Connection) -> rusqlite::Result<Option<PathBuf>> {
    let sql = "SELECT value FROM mapier_meta WHERE key = 'file'";
    let value: Option<String> = connection.query_row(sql, [], |row| row.get(0)).optional()?;
    Ok(value.and_then(|value| serde_json::from_str(&value).ok()))
}

/// Whether the file, read without its log, is from before the checkpoint with this number.
pub(super) fn is_missing_from_file(path: &Path, checkpoint: i64) -> bool {
    // Read through SQLite, since closing a file of our own would drop this process's locks on it.
    let mut uri = "file:".to_owned();
    for byte in path.as_os_str().as_encoded_bytes() {
        write!(uri, "%{byte:02x}").ok();
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    match Connection::open_with_flags(uri + "?immutable=1", flags).and_then(|file| number(&file)) {
        Ok(found) => found < checkpoint,
        // Other errors prove nothing: a file looks corrupt while a checkpoint is partly done.
        Err(error) => {
            matches!(error, rusqlite::Error::QueryReturnedNoRows)
                || error.sqlite_error_code() == Some(ErrorCode::NotADatabase)
                || error.to_string().contains("no such table")
        }
    }
}

fn number(connection: &Connection) -> rusqlite::Result<i64> {
    let sql = "SELECT rank FROM mapier_meta WHERE key = 'file'";
    connection.query_row(sql, [], |row| row.get(0))
}
