//! The options of a client that sends, and how it stops.

mod pauses;
mod rate;

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use mapier_commands::{Client, ClientBuilder};
use tokio::time::sleep;

use crate::duration;
use crate::output::note;
use crate::stop::Stop;
use rate::Rate;

/// How long `send` and `ledger recover` wait for the response stream to open.
pub(crate) const STREAM_WAIT: Duration = Duration::from_secs(30);

/// How long a stop waits for the commands that were posted. Mapier expires what has waited for 30 s,
/// and a settlement that is missed makes a verdict unknown.
const STOP_GRACE: Duration = Duration::from_secs(35);
/// How long to wait after the work has ended, when commands are still open only after a failure.
const END_GRACE: Duration = Duration::from_secs(3);
/// A stop that is quicker than this is not announced.
const REPORT_STOP_AFTER: Duration = Duration::from_millis(300);
const REPORT_STOP_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Default, PartialEq, clap::Args)]
pub(crate) struct SendOptions {
    /// How long to wait for each verdict, from the command's first attempt [default: 6m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// The most HTTP requests to Mapier at once [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: Option<u16>,
    /// The most messages that await their verdicts at once; fewer on a slow phone line [default: 1024]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    window: Option<u16>,
    /// Send no faster than this, even if the phone line could: 5/s, 30/m or 500/h
    #[arg(long, value_name = "N/UNIT")]
    rate: Option<Rate>,
}

impl SendOptions {
    /// Runs `work` with a client. After a stop request no new command starts, and `work` gets a
    /// `ShutDown` result for each unfinished one.
    pub(crate) async fn with_client<T>(
        &self,
        builder: ClientBuilder,
        stop: &Stop,
        work: impl AsyncFnOnce(&Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut builder = self.configure(builder);
        tokio::spawn(pauses::report(builder.lane_events()));
        let client = builder.connect().await?;

        let mut work = pin!(work(&client));
        let (result, closed) = if let Some(result) = stop.unless_requested(&mut work).await {
            (result, client.interrupt(END_GRACE).await)
        } else {
            let stopping = async {
                tokio::select! {
                    biased;
                    closed = client.interrupt(STOP_GRACE) => closed,
                    never = report_stop_progress(&client) => match never {},
                }
            };
            let (closed, result) = tokio::join!(biased; stopping, work);
            (result, closed)
        };
        // A failed shutdown does not change the verdicts, so it must not change the exit status.
        if let (Ok(_), Err(error)) = (&result, closed) {
            note::warning(format_args!("{error:#}"));
        }
        result
    }

    fn configure(&self, mut builder: ClientBuilder) -> ClientBuilder {
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(concurrency) = self.concurrency {
            builder = builder.concurrency(concurrency.into());
        }
        if let Some(window) = self.window {
            builder = builder.batch_window(window.into());
        }
        if let Some(rate) = self.rate {
            builder = builder.rate(rate.commands, rate.period);
        }
        builder
    }
}

/// Says what a stop is waiting for.
async fn report_stop_progress(client: &Client) -> Infallible {
    sleep(REPORT_STOP_AFTER).await;
    let mut shown = client.health().under_way;
    let subject = match shown {
        0 => "the last steps".to_owned(),
        count => format!("{count} under way"),
    };
    note::info(format_args!(
        "Stopping: waiting up to {} for {subject}. A second signal ends the process at once",
        duration::show(STOP_GRACE)
    ));
    loop {
        sleep(REPORT_STOP_EVERY).await;
        let count = client.health().under_way;
        if std::mem::replace(&mut shown, count) != count && count > 0 {
            note::info(format_args!("Stopping: {count} still under way"));
        }
    }
}
