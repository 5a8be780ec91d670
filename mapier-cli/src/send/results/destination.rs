//! Where a results file goes: checked before the batch, and replaced in one step after it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

/// SQLite keeps these files beside a database.
const LEDGER_SUFFIXES: [&str; 4] = ["", "-wal", "-shm", "-journal"];
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// An absolute path without links.
pub(super) struct Destination(PathBuf);

impl Destination {
    /// Call it before the ledger is opened: closing a file drops the process's locks on it.
    pub(super) fn new(path: &Path, batch: &Path, ledger: Option<&Path>) -> anyhow::Result<Self> {
        ensure!(
            path != Path::new("-"),
            "standard output carries the verdict lines; name a file"
        );
        let names_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        ensure!(
            !names_folder && (path.is_file() || !path.exists()),
            "it is a folder or a device; name a file"
        );
        let path = resolve(path).context("its folder cannot be found; make it first")?;
        let is_same = |other: &Path| resolve(other).is_ok_and(|other| other == path);

        let is_piped = batch == Path::new("-");
        ensure!(
            !is_same(if is_piped {
                "/dev/stdin".as_ref()
            } else {
                batch
            }),
            "it is the batch file; name another"
        );
        let ledger = ledger.and_then(|ledger| resolve(ledger).ok());
        let is_ledger = ledger.is_some_and(|ledger| {
            LEDGER_SUFFIXES.iter().any(|suffix| {
                let mut file = ledger.clone().into_os_string();
                file.push(suffix);
                is_same(file.as_ref())
            })
        });
        ensure!(!is_ledger, "it is the ledger; name another file");
        if path.exists() {
            let file = (File::options().read(true).write(true).open(&path))
                .context("it is read-only or in use; close it, or name another file")?;
            let mut start = Vec::new();
            (file.take(SQLITE_MAGIC.len() as u64)).read_to_end(&mut start)?;
            ensure!(
                start != SQLITE_MAGIC,
                "it is a database, perhaps a ledger; name another file"
            );
        }

        let destination = Self(path);
        (destination.temporary_file()).context("its folder cannot be written; name another")?;
        Ok(destination)
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// A file that only its owner can read, in the same folder so that a rename can move it.
    pub(super) fn temporary_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::with_prefix_in(".mapier-results-", folder(&self.0))
    }

    pub(super) fn replace_with(&self, file: NamedTempFile) -> io::Result<()> {
        file.as_file().sync_all()?;
        file.persist(&self.0)?;
        Ok(())
    }
}

/// The canonical path of a file that need not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.file_name()) {
        (Err(error), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(folder(path).canonicalize()?.join(name))
        }
        (resolved, _) => resolved,
    }
}

fn folder(path: &Path) -> &Path {
    (path.parent())
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
