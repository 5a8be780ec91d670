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
    /// Count the entries, and show who is working on them
    #[command(after_help = "Example:\n  mapier ledger status")]
    Status,
    /// Print the entries, oldest first
    List(list::Args),
    /// Print one key's entry
    Show(show::Args),
    /// Take back a command or a batch, as far as it has not left
    Cancel(cancel::Args),
    /// Record what you found out about a command whose verdict is unknown
    Resolve(resolve::Args),
    /// Try again a command of the outbox or of a detached batch
    Retry(retry::Args),
    /// Finish the commands that a crash left open
    Recover(recover::Args),
    /// Shrink old entries to what keeps them from being sent again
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
