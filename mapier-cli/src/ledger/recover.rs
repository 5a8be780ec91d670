//! `ledger recover`: finishes the commands whose process is gone.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mapier_commands::{Client, Error, Handle, Ledger};

use crate::exit::Exit;
use crate::output::{Output, note};
use crate::request::Security;
use crate::sending::{STREAM_WAIT, SendOptions};
use crate::settings;
use crate::stop::Stop;
use crate::verdicts::{self, Tally, VerdictLine};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mapier ledger recover --timeout 30s")]
pub(crate) struct Args {
    #[command(flatten)]
    sending: SendOptions,
    #[command(flatten)]
    security: Security,
}

pub(super) async fn run(
    args: Args,
    ledger: &Ledger,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    // No recovery in the background: `recover` needs the handle of each command to print its verdict.
    let builder = Client::builder(settings::account(&args.security)?, ledger.clone())
        .recover(false)
        .stream_wait(STREAM_WAIT);
    let work = async |client: &Client| recover(client, output).await;
    args.sending.with_client(builder, stop, work).await
}

async fn recover(client: &Client, output: &Output) -> anyhow::Result<Exit> {
    let (mut tally, mut exit) = (Tally::default(), Exit::Done);
    loop {
        let handles = match client.recover().await {
            Ok(handles) if handles.is_empty() => break,
            Ok(handles) => handles,
            Err(Error::ShutDown) => return Ok(Exit::Unknown),
            Err(error) => {
                note::error(format_args!("{:#}", anyhow::Error::from(error)));
                return Ok(exit.max(Exit::Error));
            }
        };
        let mut outcomes: FuturesUnordered<_> = handles.iter().map(Handle::settled).collect();
        while let Some(outcome) = outcomes.next().await {
            let outcome = match outcome {
                Ok(outcome) => outcome,
                Err(error) => return Ok(verdicts::report_ledger_failure(&error)),
            };
            exit = exit.max(verdicts::exit_status(&outcome));
            tally.add(outcome.verdict());
            output.emit(&VerdictLine::from(&outcome)).await;
        }
    }
    output.flush().await;
    match tally.total() {
        0 => note::info("Nothing of this account was left open"),
        total => note::info(format_args!("Recovered {total}: {tally}")),
    }
    Ok(exit)
}
