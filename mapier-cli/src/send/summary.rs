//! The end of a batch: its counts by cause, and what to run next.

use std::time::Duration;

use super::next_command::CommandLine;
use super::report::Report;
use crate::duration;
use crate::output::note;
use crate::settings::LedgerLocation;

pub(super) fn show_counts(report: &Report, took: Duration) {
    let (tally, took) = (report.tally(), duration::show(took));
    let mut lines = vec![format!("{} in {took}: {tally}", rows(tally.total()))];
    lines.extend(report.causes().lines());
    note::info(lines.join("\n"));
}

pub(super) fn show_next_steps(report: &Report, total: u64, ledger: &LedgerLocation) {
    let unfinished = total - report.tally().total();
    let (retryable, unknown) = (report.retryable(), report.tally().unknown);
    if unfinished + retryable + unknown == 0 {
        return;
    }
    if ledger.is_memory() {
        if unfinished > 0 {
            note::info(format_args!("Stopped with {} unfinished", rows(unfinished)));
        }
        return note::warning(
            "the ledger was in memory, so the same command would send every row again",
        );
    }
    let line = CommandLine::new(std::env::args_os());
    let suggest = |advice: String, command: fn(&CommandLine) -> String| match &line {
        Some(line) => note::info(format_args!("{advice}:\n{}", command(line))),
        None => note::info(advice),
    };
    if unfinished > 0 {
        let advice = format!(
            "Stopped with {} unfinished. The same command resumes from the ledger",
            rows(unfinished)
        );
        suggest(advice, CommandLine::unchanged);
    }
    if retryable > 0 {
        let advice = format!(
            "{} failed for a temporary cause. To try again, add --retry",
            rows(retryable)
        );
        suggest(advice, CommandLine::with_retry);
    }
    if unknown > 0 {
        let advice = format!(
            "{} may have been sent. Before you use a new key, look in the ledger",
            rows(unknown)
        );
        suggest(advice, CommandLine::list_unknown);
    }
    if line.is_some_and(|line| line.hides_ledger_url()) {
        note::info("First set LEDGER_URL to the URL that you gave, which may hold a password");
    }
}

pub(super) fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
