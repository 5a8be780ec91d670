//! `send --batch`: checks the whole file, then sends it in bounded memory.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;
use std::pin::pin;

use anyhow::{Context, anyhow};
use futures_util::StreamExt;
use mapier_commands::{Client, Command, Error, Reason};
use tokio::time::Instant;

use super::Args;
use super::dry_run::Checker;
use crate::batch::{self, Row};
use crate::exit::Exit;
use crate::output::{Output, note};
use crate::settings::{self, LedgerPlace};
use crate::stop::Stop;
use crate::verdicts::{self, Tally, VerdictLine};
use crate::{duration, request};

/// How much is held against the ledger in one read.
const CHUNK_ROWS: usize = 1000;
const CHUNK_BYTES: usize = 1 << 20;

pub(super) async fn run(
    path: &Path,
    args: &Args,
    ledger: &LedgerPlace,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let refused = || format!("nothing was sent from {}", path.display());
    if args.dry_run {
        let checked = stop.breaks(dry_run(path, ledger, output)).await;
        return checked.with_context(refused);
    }
    let account = settings::account(&args.security)?;
    let checked = stop.or(async {
        let spool = Spool::of(path).await?;
        let ledger = ledger.open().await?;
        let finished = spool.check(&Checker::new(&account, &ledger)).await?;
        Ok((spool, ledger, finished))
    });
    let (spool, ledger, finished) = (checked.await)
        .unwrap_or_else(|| Err(anyhow!("stopped while it was checked")))
        .with_context(refused)?;
    if finished > 0 {
        note::info(format_args!(
            "The ledger has a verdict for {finished} of the {}; those are not sent again",
            rows(spool.count)
        ));
    }
    let work = async |client: &Client| send(&spool, client, output).await;
    args.sending.with_client(account, ledger, stop, work).await
}

async fn dry_run(path: &Path, ledger: &LedgerPlace, output: &Output) -> anyhow::Result<Exit> {
    let spool = Spool::of(path).await?;
    let checker = Checker::for_dry_run(ledger).await?;
    let finished = spool.check(&checker).await?;
    for chunk in spool.chunks()? {
        checker.show(&chunk?.1, output).await?;
    }
    output.flush().await;
    note::info(format_args!(
        "Dry run of {}: {} to send, {finished} finished before",
        rows(spool.count),
        spool.count - finished
    ));
    Ok(Exit::Done)
}

async fn send(spool: &Spool, client: &Client, output: &Output) -> anyhow::Result<Exit> {
    // The first failure ends the supply of rows; those that are under way still get their verdicts.
    let failure = Cell::new(None);
    let has_failed = Cell::new(false);
    let fail = |error: anyhow::Error| {
        if !has_failed.replace(true) {
            failure.set(Some(error));
        }
    };
    let commands = (spool.rows()?)
        .take_while(|_| !has_failed.get())
        .map_while(|row| row.map_err(|error| fail(error.into())).ok())
        .map(command);

    let (started, progress) = (Instant::now(), note::progress(spool.count));
    let (mut tally, mut exit) = (Tally::default(), Exit::Done);
    let mut results = pin!(client.send_all(commands));
    while let Some((key, result)) = results.next().await {
        match result {
            Ok(outcome) if verdicts::was_stopped(&outcome) => exit = Exit::Unknown,
            Ok(outcome) => {
                if outcome.reason() == Some(&Reason::Unauthenticated) {
                    fail(Error::Unauthenticated.into());
                }
                exit = exit.max(verdicts::exit(&outcome));
                tally.add(outcome.verdict());
                output.emit(&VerdictLine::from(&outcome)).await;
                progress.inc(1);
                if !progress.is_hidden() {
                    progress.set_message(tally.to_string());
                }
            }
            Err(Error::ShutDown) => {
                has_failed.set(true);
                exit = Exit::Unknown;
            }
            // Another process took this key since the check.
            Err(error @ (Error::BodyDiffers { .. } | Error::OtherAccount { .. })) => {
                note::error(format_args!("{key}: {error}"));
                exit = exit.max(Exit::Error);
            }
            Err(error) => fail(error.into()),
        }
    }
    progress.finish_and_clear();
    output.flush().await;

    let took = duration::show(started.elapsed());
    note::info(format_args!("{} in {took}: {tally}", rows(tally.total())));
    if let Some(error) = failure.take() {
        note::error(format_args!("{error:#}"));
        exit = exit.max(Exit::Error);
    }
    if tally.total() < spool.count {
        note::info(format_args!(
            "Stopped with {} unfinished. The same command resumes from the ledger.",
            rows(spool.count - tally.total())
        ));
        if exit == Exit::Done {
            exit = Exit::Unknown;
        }
    }
    Ok(exit)
}

fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}

fn command(row: Row) -> (String, Command) {
    (row.key, Command::text(row.conversation, row.text))
}

/// The checked rows, in a private file without a name. So what is sent is what was checked, even
/// if the batch came through a pipe or is edited meanwhile.
struct Spool {
    file: File,
    count: u64,
}

/// Some rows' numbers, and their commands.
type Chunk = (Vec<u64>, Vec<(String, Command)>);

impl Spool {
    async fn of(path: &Path) -> anyhow::Result<Self> {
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

    fn rows(&self) -> io::Result<impl Iterator<Item = io::Result<Row>>> {
        let mut reader = BufReader::new(&self.file);
        reader.rewind()?;
        Ok(reader.lines().map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    fn chunks(&self) -> io::Result<impl Iterator<Item = io::Result<Chunk>>> {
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

    /// Fails at the first row that the ledger would refuse. Returns how many have a verdict.
    async fn check(&self, checker: &Checker) -> anyhow::Result<u64> {
        let mut finished = 0;
        for chunk in self.chunks()? {
            let (numbers, commands) = chunk?;
            for (number, entry) in numbers.into_iter().zip(checker.check(&commands).await?) {
                let entry = entry.with_context(|| format!("row {number}"))?;
                finished += u64::from(entry.is_some_and(|entry| entry.verdict().is_some()));
            }
        }
        Ok(finished)
    }
}
