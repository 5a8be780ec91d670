//! `ledger show`: one key's entry in each account that has it.

use anyhow::ensure;
use mapier_commands::{Entry, Ledger};

use super::entry_line::EntryLine;
use crate::exit::Exit;
use crate::output::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mapier ledger show order-2481")]
pub(crate) struct Args {
    /// The message's key
    key: String,
}

pub(super) async fn run(args: Args, ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    for entry in &find(ledger, &args.key).await? {
        output.emit(&EntryLine::Detailed(entry)).await;
    }
    Ok(Exit::Done)
}

/// Fails if no account has the key.
pub(super) async fn find(ledger: &Ledger, key: &str) -> anyhow::Result<Vec<Entry>> {
    let entries = ledger.find(key).await?;
    ensure!(
        !entries.is_empty(),
        "the ledger has no entry with the key {key:?}; `mapier ledger list` shows its keys. A row \
         of mapier_outbox has none until a worker takes it: look in the view mapier_messages"
    );
    Ok(entries)
}
