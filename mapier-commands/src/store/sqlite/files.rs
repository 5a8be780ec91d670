//! Beside the database, an empty, locked file for each running worker.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::ErrorKind;
#[cfg(unix)]
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::errors::classify_io as classify;
use crate::store::LedgerError;

const MARK_INFIX: &str = "-worker-";

pub(super) struct Files {
    database: PathBuf,
    marks: HashMap<i64, File>,
}

impl Files {
    pub(super) fn beside(database: &Path) -> Self {
        Self {
            database: database.to_owned(),
            marks: HashMap::new(),
        }
    }

    /// The caller holds the database's write lock, so no other process is between making a mark
    /// and locking it.
    pub(super) fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError> {
        let path = self.mark(worker);
        // A cleaner of old files may have deleted the mark of a worker that has long been running.
        if !path.exists() {
            self.marks.remove(&worker);
        }
        match self.marks.entry(worker) {
            Entry::Occupied(held) if !present => drop(held.remove()),
            Entry::Vacant(vacant) if present => {
                let mark = private().create(true).open(path).map_err(classify)?;
                mark.lock().map_err(classify)?;
                vacant.insert(mark);
            }
            _ => return Ok(()),
        }
        self.remove_abandoned_marks();
        Ok(())
    }

    pub(super) fn is_present(&self, worker: i64) -> bool {
        self.marks.contains_key(&worker) || !is_abandoned(&self.mark(worker))
    }

    fn mark(&self, worker: i64) -> PathBuf {
        let mut path = self.database.clone().into_os_string();
        path.push(format!("{MARK_INFIX}{worker:016x}"));
        path.into()
    }

    fn remove_abandoned_marks(&self) {
        let siblings = self
            .database
            .parent()
            .and_then(|parent| fs::read_dir(parent).ok());
        for path in siblings
            .into_iter()
            .flatten()
            .flatten()
            .map(|sibling| sibling.path())
        {
            let worker = path
                .to_string_lossy()
                .rsplit_once(MARK_INFIX)
                .and_then(|(_, id)| i64::from_str_radix(id, 16).ok());
            if worker.is_some_and(|worker| self.mark(worker) == path && !self.is_present(worker)) {
                // A mark that stays is empty and harmless.
                fs::remove_file(path).ok();
            }
        }
    }
}

/// A mark that cannot be examined is not abandoned: its worker's lease decides.
fn is_abandoned(mark: &Path) -> bool {
    match File::open(mark)
        .map_err(TryLockError::Error)
        .and_then(|mark| mark.try_lock_shared())
    {
        Ok(()) => true,
        Err(TryLockError::Error(error)) => error.kind() == ErrorKind::NotFound,
        Err(TryLockError::WouldBlock) => false,
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}
