//! The database's files on disk: making them, and noticing when they go.

use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use super::super::errors::classify_io;
use crate::{LedgerError, LedgerErrorKind};

/// The database, its log and its shared memory, as they were when SQLite opened them.
pub(super) struct OpenFiles([(PathBuf, Option<FileId>); 3]);

/// A device and an inode. Neither can be reused while SQLite holds the file open.
type FileId = (u64, u64);

impl OpenFiles {
    pub(super) fn at(database: &Path) -> Self {
        Self(["", "-wal", "-shm"].map(|suffix| {
            let path = sibling(database, suffix);
            let id = fs::metadata(&path).ok().map(|file| file_id(&file));
            (path, id)
        }))
    }

    /// Fails unless each path still leads to the same file. Returns when the database last changed.
    pub(super) fn check(&self) -> Result<Option<SystemTime>, LedgerError> {
        let [database, others @ ..] = &self.0;
        let changed = same_file(database)?.modified().ok();
        // A read-only database that is not in WAL mode has no other files.
        for file in others.iter().filter(|(_, id)| id.is_some()) {
            same_file(file)?;
        }
        Ok(changed)
    }
}

fn same_file((path, id): &(PathBuf, Option<FileId>)) -> Result<Metadata, LedgerError> {
    match fs::metadata(path) {
        Ok(file) if Some(file_id(&file)) == *id => Ok(file),
        Ok(_) => Err(not_in_place(path, "replaced")),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(not_in_place(path, "deleted or moved"))
        }
        Err(error) => Err(classify_io(error)),
    }
}

#[cfg(unix)]
fn file_id(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

/// Windows lets nobody delete or rename a file that SQLite has open.
#[cfg(not(unix))]
fn file_id(_: &Metadata) -> FileId {
    (0, 0)
}

pub(super) fn not_in_place(path: &Path, what_happened: &str) -> LedgerError {
    LedgerError::new(
        LedgerErrorKind::Other,
        format_args!(
            "{} was {what_happened} while in use, so nothing more is recorded or sent; stop every \
             program that uses the ledger, put its files back, and start again",
            path.display()
        ),
    )
}

/// The path with `suffix` added to the file's name.
pub(super) fn sibling(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Makes the database before SQLite opens it; SQLite gives its other files the same mode.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    // Closing a file drops every POSIX lock that this process holds on it, SQLite's included. So an
    // existing database is never opened here, and no thread gets past while a new one is open.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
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

pub(super) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}
