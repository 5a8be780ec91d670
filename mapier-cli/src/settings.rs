//! The account and the ledger, as the environment and the options name them.

use std::ffi::OsString;

use anyhow::Context;
use etcetera::BaseStrategy;
use mapier_commands::{Account, Ledger, LedgerErrorKind};

use crate::exit::Usage;
use crate::request::Security;

/// The account that the environment names, reached as the options say.
pub(crate) fn account(security: &Security) -> anyhow::Result<Account> {
    Ok(Account::from_env()?.with_connector(security.connector()?))
}

#[derive(Debug, clap::Args)]
pub(crate) struct LedgerPlace {
    /// The ledger: a file, a postgres:// URL, or `memory` [default: in your data directory]
    #[arg(
        long,
        env = "MAPIER_LEDGER",
        hide_env_values = true,
        global = true,
        help_heading = "Global options"
    )]
    ledger: Option<OsString>,
}

impl LedgerPlace {
    /// Opens the ledger, and makes it if it is not there.
    pub(crate) async fn open(&self) -> anyhow::Result<Ledger> {
        Ok(Ledger::open(self.location()?).await?)
    }

    /// Opens the ledger without making it: one that is not there reads as empty.
    pub(crate) async fn open_or_empty(&self) -> anyhow::Result<Ledger> {
        match Ledger::open_existing(self.location()?).await {
            Err(error) if error.kind() == LedgerErrorKind::Missing => Ok(Ledger::memory()),
            opened => Ok(opened?),
        }
    }

    /// The same, except that a missing ledger which the user named is an error: it may be a typo.
    pub(crate) async fn open_existing(&self) -> anyhow::Result<Ledger> {
        match self.ledger {
            Some(_) => Ok(Ledger::open_existing(self.location()?).await?),
            None => self.open_or_empty().await,
        }
    }

    fn location(&self) -> anyhow::Result<OsString> {
        match &self.ledger {
            // An unset shell variable must not switch to a ledger that knows nothing.
            Some(location) if location.is_empty() => {
                let empty = "--ledger or MAPIER_LEDGER is empty; name a ledger, or unset it";
                Err(Usage(empty.to_owned()).into())
            }
            Some(location) => Ok(location.clone()),
            None => {
                let home = etcetera::choose_base_strategy()
                    .context("there is no data directory for the ledger; set MAPIER_LEDGER")?;
                Ok(home.data_dir().join("mapier").join("ledger.sqlite").into())
            }
        }
    }
}
