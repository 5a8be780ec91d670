//! `send --batch --detach`: puts the checked rows in the ledger for a long-running worker.

use anyhow::anyhow;
use mapier_commands::{Account, Entry, Error, Ledger, RetryAdvice, Schedule};

use super::Args;
use super::spool::{Spool, command};
use super::summary::rows;
use crate::batch::Row;
use crate::exit::Exit;
use crate::output::{Line, Object, Output, Text, note};
use crate::serve;
use crate::stop::Stop;
use crate::verdicts::{self, Tally};

pub(super) async fn run(
    spool: &Spool,
    args: &Args,
    (account, ledger): (&Account, &Ledger),
    output: &Output,
    stop: &Stop,
) -> Exit {
    let mut batch = Detached {
        account,
        ledger,
        schedule: args.scheduling.schedule(),
        retries: args.retry,
        counts: Counts::default(),
    };
    let added = stop.unless_requested(batch.add_all(spool)).await;
    if let Err(error) = added.unwrap_or_else(|| Err(anyhow!("it was stopped"))) {
        note::error(format_args!(
            "only a part of the batch may be in the ledger, where a worker sends it: {error:#}\n\
             The same command adds the rest, and `mapier ledger cancel --batch` takes it back"
        ));
        return Exit::Unknown;
    }
    output.emit(&batch).await;
    output.flush().await;
    batch.print_advice(args.scheduling.has_times()).await;
    if batch.counts.errors > 0 {
        Exit::Error
    } else {
        Exit::Done
    }
}

struct Detached<'a> {
    account: &'a Account,
    ledger: &'a Ledger,
    schedule: Schedule,
    retries: bool,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    /// Rows that this run put in the ledger.
    added: u64,
    /// Rows that this run gave another try.
    retried: u64,
    /// Rows without a verdict, those above included.
    open: u64,
    closed: Tally,
    /// Rows that are not done, and that `--retry` would send.
    retryable: u64,
    /// Rows that the ledger did not take.
    errors: u64,
}

impl Detached<'_> {
    async fn add_all(&mut self, spool: &Spool) -> anyhow::Result<()> {
        for rows in spool.chunks()? {
            self.add(rows?).await?;
        }
        Ok(())
    }

    async fn add(&mut self, rows: Vec<Row>) -> anyhow::Result<()> {
        let keys: Vec<_> = rows.iter().map(|row| row.key.clone()).collect();
        let stored = self.ledger.entries(self.account, &keys).await?;
        let (mut commands, mut earlier) = (Vec::new(), Vec::new());
        for (row, stored) in rows.into_iter().zip(stored) {
            match stored {
                // A refused key may be reused, so enqueueing it would resend it on every rerun.
                Some(entry) if !self.retries && self.was_refused(&entry) => self.count(&entry),
                stored => {
                    earlier.push((row.number, stored.as_ref().map(Entry::recorded_at)));
                    commands.push(command(row));
                }
            }
        }
        let entries = self.ledger.enqueue(self.account, &commands, &self.schedule);
        for ((number, recorded_at), entry) in earlier.into_iter().zip(entries.await?) {
            let entry = match entry {
                Ok(entry) if self.retries && is_worth_retrying(&entry) => self.retry(&entry).await,
                other => other,
            };
            match entry {
                Ok(entry) => {
                    self.counts.added += u64::from(recorded_at != Some(entry.recorded_at()));
                    self.count(&entry);
                }
                Err(error @ Error::Ledger(_)) => return Err(error.into()),
                Err(error) => {
                    note::error(format_args!("row {number}: {error}"));
                    self.counts.errors += 1;
                }
            }
        }
        Ok(())
    }

    async fn retry(&mut self, entry: &Entry) -> Result<Entry, Error> {
        let retried = self.ledger.retry(entry).await?;
        self.counts.retried += u64::from(retried.tries() > entry.tries());
        Ok(retried)
    }

    /// Whether this batch has tried the row, and Mapier did not queue it.
    fn was_refused(&self, entry: &Entry) -> bool {
        verdicts::was_never_queued(entry)
            && !verdicts::was_closed_deliberately(entry)
            && entry.batch() == self.schedule.batch.as_deref()
    }

    fn count(&mut self, entry: &Entry) {
        match entry.verdict() {
            Some(verdict) => self.counts.closed.add(verdict),
            None => self.counts.open += 1,
        }
        self.counts.retryable += u64::from(is_worth_retrying(entry) || self.was_refused(entry));
    }

    async fn print_advice(&self, has_times: bool) {
        let counts = &self.counts;
        let waited_before = counts.open.saturating_sub(counts.added + counts.retried);
        if has_times && waited_before > 0 {
            note::info(format_args!(
                "--at and --by do not change the {} that the ledger already had",
                rows(waited_before)
            ));
        }
        if counts.retryable > 0 {
            note::info(format_args!(
                "{} failed, and can be tried again: add --retry",
                rows(counts.retryable)
            ));
        }
        if counts.open > 0 {
            match self.ledger.account_status(self.account).await {
                Ok(status) => serve::warn_if_none_runs(&status),
                Err(error) => note::warning(format_args!("cannot look for a worker: {error:#}")),
            }
        }
    }

    fn name(&self) -> &str {
        self.schedule.batch.as_deref().unwrap_or_default()
    }
}

fn is_worth_retrying(entry: &Entry) -> bool {
    entry.retry_advice() == RetryAdvice::Worthwhile
}

impl Line for Detached<'_> {
    fn json(&self, object: &mut Object<'_>) {
        let counts = &self.counts;
        object
            .string("batch", self.name())
            .value("added", &counts.added)
            .value("retried", &counts.retried)
            .value("open", &counts.open)
            .value("done", &counts.closed.done)
            .value("notDone", &counts.closed.not_done)
            .value("unknown", &counts.closed.unknown);
    }

    fn text(&self, text: &mut Text<'_>) {
        let counts = &self.counts;
        text.plain(format_args!(
            "{}: {} added",
            self.name(),
            rows(counts.added)
        ));
        if self.retries {
            text.plain(format_args!(", {} retried", counts.retried));
        }
        text.plain(format_args!(
            "; now {} open, {}",
            counts.open, counts.closed
        ));
    }
}
