//! `send --batch`: checks the whole file, then sends it in bounded memory.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, anyhow};
use futures_util::{Stream, StreamExt};
use mapier_commands::{Client, Error};
use tokio::time::{Instant, timeout};

use super::dry_run::Checker;
use super::report::Report;
use super::spool::{Spool, command};
use super::{Args, SLOW};
use crate::duration;
use crate::exit::Exit;
use crate::output::{Output, note};
use crate::settings::{self, LedgerPlace};
use crate::stop::Stop;
use crate::verdicts::{self, VerdictLine};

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
    let preparing = stop.or(async {
        let spool = Spool::of(path).await?;
        let ledger = ledger.open().await?;
        let checker = Checker::new(&account, &ledger);
        let finished = spool.check(&checker).await?;
        Ok((spool, ledger, checker, finished))
    });
    let (spool, ledger, checker, finished) = (preparing.await)
        .unwrap_or_else(|| Err(anyhow!("stopped while it was checked")))
        .with_context(refused)?;
    if finished > 0 {
        note::info(format_args!(
            "The ledger has a verdict for {finished} of the {}; those are not sent again",
            rows(spool.count)
        ));
    }
    let work = async |client: &Client| send(&spool, &checker, client, output).await;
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

async fn send(
    spool: &Spool,
    checker: &Checker,
    client: &Client,
    output: &Output,
) -> anyhow::Result<Exit> {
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
    let mut report = Report::default();
    // What the rows without a verdict add to the exit status.
    let mut exit = Exit::Done;
    let mut results = client.send_all(commands);
    while let Some((key, result)) = next_or_explain(&mut results).await {
        match result {
            Ok(outcome) if verdicts::was_stopped(&outcome) => exit = Exit::Unknown,
            Ok(outcome) => {
                if verdicts::shows_bad_api_key(&outcome) {
                    fail(Error::Unauthenticated.into());
                }
                report.add(&outcome);
                output.emit(&VerdictLine::from(&outcome)).await;
                progress.inc(1);
                if !progress.is_hidden() {
                    progress.set_message(report.tally().to_string());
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
            // The row may have left before the ledger failed.
            Err(error @ Error::Ledger(_)) => {
                fail(error.into());
                exit = Exit::Unknown;
            }
            Err(error) => fail(error.into()),
        }
    }
    progress.finish_and_clear();
    output.flush().await;

    if !has_failed.get() && exit == Exit::Done && report.exit() != Exit::Done {
        // A user who acts on a "not done" that Mapier has taken back would send twice.
        if let Err(error) = spool.entries(checker, |entry| report.revise(entry)).await {
            note::warning(format_args!("cannot look for changed verdicts: {error:#}"));
        }
    }
    let tally = report.tally();
    exit = exit.max(report.exit());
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

/// The next row to finish. The wait may last minutes, and must not look like a hang.
async fn next_or_explain<T>(results: &mut (impl Stream<Item = T> + Unpin)) -> Option<T> {
    if let Ok(result) = timeout(SLOW, results.next()).await {
        return result;
    }
    note::info(format_args!(
        "No row has finished for {}. Ctrl-C is safe: the same command resumes.",
        duration::show(SLOW)
    ));
    results.next().await
}

fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
