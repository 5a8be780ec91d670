//! `mapier ledger`: reads the ledger, and does an operator's work on it.

mod cancel;
mod entry_line;
mod list;
mod migrate;
mod prune;
mod recover;
mod resolve;
mod retry;
mod selector;
mod show;
mod status;

use crate::exit::Exit;
use crate::output::Output;
use crate::settings::LedgerLocation;
use crate::stop::Stop;

#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  mapier ledger list --verdict unknown")]
pub(crate) enum Command {
    /// Count the messages by their state, and show which workers are running
    #[command(after_help = "Example:\n  mapier ledger status")]
    Status,
    /// List the messages, oldest first
    List(list::Args),
    /// Show all that is known about one key
    Show(show::Args),
    /// Cancel a message, or the rows of a batch, if not yet sent
    Cancel(cancel::Args),
    /// Record what you found out about a message whose verdict is unknown
    Resolve(resolve::Args),
    /// Retry a message from the outbox table, the HTTP API or a detached batch
    Retry(retry::Args),
    /// Get the verdicts of messages whose sender crashed or was stopped
    Recover(recover::Args),
    /// Erase the details of old messages; their keys stay, so they are not sent again
    Prune(prune::Args),
    /// Make or upgrade the ledger's tables
    Migrate(migrate::Args),
}

pub(crate) async fn run(
    command: Command,
    location: &LedgerLocation,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let ledger = &match command {
        Command::Migrate(_) => location.open().await?,
        _ => location.open_existing().await?,
    };
    match command {
        Command::Status => stop.ok_if_stopped(status::run(ledger, output)).await,
        Command::List(args) => stop.ok_if_stopped(list::run(args, ledger, output)).await,
        Command::Show(args) => stop.ok_if_stopped(show::run(args, ledger, output)).await,
        Command::Cancel(args) => {
            stop.fail_if_stopped(cancel::run(args, ledger, output))
                .await
        }
        Command::Resolve(args) => {
            stop.fail_if_stopped(resolve::run(args, ledger, output))
                .await
        }
        Command::Retry(args) => stop.fail_if_stopped(retry::run(args, ledger, output)).await,
        Command::Recover(args) => recover::run(args, ledger, output, stop).await,
        Command::Prune(args) => stop.ok_if_stopped(prune::run(args, ledger, output)).await,
        Command::Migrate(args) => {
            stop.fail_if_stopped(migrate::run(args, ledger, output))
                .await
        }
    }
}
