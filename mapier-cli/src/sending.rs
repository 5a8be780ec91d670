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

/// How long a command waits for a lane where a person is waiting for the result.
pub(crate) const STREAM_WAIT: Duration = Duration::from_secs(30);

/// How long a stop waits for the commands that have left. Mapier expires what has waited for 30 s,
/// and a settlement that is missed makes a verdict unknown.
const STOP_GRACE: Duration = Duration::from_secs(35);
/// The same wait after the work has ended, when only a failure can have left something open.
const END_GRACE: Duration = Duration::from_secs(3);
/// A stop that is quicker than this is not announced.
const QUICK_STOP: Duration = Duration::from_millis(300);
const COUNT_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Default, PartialEq, clap::Args)]
pub(crate) struct Sending {
    /// How long to wait for each verdict, from the command's first attempt [default: 6m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// How many POSTs may be under way at once [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: Option<u16>,
    /// The most commands under way at once; below it, the line sets the pace [default: 1024]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    window: Option<u16>,
    /// Send no faster than this, even if the line could: 5/s, 30/m or 500/h
    #[arg(long, value_name = "N/UNIT")]
    rate: Option<Rate>,
}

impl Sending {
    /// Runs `work` with a client. At a stop, no new command starts, and `work` gets what is left
    /// as unfinished.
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
        let (result, closed) = if let Some(result) = stop.or(&mut work).await {
            (result, client.interrupt(END_GRACE).await)
        } else {
            let stopping = async {
                tokio::select! {
                    biased;
                    closed = client.interrupt(STOP_GRACE) => closed,
                    never = count_under_way(&client) => match never {},
                }
            };
            let (closed, result) = tokio::join!(biased; stopping, work);
            (result, closed)
        };
        // The verdicts are true all the same, and the exit status must be theirs.
        if let (Ok(_), Err(error)) = (&result, closed) {
            note::warning(error);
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
async fn count_under_way(client: &Client) -> Infallible {
    sleep(QUICK_STOP).await;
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
        sleep(COUNT_EVERY).await;
        let count = client.health().under_way;
        if std::mem::replace(&mut shown, count) != count && count > 0 {
            note::info(format_args!("Stopping: {count} still under way"));
        }
    }
}
