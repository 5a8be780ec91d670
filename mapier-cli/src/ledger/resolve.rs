//! `ledger resolve`: an operator's finding about a command whose verdict is unknown.

use clap::ValueEnum;
use mapier_commands::{Finding, Ledger};

use super::entry_line::EntryLine;
use super::selector::EntrySelector;
use crate::exit::Exit;
use crate::output::Output;

const EXAMPLES: &str = "\
Example:
  mapier ledger resolve order-2481 --as done --note 'It is on the phone, sent at 09:14'";

/// The note is repeated in each line about the key.
const MAX_NOTE_CHARS: usize = 1000;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    selector: EntrySelector,
    /// What happened; not-done allows a retry, so it must wait 6 minutes from the last attempt
    #[arg(long = "as", value_name = "VERDICT")]
    found: FindingArg,
    /// How you found out; it is kept with the verdict
    #[arg(long, value_name = "TEXT", value_parser = note)]
    note: String,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum FindingArg {
    Done,
    #[value(alias = "not_done")]
    NotDone,
}

fn note(text: &str) -> Result<String, &'static str> {
    match text.trim().chars().count() {
        1..=MAX_NOTE_CHARS => Ok(text.trim().to_owned()),
        _ => Err("say how you know, in 1 to 1,000 characters"),
    }
}

pub(super) async fn run(args: Args, ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    let finding = match args.found {
        FindingArg::Done => Finding::Done,
        FindingArg::NotDone => Finding::NotDone,
    };
    let entry = args.selector.entry(ledger).await?;
    let resolved = ledger.resolve(&entry, finding, &args.note).await?;
    output.emit(&EntryLine::Short(&resolved)).await;
    Ok(Exit::Done)
}
