//! `mapier serve`: the long-running worker.

use mapier_commands::{AccountStatus, Client, Error, Event, Events};

use crate::duration;
use crate::exit::Exit;
use crate::output::note;
use crate::request::Security;
use crate::sending::Sending;
use crate::settings::{self, LedgerPlace};
use crate::stop::Stop;

const EXAMPLES: &str = "\
Examples:
  mapier serve
  mapier serve --ledger postgres://app@db/app --rate 30/m

It sends the rows of the table mapier_outbox and of detached batches, finishes what other processes
left open, and keeps the response stream open for them.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    sending: Sending,
    #[command(flatten)]
    security: Security,
}

pub(crate) async fn run(args: Args, place: &LedgerPlace, stop: &Stop) -> anyhow::Result<Exit> {
    let account = settings::account(&args.security)?;
    let Some(ledger) = stop.or(place.open()).await.transpose()? else {
        return Ok(Exit::Done);
    };
    let ready = format!(
        "Ready: sending through {}, from the ledger at {ledger}",
        account.base_url()
    );
    let mut builder = Client::builder(account, ledger).serve_outbox(true);
    let events = builder.lane_events();
    let work = async |client: &Client| {
        let ((), ended) = tokio::join!(say_when_ready(client, &ready), report(events));
        ended
    };
    args.sending.with_client(builder, stop, work).await
}

async fn say_when_ready(client: &Client, message: &str) {
    loop {
        match client.ready().await {
            Ok(()) => return note::info(message),
            Err(Error::StreamDown { .. }) => {}
            Err(_) => return,
        }
    }
}

/// Reports what was lost, until the client stops. The library logs the outbox's problems.
async fn report(mut events: Events) -> anyhow::Result<Exit> {
    while let Some(event) = events.next().await {
        match event {
            Event::Gap(gap) => {
                let length = duration::show(gap.to.duration_since(gap.from).unsigned_abs());
                note::warning(format_args!(
                    "a gap of {length}: {gap}, so events may be lost"
                ));
            }
            Event::Skipped { cause, .. } => {
                note::warning(format_args!("an event was skipped: {cause}"));
            }
            Event::Ended(error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(Exit::Done)
}

/// For a command that has left work to this one.
pub(crate) fn warn_if_none_runs(account: &AccountStatus) {
    if account.serving == 0 {
        note::warning(
            "no worker of this account is running, so nothing is sent yet; start `mapier serve` \
             with the same ledger, MAPIER_BASE_URL and API key",
        );
    }
}
