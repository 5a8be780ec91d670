//! The file of `--checkpoint`.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use metasys_stream::Checkpoint;
use serde::{Deserialize, Serialize};

/// A checkpoint file that this process alone uses.
#[derive(Debug)]
pub(super) struct CheckpointFile {
    path: PathBuf,
    /// What the file holds, or the default checkpoint if there is no file yet.
    contents: Contents,
    /// The lock is on a file beside it, because each save replaces the file itself.
    _lock: File,
}

#[derive(Debug, Serialize, Deserialize)]
struct Contents {
    site: String,
    checkpoint: Checkpoint,
}

impl CheckpointFile {
    /// Locks and reads the file, which need not exist. Any other file is refused and left as it is.
    pub(super) fn open(path: &Path, base_url: &str) -> anyhow::Result<Self> {
        Self::lock_and_read(path, &site(base_url))
            .with_context(|| format!("cannot use {} as the checkpoint", path.display()))
    }

    fn lock_and_read(path: &Path, site: &str) -> anyhow::Result<Self> {
        let names_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        ensure!(
            !names_folder && path != Path::new("-") && (path.is_file() || !path.exists()),
            "it is a folder or a device; name a file"
        );
        // A save must replace the target of a link, not the link.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let lock = File::create(hidden_sibling(&path, ".lock"))
            .context("its folder is missing or cannot be written")?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another process is using it; stop that one, or name another file")
            }
            locked => locked.context("it cannot be locked")?,
        }
        let contents = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Contents {
                site: site.to_owned(),
                checkpoint: Checkpoint::default(),
            },
            // serde's own message is left out, since it may quote a file that holds a secret.
            file => serde_json::from_reader(BufReader::new(file?)).map_err(|error| {
                anyhow!(
                    "it is damaged, from a later release or another kind of file (see line {}, \
                     column {}); name another file, or delete it to start afresh",
                    error.line(),
                    error.column()
                )
            })?,
        };
        ensure!(
            contents.site == site,
            "it belongs to the site {}; name another file or, if the site has moved, \
             change \"site\" in it",
            contents.site
        );
        Ok(Self {
            path,
            contents,
            _lock: lock,
        })
    }

    pub(super) fn checkpoint(&self) -> &Checkpoint {
        &self.contents.checkpoint
    }

    /// Replaces the file in one step, so that a crash leaves the old checkpoint or the new one.
    ///
    /// It blocks, so that a stop cannot leave one save running beside the last.
    pub(super) fn save(&mut self, checkpoint: Checkpoint) -> anyhow::Result<()> {
        if checkpoint == self.contents.checkpoint {
            return Ok(());
        }
        let contents = Contents {
            site: self.contents.site.clone(),
            checkpoint,
        };
        let write = || -> io::Result<()> {
            let temporary = hidden_sibling(&self.path, ".new");
            let mut file = File::create(&temporary)?;
            file.write_all(&serde_json::to_vec(&contents)?)?;
            file.sync_all()?;
            fs::rename(temporary, &self.path)
        };
        write().with_context(|| format!("cannot save the checkpoint {}", self.path.display()))?;
        self.contents = contents;
        Ok(())
    }
}

/// The base URL without its API version, so that a checkpoint outlasts an upgrade of the site.
fn site(base_url: &str) -> String {
    let (site, _) = base_url.rsplit_once("/api/v").unwrap_or((base_url, ""));
    site.trim().to_ascii_lowercase()
}

fn hidden_sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(suffix);
    path.with_file_name(name)
}
