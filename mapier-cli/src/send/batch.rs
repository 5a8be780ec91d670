//! `send --batch`: checks the whole file, then sends it in bounded memory.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, anyhow};
use futures_util::StreamExt;
use mapier_commands::{Account, BatchOptions, Client, Error, Ledger};
use tokio::time::Instant;

use super::checker::LedgerChecker;
use super::progress::{self, Counts};
use super::report::Report;
use super::results::ResultsFile;
use super::spool::{Finished, Spool, command, commands};
use super::summary::{self, rows};
use super::{Args, detach, dry_run};
use crate::exit::Exit;
use crate::output::{Output, note};
use crate::settings::{self, LedgerLocation};
use crate::stop::Stop;
use crate::verdicts::{self, VerdictLine};

const STOPPED_DURING_CHECK: &str = "stopped while it was checked";
/// How often `--retry` sends one row again in one run.
const RETRIES: u32 = 3;

/// A file that has been read, and the ledger in which its rows are looked up.
struct Batch<'a> {
    path: &'a Path,
    spool: Spool,
    checker: LedgerChecker,
    location: &'a LedgerLocation,
    output: &'a Output,
    stop: &'a Stop,
}

pub(super) async fn run(
    path: &Path,
    args: &Args,
    location: &LedgerLocation,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let mut options = args.reading.options()?;
    args.scheduling.show_times();
    options.keep_cells = args.results.is_some();
    let account = (!args.dry_run).then(|| settings::account(&args.security));
    let account = account.transpose()?;
    let results = (args.results.as_ref()).map(|results| ResultsFile::new(results, path, location));
    let results = results.transpose().with_context(|| refused(path))?;

    let opening = stop.unless_requested(async {
        let spool = Spool::create(path, options).await?;
        let Some(account) = account else {
            return Ok((spool, LedgerChecker::for_dry_run(location).await?, None));
        };
        let ledger = location.open().await?;
        Ok((
            spool,
            LedgerChecker::new(&account, &ledger),
            Some((account, ledger)),
        ))
    });
    let (spool, checker, sender) = (opening.await)
        .unwrap_or_else(|| Err(anyhow!(STOPPED_DURING_CHECK)))
        .with_context(|| refused(path))?;
    let batch = Batch {
        path,
        spool,
        checker,
        location,
        output,
        stop,
    };

    let ended = match sender {
        Some((account, ledger)) => check_and_send(&batch, args, account, ledger).await,
        None => (stop.fail_if_stopped(run_dry(&batch)).await).with_context(|| refused(path)),
    };
    if let Some(results) = results
        && let Err(error) = results.write(&batch.spool, &batch.checker).await
    {
        note::error(format_args!("{error:#}"));
        return ended.map(|exit| exit.max(Exit::Error));
    }
    ended
}

fn refused(path: &Path) -> String {
    format!("nothing was sent from {}", path.display())
}

async fn run_dry(batch: &Batch<'_>) -> anyhow::Result<Exit> {
    let (spool, checker) = (&batch.spool, &batch.checker);
    let finished = spool.check(checker, false).await?.count;
    for rows in spool.chunks()? {
        dry_run::show(checker, &commands(&rows?), batch.output).await?;
    }
    batch.output.flush().await;
    note::info(format_args!(
        "Dry run of {}: {} to send, {finished} finished before",
        rows(spool.count()),
        spool.count() - finished
    ));
    Ok(Exit::Done)
}

