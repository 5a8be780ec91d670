//! A batch's progress: the rate, the time left and why it is paused.

mod rate;

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use mapier_commands::Client;
use tokio::time::{Instant, sleep};

use crate::duration;
use crate::output::note;
use crate::verdicts::Tally;
use rate::Rate;

const REDRAW_EVERY: Duration = Duration::from_millis(200);
/// How often a line is written where standard error is no terminal.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// How far a batch has come.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) total: u64,
    /// The rows that had no verdict when this run began.
    pub(super) to_send: u64,
    /// Those of them that have one now. The others finish at once, and would inflate the rate.
    pub(super) sent: u64,
    pub(super) tally: Tally,
}

/// Shows the progress until it is dropped.
pub(super) async fn show(counts: &Cell<Counts>, client: &Client) -> Infallible {
    let bar = note::progress(counts.get().total);
    let mut logged = Instant::now();
    let mut rate = Rate::new(logged.into_std());
    loop {
        sleep(REDRAW_EVERY).await;
        let (now, counts, pause) = (Instant::now(), counts.get(), client.health().paused);
        if pause.is_some() {
            rate.restart(now.into_std(), counts.sent);
        } else {
            rate.record(now.into_std(), counts.sent);
        }
        let (tally, total) = (counts.tally, counts.total);
        let state = describe(counts, &rate, pause.as_deref());
        if !bar.is_hidden() {
            note::label(&bar, format_args!("{state}; {tally}"));
            bar.set_position(tally.total());
        } else if now - logged >= LOG_EVERY {
            logged = now;
            let finished = tally.total();
            note::info(format_args!("{finished}/{total} rows: {state}; {tally}"));
        }
    }
}

fn describe(counts: Counts, rate: &Rate, pause: Option<&str>) -> String {
    if let Some(cause) = pause {
        return format!("paused: {cause}");
    }
    let unsent = counts.to_send.saturating_sub(counts.sent);
    let left = unsent.min(counts.total.saturating_sub(counts.tally.total()));
    let Some((per_second, time_left)) = rate.per_second().zip(rate.time_for(left)) else {
        return "waiting for verdicts (Ctrl-C is safe: the same command resumes)".to_owned();
    };
    let time_left = duration::show(time_left);
    match per_second {
        10.0.. => format!("{per_second:.0} rows/s, {time_left} left"),
        0.95.. => format!("{per_second:.1} rows/s, {time_left} left"),
        _ => format!("{:.0} rows/min, {time_left} left", per_second * 60.0),
    }
}

#[cfg(test)]
mod tests;
