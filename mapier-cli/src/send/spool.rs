//! The checked rows of a batch, kept on disk while it runs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::Context;
use mapier_commands::{Command, Entry};

use super::dry_run::Checker;
use crate::batch::{self, Row};
use crate::output::note;
use crate::request;

/// How much is held against the ledger in one read.
const CHUNK_ROWS: usize = 1000;
const CHUNK_BYTES: usize = 1 << 20;

/// The checked rows, in a private file without a name. So what is sent is what was checked, even
/// if the batch came through a pipe or is edited meanwhile.
pub(super) struct Spool {
    file: File,
    pub(super) count: u64,
}

/// Some rows' numbers, and their commands.
type Chunk = (Vec<u64>, Vec<(String, Command)>);

impl Spool {
    pub(super) async fn of(path: &Path) -> anyhow::Result<Self> {
        let path = path.to_owned();
        tokio::task::spawn_blocking(move || {
            let file =
                tempfile::tempfile().context("cannot make a temporary file; check TMPDIR")?;
            let mut writer = BufWriter::new(file);
            let count = batch::read(request::open(&path)?, |row| {
                serde_json::to_writer(&mut writer, &row)?;
                writer.write_all(b"\n")
            })?;
            if count == 0 {
                note::warning(format_args!("{} has no rows", path.display()));
            }
            Ok(Self {
                file: writer.into_inner()?,
                count: count as u64,
            })
        })
        .await?
    }

    pub(super) fn rows(&self) -> io::Result<impl Iterator<Item = io::Result<Row>>> {
        let mut reader = BufReader::new(&self.file);
        reader.rewind()?;
        Ok(reader.lines().map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    pub(super) fn chunks(&self) -> io::Result<impl Iterator<Item = io::Result<Chunk>>> {
        let mut rows = self.rows()?.peekable();
        Ok(std::iter::from_fn(move || {
            rows.peek()?;
            let mut bytes = 0;
            let chunk = std::iter::from_fn(|| {
                let row = rows.next_if(|_| bytes < CHUNK_BYTES)?;
                bytes += row.as_ref().map_or(0, |row| row.text.len());
                Some(row.map(|row| (row.number, command(row))))
            });
            Some(chunk.take(CHUNK_ROWS).collect())
        }))
    }

    /// Shows `each` the ledger's entry of every row that has one. Fails at the first row that the
    /// ledger would refuse.
    pub(super) async fn entries(
        &self,
        checker: &Checker,
        mut each: impl FnMut(&Entry),
    ) -> anyhow::Result<()> {
        for chunk in self.chunks()? {
            let (numbers, commands) = chunk?;
            for (number, entry) in numbers.into_iter().zip(checker.check(&commands).await?) {
                if let Some(entry) = entry.with_context(|| format!("row {number}"))? {
                    each(&entry);
                }
            }
        }
        Ok(())
    }

    /// Holds every row against the ledger, and returns how many have a verdict.
    pub(super) async fn check(&self, checker: &Checker) -> anyhow::Result<u64> {
        let mut finished = 0;
        let count = |entry: &Entry| finished += u64::from(entry.verdict().is_some());
        self.entries(checker, count).await?;
        Ok(finished)
    }
}

pub(super) fn command(row: Row) -> (String, Command) {
    (row.key, Command::text(row.conversation, row.text))
}
