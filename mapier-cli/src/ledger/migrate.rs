//! `ledger migrate`: opening the ledger has made or upgraded its tables, and this says which.

use mapier_commands::{Ledger, Opened};

use crate::exit::Exit;
use crate::output::{Line, Object, Output, Text};

const EXAMPLES: &str = "\
Examples:
  mapier ledger migrate --ledger postgres://app@db/app
  mapier ledger migrate --rebind-outbox";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Let the next `mapier serve` send the outbox table, even from another server or account
    #[arg(long)]
    rebind_outbox: bool,
}

pub(super) async fn run(args: Args, ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    if args.rebind_outbox {
        ledger.rebind_outbox().await?;
    }
    let line = Migrated {
        ledger,
        is_unbound: args.rebind_outbox,
    };
    output.emit(&line).await;
    Ok(Exit::Done)
}

struct Migrated<'a> {
    ledger: &'a Ledger,
    is_unbound: bool,
}

impl Line for Migrated<'_> {
    fn json(&self, object: &mut Object<'_>) {
        let tables = match self.ledger.opened() {
            Opened::Created => "created",
            Opened::Upgraded => "upgraded",
            _ => "unchanged",
        };
        object
            .string("ledger", &self.ledger.to_string())
            .string("tables", tables)
            .value("outboxUnbound", &self.is_unbound);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.plain(format_args!("The ledger at {} is up to date", self.ledger));
        if self.is_unbound {
            text.newline()
                .plain("Its outbox goes to the next worker that asks to serve it");
        }
    }
}
