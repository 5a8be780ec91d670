//! `ledger retry`: another try for a command whose body the ledger has kept.

use mapier_commands::Ledger;

use super::entry_line::EntryLine;
use super::selector::EntrySelector;
use crate::exit::Exit;
use crate::output::{Output, note};
use crate::serve;

const EXAMPLES: &str = "\
Example:
  mapier ledger retry order-2481

`mapier serve` sends it. For a key that `mapier send` sent itself, use `mapier send --retry`.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    selector: EntrySelector,
}

pub(super) async fn run(args: Args, ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    let before = args.selector.entry(ledger).await?;
    let entry = ledger.retry(&before).await?;
    output.emit(&EntryLine::Short(&entry)).await;
    output.flush().await;
    if entry.tries() == before.tries() {
        note::info(
            "No try was added, because an earlier one is open, or was or may have been sent",
        );
    }
    // The retry is stored, so a failed look for a worker must not fail the command.
    if entry.verdict().is_none()
        && let Ok(status) = ledger.status().await
    {
        (status.accounts.iter())
            .filter(|it| it.account == entry.account() && it.base_url == entry.base_url())
            .for_each(serve::warn_if_none_runs);
    }
    Ok(Exit::Done)
}