async fn check_and_send(
    batch: &Batch<'_>,
    args: &Args,
    account: Account,
    ledger: Ledger,
) -> anyhow::Result<Exit> {
    let stop = batch.stop;
    let finished = (stop
        .unless_requested(batch.spool.check(&batch.checker, args.retry))
        .await)
        .unwrap_or_else(|| Err(anyhow!(STOPPED_DURING_CHECK)))
        .with_context(|| refused(batch.path))?;
    if args.scheduling.detach {
        let target = (&account, &ledger);
        return Ok(detach::run(&batch.spool, args, target, batch.output, stop).await);
    }
    let total = batch.spool.count();
    if finished.count > 0 {
        note::info(format_args!(
            "The ledger has a verdict for {} of the {}; those are not sent again",
            finished.count,
            rows(total)
        ));
    }
    let counts = Cell::new(Counts {
        total,
        to_send: total - finished.count,
        ..Counts::default()
    });
    let mut options = BatchOptions::default();
    options.name.clone_from(&args.scheduling.name);
    options.retries = if args.retry { RETRIES } else { 0 };
    let work = async |client: &Client| {
        let started = Instant::now();
        let sent = tokio::select! {
            sent = send(batch, client, &options, &finished, &counts) => sent?,
            never = progress::show(&counts, client) => match never {},
        };
        Ok(finish(batch, sent, started).await)
    };
    let builder = Client::builder(account, ledger).recover(false);
    args.sending.with_client(builder, stop, work).await
}

/// How sending ended.
struct SendResult {
    report: Report,
    /// What the rows without a verdict add to the exit status.
    exit: Exit,
    failure: Option<anyhow::Error>,
}

async fn send(
    batch: &Batch<'_>,
    client: &Client,
    options: &BatchOptions,
    before: &Finished,
    counts: &Cell<Counts>,
) -> anyhow::Result<SendResult> {
    // After the first failure no more rows are read; those that are under way still get their verdicts.
    let failure = Cell::new(None);
    let has_failed = Cell::new(false);
    let fail = |error: anyhow::Error| {
        if !has_failed.replace(true) {
            failure.set(Some(error));
        }
    };
    let commands = (batch.spool.rows()?)
        .take_while(|_| !has_failed.get())
        .map_while(|row| row.map_err(|error| fail(error.into())).ok())
        .map(command);

    let mut report = Report::default();
    let mut exit = Exit::Done;
    let mut results = client.send_batch(commands, options);
    while let Some((key, result)) = results.next().await {
        match result {
            Ok(outcome) if verdicts::was_stopped(&outcome) => exit = Exit::Unknown,
            Ok(outcome) => {
                if verdicts::api_key_was_rejected(&outcome) {
                    fail(Error::Unauthenticated.into());
                }
                let is_new = outcome.closed_at() > before.latest;
                report.add(&outcome);
                batch.output.emit(&VerdictLine::from(&outcome)).await;
                counts.update(|counts| Counts {
                    sent: counts.sent + u64::from(is_new),
                    tally: report.tally(),
                    ..counts
                });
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
            // The row may have been sent before the ledger failed.
            Err(error @ Error::Ledger(_)) => {
                fail(error.into());
                exit = Exit::Unknown;
            }
            Err(error) => fail(error.into()),
        }
    }
    let failure = failure.take();
    Ok(SendResult {
        report,
        exit,
        failure,
    })
}

/// Prints the summary, and returns the exit status.
async fn finish(batch: &Batch<'_>, mut sent: SendResult, started: Instant) -> Exit {
    let (spool, report) = (&batch.spool, &mut sent.report);
    batch.output.flush().await;
    if sent.failure.is_none() && sent.exit == Exit::Done && report.exit() != Exit::Done {
        // Mapier may have replaced a printed "not done". A user who resent that row would send it twice.
        let revised = spool.for_each_entry(&batch.checker, |entry| report.revise(entry));
        if let Err(error) = revised.await {
            note::warning(format_args!("cannot look for changed verdicts: {error:#}"));
        }
    }
    let mut exit = sent.exit.max(report.exit());
    summary::show_counts(report, started.elapsed());
    if let Some(error) = sent.failure {
        note::error(format_args!("{error:#}"));
        exit = exit.max(Exit::Error);
    }
    summary::show_next_steps(report, spool.count(), batch.location);
    if exit == Exit::Done && report.tally().total() < spool.count() {
        exit = Exit::Unknown;
    }
    exit
}
