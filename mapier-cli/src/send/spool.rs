//! The checked rows of a batch, kept on disk while it runs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::Context;
use mapier_commands::{Command, Entry, RetryAdvice, Timestamp};

use super::checker::LedgerChecker;
use crate::batch::{self, Layout, Options, Row};
use crate::output::note;
use crate::request;

/// The most rows and bytes that are looked up in the ledger at once.
const CHUNK_ROWS: usize = 1000;
const CHUNK_BYTES: usize = 1 << 20;

/// The checked rows, in a private file without a name. So what is sent is what was checked, even
/// if the batch came through a pipe or is edited meanwhile.
pub(super) struct Spool {
    file: File,
    pub(super) layout: Layout,
}

/// The rows that the ledger had a verdict for when they were checked.
#[derive(Default)]
pub(super) struct Finished {
    pub(super) count: u64,
    /// When the last of them closed, by the ledger's clock.
    pub(super) latest: Option<Timestamp>,
}

impl Spool {
    pub(super) async fn create(path: &Path, options: Options) -> anyhow::Result<Self> {
        let path = path.to_owned();
        tokio::task::spawn_blocking(move || {
            let file =
                tempfile::tempfile().context("cannot make a temporary file; check TMPDIR")?;
            let mut writer = BufWriter::new(file);
            let layout = batch::read_with(request::open(&path)?, &options, |row| {
                serde_json::to_writer(&mut writer, &row)?;
                writer.write_all(b"\n")
            })?;
            if layout.rows == 0 {
                note::warning(format_args!("{} has no rows", path.display()));
            }
            Ok(Self {
                file: writer.into_inner()?,
                layout,
            })
        })
        .await?
    }

    pub(super) fn count(&self) -> u64 {
        self.layout.rows as u64
    }

    pub(super) fn rows(&self) -> io::Result<impl Iterator<Item = io::Result<Row>>> {
        let mut reader = BufReader::new(&self.file);
        reader.rewind()?;
        Ok(reader.lines().map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    pub(super) fn chunks(&self) -> io::Result<impl Iterator<Item = io::Result<Vec<Row>>>> {
        let mut rows = self.rows()?.peekable();
        Ok(std::iter::from_fn(move || {
            rows.peek()?;
            let mut bytes = 0;
            let chunk = std::iter::from_fn(|| {
                let row = rows.next_if(|_| bytes < CHUNK_BYTES)?;
                bytes += row.as_ref().map_or(0, size);
                Some(row)
            });
            Some(chunk.take(CHUNK_ROWS).collect())
        }))
    }

    /// Calls `each` with the ledger's entry of every row that has one. Fails at the first row that the
    /// ledger would refuse.
    pub(super) async fn for_each_entry(
        &self,
        checker: &LedgerChecker,
        mut each: impl FnMut(&Entry),
    ) -> anyhow::Result<()> {
        for rows in self.chunks()? {
            let rows = rows?;
            let mut new = Vec::new();
            for (row, entry) in rows.iter().zip(checker.check(&commands(&rows)).await?) {
                match entry.with_context(|| format!("row {}", row.number))? {
                    Some(entry) => each(&entry),
                    None => new.push(row),
                }
            }
            checker.refuse_decimal_keys(&new).await?;
        }
        Ok(())
    }

    /// Looks every row up in the ledger. With `retries_failed`, a row that is worth retrying is not finished.
    pub(super) async fn check(
        &self,
        checker: &LedgerChecker,
        retries_failed: bool,
    ) -> anyhow::Result<Finished> {
        let mut finished = Finished::default();
        let count = |entry: &Entry| {
            let will_retry = retries_failed && entry.retry_advice() == RetryAdvice::Worthwhile;
            finished.count += u64::from(entry.verdict().is_some() && !will_retry);
            finished.latest = finished.latest.max(entry.closed_at());
        };
        self.for_each_entry(checker, count).await?;
        Ok(finished)
    }
}

pub(super) fn command(row: Row) -> (String, Command) {
    (row.key, Command::text(row.conversation, row.text))
}

pub(super) fn commands(rows: &[Row]) -> Vec<(String, Command)> {
    let command = |row: &Row| (row.key.clone(), Command::text(&row.conversation, &row.text));
    rows.iter().map(command).collect()
}

fn size(row: &Row) -> usize {
    let cells = row
        .cells
        .iter()
        .map(|cell| size_of::<String>() + cell.len());
    row.text.len() + cells.sum::<usize>()
}
