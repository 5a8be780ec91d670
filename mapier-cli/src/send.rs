//! `mapier send`: one command, or a batch.

mod batch;
mod causes;
mod checker;
mod detach;
mod dry_run;
mod next_command;
mod progress;
mod read_options;
mod report;
mod results;
mod schedule_options;
mod single;
mod spool;
mod summary;

use std::path::PathBuf;

use clap::ArgGroup;
use mapier_commands::{Command, validate_key};

use crate::batch::identifier;
use crate::exit::{Exit, Usage};
use crate::output::Output;
use crate::request::{self, Security};
use crate::sending::SendOptions;
use crate::settings::LedgerLocation;
use crate::stop::Stop;
use read_options::ReadOptions;
use schedule_options::ScheduleOptions;

const USAGE: &str = "\
mapier send [OPTIONS] --conversation <ID> <TEXT>
       mapier send [OPTIONS] --batch <FILE>
       mapier send [OPTIONS] --type <TYPE> --body <JSON|@FILE>";

const EXAMPLES: &str = "\
Examples:
  mapier send --conversation ID --key order-2481 'Your order is on its way.'
  mapier send --batch reminders.csv --dry-run
  mapier send --batch orders.csv --column key='Order no' --column text=Message --results out.csv
  mapier send --batch sale.csv --detach --name spring-sale --at '2027-03-01 09:00'
  mapier send --type reaction.tapback --body @tapback.json

Exit status: 0 done, 3 not done, 4 unknown; for a batch, the highest of its rows.
Not done means that nothing was sent. Unknown means that it may have been: do not send it again
under another key.";

#[derive(Debug, clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
#[command(group = ArgGroup::new("what").required(true).args(["conversation", "batch", "kind"]))]
pub(crate) struct Args {
    /// The message's text; put -- before a text that starts with a dash
    #[arg(conflicts_with_all = ["batch", "kind"])]
    text: Option<String>,
    /// Mapier's id of the conversation to send to; not a phone number
    #[arg(long, value_name = "ID", requires = "text", value_parser = parse_conversation)]
    conversation: Option<String>,
    /// Your name for this message; the same key is never sent twice [default: a random one]
    #[arg(long, conflicts_with = "batch", value_parser = parse_key)]
    key: Option<String>,
    /// Send each row of a CSV or JSON Lines file with the columns key, conversation and text; - reads standard input
    #[arg(long, value_name = "FILE")]
    batch: Option<PathBuf>,
    /// Send another type of command, such as reaction.tapback
    #[arg(long = "type", value_name = "TYPE", requires = "body")]
    kind: Option<String>,
    /// That command's whole body, with its target and payload
    #[arg(long, value_name = "JSON|@FILE", conflicts_with_all = ["batch", "conversation"])]
    body: Option<String>,
    /// Try again a --key that is not done, or the rows of a batch that failed for a temporary cause
    #[arg(long, conflicts_with = "dry_run")]
    retry: bool,
    /// Check everything and show what would be sent, but send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sending: SendOptions,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    reading: ReadOptions,
    #[command(flatten)]
    scheduling: ScheduleOptions,
    /// Write the file's columns to this CSV file, with each row's verdict beside them
    #[arg(long, value_name = "FILE", help_heading = "Batches", conflicts_with_all = ["conversation", "kind"])]
    results: Option<PathBuf>,
}

fn parse_key(text: &str) -> Result<String, String> {
    validate_key(text).map_err(|error| error.to_string())?;
    reject_invisible(text)
}

fn parse_conversation(text: &str) -> Result<String, String> {
    let id = text.trim();
    if id.is_empty() {
        return Err("it is empty".to_owned());
    }
    match identifier::mistaken_for_conversation(id) {
        Some(kind) => Err(format!(
            "it is {kind}, not a conversation's id; use the UUID that Mapier gave it"
        )),
        None => reject_invisible(id),
    }
}

fn reject_invisible(text: &str) -> Result<String, String> {
    match text.chars().find(|c| identifier::is_invisible(*c)) {
        Some(character) => Err(format!(
            "it holds the invisible character U+{:04X}; remove it",
            u32::from(character)
        )),
        None => Ok(text.to_owned()),
    }
}

pub(crate) async fn run(
    args: Args,
    ledger: &LedgerLocation,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    args.validate(ledger)?;
    match &args.batch {
        Some(path) => batch::run(path, &args, ledger, output, stop).await,
        None => single::run(args.command()?, &args, ledger, output, stop).await,
    }
}

impl Args {
    /// Checks which options need which. Clap's `requires` cannot: clap ignores it when another given
    /// option conflicts with the required one.
    fn validate(&self, ledger: &LedgerLocation) -> Result<(), Usage> {
        let detaches = self.scheduling.detach;
        let problem = if self.retry && self.key.is_none() && self.batch.is_none() {
            "--retry needs the --key of the earlier send, or --batch"
        } else if self.retry && self.scheduling.has_times() {
            "a retry goes at once and has no deadline; leave out --at and --by"
        } else if detaches && self.sending != SendOptions::default() {
            "with --detach a worker sends the rows; give --rate, --window, --concurrency and \
             --timeout to `mapier serve`"
        } else if detaches && ledger.is_memory() {
            "no worker can read a ledger in memory; give --detach a file or a postgres:// URL"
        } else {
            return self.scheduling.validate();
        };
        Err(Usage(problem.to_owned()))
    }

    fn command(&self) -> anyhow::Result<Command> {
        if let Some((kind, body)) = self.kind.as_ref().zip(self.body.as_ref()) {
            let command = Command::from_json(kind, &request::text_or_file(body)?);
            return Ok(command.map_err(|error| Usage(error.to_string()))?);
        }
        let (conversation, text) = (self.conversation.as_deref(), self.text.as_deref());
        Ok(Command::text(
            conversation.unwrap_or_default(),
            text.unwrap_or_default(),
        ))
    }
}
