//! `mapier send`: one command, or a batch.

mod batch;
mod causes;
mod dry_run;
mod next_command;
mod progress;
mod reading;
mod report;
mod results;
mod spool;
mod summary;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgGroup;
use mapier_commands::{Client, Command, Entry, Error, RetryAdvice, Stage, fresh_key, validate_key};

use crate::batch::identifier;
use crate::exit::{Exit, Usage};
use crate::output::{Output, note};
use crate::request::{self, Security};
use crate::sending::Sending;
use crate::settings::{self, LedgerPlace};
use crate::stop::Stop;
use crate::verdicts::{self, VerdictLine};
use reading::Reading;

const USAGE: &str = "\
mapier send [OPTIONS] --conversation <ID> <TEXT>
       mapier send [OPTIONS] --batch <FILE>
       mapier send [OPTIONS] --type <TYPE> --body <JSON|@FILE>";

const EXAMPLES: &str = "\
Examples:
  mapier send --conversation ID --key order-2481 'Your order is on its way.'
  mapier send --batch reminders.csv --dry-run
  mapier send --batch orders.csv --column key='Order no' --column text=Message --results out.csv
  mapier send --type reaction.tapback --body @tapback.json

Exit status: 0 done, 3 not done, 4 unknown; for a batch, the highest of its rows.
An unknown command may have been sent. Under the same key, it is never sent again.";

/// How long a verdict may take before the user is told what it is waiting for.
const SLOW: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
#[command(group = ArgGroup::new("what").required(true).args(["conversation", "batch", "kind"]))]
pub(crate) struct Args {
    /// What to say; put -- before a text that starts with a dash
    #[arg(conflicts_with_all = ["batch", "kind"])]
    text: Option<String>,
    /// The conversation to send to
    #[arg(long, value_name = "ID", requires = "text", value_parser = conversation)]
    conversation: Option<String>,
    /// The idempotency key: a rerun with it sends nothing twice [default: a new one]
    #[arg(long, conflicts_with = "batch", value_parser = key)]
    key: Option<String>,
    /// Send each row of a CSV or JSON Lines file, or - for standard input: key, conversation, text
    #[arg(long, value_name = "FILE")]
    batch: Option<PathBuf>,
    /// Send another type of command, such as reaction.tapback
    #[arg(long = "type", value_name = "TYPE", requires = "body")]
    kind: Option<String>,
    /// That command's whole body, with its target and payload
    #[arg(long, value_name = "JSON|@FILE", conflicts_with_all = ["batch", "conversation"])]
    body: Option<String>,
    /// Try again a --key that Mapier queued and did not carry out; refused if that could send twice
    #[arg(long, requires = "key", conflicts_with_all = ["batch", "dry_run"])]
    retry: bool,
    /// Check everything and show what would be sent, but send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sending: Sending,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    reading: Reading,
    /// Write the file's columns to this CSV file, with each row's verdict beside them
    #[arg(long, value_name = "FILE", help_heading = "Batches", conflicts_with_all = ["conversation", "kind"])]
    results: Option<PathBuf>,
}

fn key(text: &str) -> Result<String, String> {
    validate_key(text).map_err(|error| error.to_string())?;
    visible(text)
}

fn conversation(text: &str) -> Result<String, String> {
    let id = text.trim();
    if id.is_empty() {
        return Err("it is empty".to_owned());
    }
    match identifier::mistaken_for_conversation(id) {
        Some(kind) => Err(format!(
            "it is {kind}, not a conversation's id; use the UUID that Mapier gave it"
        )),
        None => visible(id),
    }
}

fn visible(text: &str) -> Result<String, String> {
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
    ledger: &LedgerPlace,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    if let Some(path) = &args.batch {
        return batch::run(path, &args, ledger, output, stop).await;
    }
    let command = args.command()?;
    let key = args.key.clone().unwrap_or_else(fresh_key);
    if args.dry_run {
        let checker = dry_run::Checker::for_dry_run(ledger).await?;
        checker.show(&[(key, command)], output).await?;
        return Ok(Exit::Done);
    }

    let account = settings::account(&args.security)?;
    let ledger = ledger.open().await?;
    if args.key.is_none() {
        note::info(format_args!("Sending with --key {key}"));
    } else if !args.retry {
        let commands = [(key.clone(), command.clone())];
        let known = ledger.check(&account, &commands).await?.pop().transpose()?;
        if known
            .flatten()
            .is_some_and(|entry| entry.verdict().is_some())
        {
            note::info("The ledger has a verdict for this key, so it is not sent again");
        }
    }
    let send = async |client: &Client| {
        let handle = if args.retry {
            client.retry(&key, command).await?
        } else {
            client.send(&key, command).await?
        };
        let settled = tokio::select! {
            settled = handle.settled() => settled,
            never = explain_wait(client, handle.key()) => match never {},
        };
        let outcome = match settled {
            Ok(outcome) => outcome,
            Err(error) => return Ok(verdicts::lost_to(&error)),
        };
        output.emit(&VerdictLine::from(&outcome)).await;
        output.flush().await;
        if verdicts::shows_bad_api_key(&outcome) {
            note::error(Error::Unauthenticated);
        } else if verdicts::was_stopped(&outcome) {
            note::info(format_args!(
                "To finish it, send it again with --key {}",
                handle.key()
            ));
        } else if outcome.settlement().is_some()
            && outcome.retry_advice() == RetryAdvice::Worthwhile
        {
            note::info(format_args!(
                "To try again, send it with --retry --key {}",
                handle.key()
            ));
        }
        Ok(verdicts::exit(&outcome))
    };
    args.sending.with_client(account, ledger, stop, send).await
}

/// Says where a slow command stands: the wait may last minutes, and must not look like a hang.
async fn explain_wait(client: &Client, key: &str) -> Infallible {
    let mut told = None;
    loop {
        tokio::time::sleep(SLOW).await;
        let entry = client.entry(key).await.ok().flatten();
        let is_adopted = entry.as_ref().is_some_and(Entry::adopted);
        let stage = entry.map(|entry| entry.stage());
        let standing = match stage {
            Some(Stage::Attempted) => "Mapier has not accepted it yet, so it is being resent",
            Some(Stage::Queued) if is_adopted => {
                "Mapier knew this key and sent nothing new; if it has settled it already, the \
                 wait will end as unknown"
            }
            Some(Stage::Queued) => "Mapier has queued it, and no settlement has come yet",
            _ => continue,
        };
        if std::mem::replace(&mut told, stage) != stage {
            note::info(format_args!(
                "{standing}. Ctrl-C is safe: the same --key resumes."
            ));
        }
    }
}

impl Args {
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
