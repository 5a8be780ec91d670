//! `ledger cancel`: cancels commands that have not been sent.

use anyhow::{bail, ensure};
use clap::ArgGroup;
use mapier_commands::{Cancellation, Error, Filter, Ledger};

use crate::exit::Exit;
use crate::output::{Line, Object, Output, Text};

const EXAMPLES: &str = "\
Examples:
  mapier ledger cancel order-2481
  mapier ledger cancel --batch spring-sale";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("what").required(true).args(["key", "batch"]))]
pub(crate) struct Args {
    /// The message's key
    key: Option<String>,
    /// Every row of the batch with this name
    #[arg(long, value_name = "NAME")]
    batch: Option<String>,
}

pub(super) async fn run(args: Args, ledger: &Ledger, output: &Output) -> anyhow::Result<Exit> {
    let counts = match args.batch {
        Some(name) => cancel_batch(ledger, name).await?,
        None => match ledger.cancel(&args.key.unwrap_or_default()).await {
            Err(Error::NoSuchKey { key, .. }) => bail!(
                "the ledger has no command with the key {key:?}, so nothing was cancelled; \
                 `mapier ledger list --verdict open` shows the keys, and --batch takes a batch's name"
            ),
            counts => counts?,
        },
    };
    output.emit(&counts).await;
    Ok(Exit::Done)
}

async fn cancel_batch(ledger: &Ledger, name: String) -> anyhow::Result<Cancellation> {
    let counts = ledger.cancel_batch(&name).await?;
    let mut filter = Filter::default();
    filter.batch = Some(name.clone());
    // A mistyped name must not look like a successful cancel.
    ensure!(
        counts != Cancellation::default()
            || !ledger
                .list_where(&filter, None, 1)
                .await?
                .entries
                .is_empty(),
        "the ledger has no batch named {name:?}, so nothing was cancelled; \
         `mapier ledger list --verdict open` shows each row's batch"
    );
    Ok(counts)
}

impl Line for Cancellation {
    fn json(&self, object: &mut Object<'_>) {
        object
            .value("cancelled", &self.cancelled)
            .value("stopped", &self.stopped)
            .value("hadLeft", &self.had_left);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.plain(format_args!("{} cancelled before leaving", self.cancelled));
        for (count, what) in [
            (
                self.stopped,
                "stopped, but may have reached Mapier (unknown)",
            ),
            (self.had_left, "had left, and cannot be taken back"),
        ] {
            if count > 0 {
                text.newline().plain(format_args!("{count} {what}"));
            }
        }
    }
}
