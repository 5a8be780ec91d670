//! The ledger's files: the database, and beside it an empty, locked file for each running worker.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::store::{IfMissing, LedgerError, LedgerErrorKind};

const MARK_INFIX: &str = "-worker-";

pub(super) struct Files {
    database: PathBuf,
    marks: HashMap<i64, File>,
}

impl Files {
    /// Makes the database private before SQLite opens it; SQLite gives its sidecars the same mode.
    pub(super) fn prepare(path: &Path, if_missing: IfMissing) -> Result<Self, LedgerError> {
        if path.is_dir() {
            return Err(LedgerError::new(
                LedgerErrorKind::InvalidLocation,
                "it is a directory",
            ));
        }
        if if_missing == IfMissing::Create {
            create_private(path).map_err(classify)?;
        }
        Ok(Self {
            database: path.canonicalize().map_err(classify)?,
            marks: HashMap::new(),
        })
    }

    pub(super) fn database(&self) -> &Path {
        &self.database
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

fn create_private(path: &Path) -> io::Result<()> {
    // Closing a file drops every POSIX lock that this process holds on it, SQLite's included. So an
    // existing database is never opened here, and no thread gets past while a new one is open.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = crate::lock(&CREATING);
    if let Some(parent) = path.parent() {
        let mut directories = DirBuilder::new();
        #[cfg(unix)]
        directories.mode(0o700);
        directories.recursive(true).create(parent)?;
    }
    match private().create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            // An empty file becomes the ledger. The mode of one in use is its owner's choice.
            #[cfg(unix)]
            if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0) {
                fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
            }
            Ok(())
        }
        created => created.map(drop),
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}

fn classify(error: io::Error) -> LedgerError {
    let kind = match error.kind() {
        ErrorKind::NotFound => LedgerErrorKind::Missing,
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => LedgerErrorKind::Full,
        _ => LedgerErrorKind::Denied,
    };
    LedgerError::new(kind, error)
}
