//! Keeps a SQLite with the WAL-reset bug to one writer.
//!
//! In those versions, a checkpoint that races with another connection's commit can lose commits:
//! <https://sqlite.org/wal.html#walresetbug>.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::super::errors::classify_io;
use super::disk::{private, sibling};
use crate::{LedgerError, LedgerErrorKind};

const REMEDY: &str = "use SQLite 3.51.3 or later, as the `bundled` feature of mapier-commands \
                      does with a recent rusqlite";

/// A lock on an empty file beside the database, held from the first write on.
pub(super) struct SoleWriter {
    path: PathBuf,
    held: Option<File>,
}

impl SoleWriter {
    /// `version` is as SQLite numbers it: 3.51.3 is 3,051,003.
    pub(super) fn if_needed(version: i32, database: &Path) -> Option<Self> {
        // The fix was backported to 3.44.6 and 3.50.7.
        let is_fixed = matches!(version, 3_044_006..3_045_000 | 3_050_007..3_051_000 | 3_051_003..);
        (!is_fixed).then(|| Self {
            path: sibling(database, "-writer"),
            held: None,
        })
    }

    pub(super) fn lock(&mut self) -> Result<(), LedgerError> {
        if self.held.is_some() {
            return Ok(());
        }
        let file = private().create(true).open(&self.path);
        let file = file.map_err(classify_io)?;
        let version = rusqlite::version();
        file.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => classify_io(error),
            TryLockError::WouldBlock => LedgerError::new(
                LedgerErrorKind::Other,
                format_args!(
                    "it has another writer, and SQLite {version} can lose commits when two write \
                     to one file; {REMEDY}"
                ),
            ),
        })?;
        // An application's own connections do not take this lock.
        tracing::warn!(
            "SQLite {version} can lose commits if anything else writes to the ledger's file; {REMEDY}"
        );
        self.held = Some(file);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
