//! `ledger prune`: erases the details of old entries.

use std::time::Duration;

use mapier_commands::Ledger;

use crate::duration;
use crate::exit::Exit;
use crate::output::{Line, Object, Output, Text};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mapier ledger prune --older-than 7d")]
pub(crate) struct Args {
    /// Only the entries that closed at least this long ago
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = duration::parse_or_zero)]
    older_than: Duration,
}

pub(super) async fn run(args: Args, ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    let pruned = ledger.prune(args.older_than).await?;
    output.emit(&Pruned(pruned)).await;
    Ok(Exit::Done)
}

struct Pruned(u64);

impl Line for Pruned {
    fn json(&self, object: &mut Object<'_>) {
        object.value("pruned", &self.0);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.plain(format_args!("Entries pruned: {}", self.0));
    }
}
