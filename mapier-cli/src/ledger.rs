//! `mapier ledger`: reads the ledger, and does an operator's work on it.

mod cancel;
mod choice;
mod entry_line;
mod list;
mod migrate;
mod prune;
mod recover;
mod resolve;
mod retry;
mod show;
mod status;

use crate::exit::Exit;
use crate::output::Output;
use crate::settings::LedgerPlace;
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
    place: &LedgerPlace,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let ledger = &match command {
        Command::Migrate(_) => place.open().await?,
        _ => place.open_existing().await?,
    };
    match command {
        Command::Status => stop.ends(status::run(ledger, output)).await,
        Command::List(args) => stop.ends(list::run(args, ledger, output)).await,
        Command::Show(args) => stop.ends(show::run(args, ledger, output)).await,
        Command::Cancel(args) => stop.breaks(cancel::run(args, ledger, output)).await,
        Command::Resolve(args) => stop.breaks(resolve::run(args, ledger, output)).await,
        Command::Retry(args) => stop.breaks(retry::run(args, ledger, output)).await,
        Command::Recover(args) => recover::run(args, ledger, output, stop).await,
        Command::Prune(args) => stop.ends(prune::run(args, ledger, output)).await,
        Command::Migrate(args) => stop.breaks(migrate::run(args, ledger, output)).await,
    }
}
