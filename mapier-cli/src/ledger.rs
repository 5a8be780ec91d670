//! `mapier ledger`: reads the ledger, finishes what is open, and shrinks what is old.

use std::time::Duration;

use anyhow::ensure;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mapier_commands::{Account, Client, Entry, Error, Handle, Ledger, Settlement, Verdict};

use crate::duration;
use crate::exit::Exit;
use crate::output::text::DIM;
use crate::output::{Line, Object, Output, Text, note};
use crate::request::Security;
use crate::sending::Sending;
use crate::settings::{self, LedgerPlace};
use crate::stop::Stop;
use crate::verdicts::{self, Tally, VerdictLine};

const PAGE: usize = 1000;

#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  mapier ledger list --verdict unknown")]
pub(crate) enum Command {
    /// Print every entry, oldest first
    #[command(after_help = "Example:\n  mapier ledger list --verdict unknown,open")]
    List {
        /// Only the entries with one of these verdicts
        #[arg(long, value_delimiter = ',', value_parser = ["done", "not_done", "unknown", "open"])]
        verdict: Vec<String>,
    },
    /// Print one key's entry
    #[command(after_help = "Example:\n  mapier ledger show order-2481")]
    Show {
        /// The idempotency key
        key: String,
    },
    /// Finish the commands that a crash left open
    #[command(after_help = "Example:\n  mapier ledger recover --timeout 30s")]
    Recover {
        #[command(flatten)]
        sending: Sending,
        #[command(flatten)]
        security: Security,
    },
    /// Shrink old entries to what keeps them from being sent again
    #[command(after_help = "Example:\n  mapier ledger prune --older-than 7d")]
    Prune {
        /// Only the entries that closed at least this long ago
        #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = duration::parse_or_zero)]
        older_than: Duration,
    },
}

pub(crate) async fn run(
    command: Command,
    ledger: &LedgerPlace,
    output: &Output,
    stop: &Stop,
) -> anyhow::Result<Exit> {
    let ledger = ledger.open_existing().await?;
    match command {
        Command::List { verdict } => stop.ends(list(&ledger, &verdict, output)).await,
        Command::Show { key } => stop.ends(show(&ledger, &key, output)).await,
        Command::Prune { older_than } => stop.ends(prune(&ledger, older_than, output)).await,
        Command::Recover { sending, security } => {
            let work = async |client: &Client| recover(client, output).await;
            let account = settings::account(&security)?;
            sending.with_client(account, ledger, stop, work).await
        }
    }
}

async fn list(ledger: &Ledger, verdicts: &[String], output: &Output) -> anyhow::Result<Exit> {
    let (mut after, mut shown) = (None, 0_u64);
    loop {
        let page = ledger.list(after, PAGE).await?;
        for entry in &page.entries {
            let verdict = entry.verdict().map_or("open", Verdict::as_str);
            if verdicts.is_empty() || verdicts.iter().any(|wanted| wanted == verdict) {
                let whole = false;
                output.emit(&EntryLine { entry, whole }).await;
                shown += 1;
            }
        }
        after = page.next;
        if after.is_none() {
            if shown == 0 {
                note::info("No entries");
            }
            return Ok(Exit::Done);
        }
    }
}

async fn show(ledger: &Ledger, key: &str, output: &Output) -> anyhow::Result<Exit> {
    let entries = ledger.find(key).await?;
    ensure!(
        !entries.is_empty(),
        "the ledger has no entry with the key {key:?}; `mapier ledger list` shows its keys"
    );
    for entry in &entries {
        output.emit(&EntryLine { entry, whole: true }).await;
    }
    Ok(Exit::Done)
}

async fn prune(ledger: &Ledger, older_than: Duration, output: &Output) -> anyhow::Result<Exit> {
    output.emit(&Pruned(ledger.prune(older_than).await?)).await;
    Ok(Exit::Done)
}

async fn recover(client: &Client, output: &Output) -> anyhow::Result<Exit> {
    let (mut tally, mut exit) = (Tally::default(), Exit::Done);
    loop {
        let handles = match client.recover().await {
            Ok(handles) if handles.is_empty() => break,
            Ok(handles) => handles,
            Err(Error::ShutDown) => return Ok(Exit::Unknown),
            Err(error) => {
                note::error(error);
                return Ok(exit.max(Exit::Error));
            }
        };
        let mut outcomes: FuturesUnordered<_> = handles.iter().map(Handle::settled).collect();
        while let Some(outcome) = outcomes.next().await {
            let outcome = match outcome {
                Ok(outcome) => outcome,
                Err(error) => return Ok(verdicts::lost_to(&error)),
            };
            exit = exit.max(verdicts::exit(&outcome));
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

/// An entry's verdict, and whose it is: a ledger may hold a sandbox's entries beside live ones.
struct EntryLine<'a> {
    entry: &'a Entry,
    whole: bool,
}

impl Line for EntryLine<'_> {
    fn json(&self, object: &mut Object<'_>) {
        VerdictLine::from(self.entry).json(object);
        object
            .string("baseUrl", self.entry.base_url())
            .string("account", self.entry.account())
            .value("recordedAt", &self.entry.recorded_at());
    }

    fn text(&self, text: &mut Text<'_>) {
        let entry = self.entry;
        if !self.whole {
            text.styled(DIM, format_args!("{:.0}  ", entry.recorded_at()));
            VerdictLine::from(entry).text(text);
            if entry.base_url() != Account::LIVE_URL {
                text.styled(DIM, format_args!("  {}", entry.base_url()));
            }
            return;
        }
        VerdictLine::from(entry).text(text);
        let (recorded, closed) = (Some(entry.recorded_at()), entry.closed_at());
        let [recorded, closed] = [recorded, closed].map(|at| at.map(|at| format!("{at:.3}")));
        let settlement = entry.settlement();
        for (name, value) in [
            ("type", Some(entry.command_type())),
            ("conversation", entry.conversation_id()),
            ("command", entry.command_id()),
            ("server", Some(entry.base_url())),
            ("account", Some(entry.account())),
            ("recorded", recorded.as_deref()),
            ("closed", closed.as_deref()),
            ("settlement", settlement.as_ref().map(Settlement::json)),
        ] {
            if let Some(value) = value {
                let label = format_args!("  {name:14}");
                text.newline().styled(DIM, label).plain(value);
            }
        }
    }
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
