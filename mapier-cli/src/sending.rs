//! A client that finishes only what it is given, and how it stops.

use std::pin::pin;
use std::time::Duration;

use mapier_commands::{Account, Client, Event, Events, Ledger};

use crate::duration;
use crate::output::note;
use crate::stop::Stop;

/// How long a stop waits for the settlements of commands that have left. They come only once, so
/// each that is missed makes a verdict unknown.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub(crate) struct Sending {
    /// How long to wait for each verdict, from the command's first attempt [default: 6m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// How many POSTs may be under way at once [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: Option<u16>,
    /// How many rows of a batch may await their verdicts at once [default: 1024]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    window: Option<u16>,
}

impl Sending {
    /// Runs `work` with a client. At a stop, no new command starts, and `work` gets what is left
    /// as unfinished.
    pub(crate) async fn with_client<T>(
        &self,
        account: Account,
        ledger: Ledger,
        stop: &Stop,
        work: impl AsyncFnOnce(&Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut builder = Client::builder(account, ledger).recover(false);
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(concurrency) = self.concurrency {
            builder = builder.concurrency(concurrency.into());
        }
        if let Some(window) = self.window {
            builder = builder.batch_window(window.into());
        }
        tokio::spawn(warn_of_outages(builder.lane_events()));
        let client = builder.connect().await?;

        let mut work = pin!(work(&client));
        let (result, closed) = if let Some(result) = stop.or(&mut work).await {
            (result, client.interrupt(GRACE).await)
        } else {
            let (closed, result) = tokio::join!(biased; client.interrupt(GRACE), work);
            (result, closed)
        };
        // The verdicts are true all the same, and the exit status must be theirs.
        if let (Ok(_), Err(error)) = (&result, closed) {
            note::warning(error);
        }
        result
    }
}

/// Says why nothing is moving, where that is because no lane can be opened.
async fn warn_of_outages(mut events: Events) {
    let mut up = std::collections::HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Event::LaneUp { lane, .. } => _ = up.insert(lane),
            Event::LaneDown { lane, cause, .. } if !up.remove(&lane) && up.is_empty() => {
                note::warning(cause);
            }
            _ => {}
        }
    }
}
