//! The account and the ledger, as the environment and the options name them.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;
use etcetera::BaseStrategy;
use mapier_commands::{Account, Ledger, LedgerErrorKind, Opened};

use crate::exit::Usage;
use crate::output::note;
use crate::request::Security;

const DATA_VARIABLE: &str = if cfg!(windows) {
    "APPDATA"
} else {
    "XDG_DATA_HOME"
};

/// The account from the environment, with the TLS options applied.
pub(crate) fn account(security: &Security) -> anyhow::Result<Account> {
    Ok(Account::from_env()?.with_connector(security.connector()?))
}

#[derive(Debug, clap::Args)]
pub(crate) struct LedgerLocation {
    /// The database of what was sent: a file, a postgres:// URL, or `memory` [default: mapier/ledger.sqlite in your data directory]
    #[arg(
        long,
        env = "MAPIER_LEDGER",
        hide_env_values = true,
        global = true,
        help_heading = "Global options"
    )]
    ledger: Option<OsString>,
}

impl LedgerLocation {
    /// Opens the ledger, and makes it if it is not there.
    pub(crate) async fn open(&self) -> anyhow::Result<Ledger> {
        Ok(report_if_new_or_upgraded(
            Ledger::open(self.location()?).await?,
        ))
    }

    /// Opens the ledger without making it: one that is not there reads as empty.
    pub(crate) async fn open_or_empty(&self) -> anyhow::Result<Ledger> {
        match Ledger::open_existing(self.location()?).await {
            Err(error) if error.kind() == LedgerErrorKind::Missing => Ok(Ledger::memory()),
            opened => Ok(report_if_new_or_upgraded(opened?)),
        }
    }

    /// Like `open_or_empty`, but a missing ledger that the user named is an error: it may be a typo.
    pub(crate) async fn open_existing(&self) -> anyhow::Result<Ledger> {
        match self.ledger {
            Some(_) => Ok(report_if_new_or_upgraded(
                Ledger::open_existing(self.location()?).await?,
            )),
            None => self.open_or_empty().await,
        }
    }

    /// Whether `--ledger` or `MAPIER_LEDGER` was given.
    pub(crate) fn is_named(&self) -> bool {
        self.ledger.is_some()
    }

    /// Whether the ledger ends with this process.
    pub(crate) fn is_memory(&self) -> bool {
        let location = self.ledger.as_ref().and_then(|location| location.to_str());
        location.is_some_and(|location| matches!(location.trim(), "memory" | ":memory:"))
    }

    /// The ledger's path, if it is a file.
    pub(crate) fn file(&self) -> Option<PathBuf> {
        let location = self.location().ok()?;
        let is_file = !self.is_memory() && !location.to_string_lossy().contains("://");
        is_file.then(|| location.into())
    }

    fn location(&self) -> anyhow::Result<OsString> {
        match &self.ledger {
            // `--ledger "$UNSET"` must not fall back to the default ledger, which lacks the sent keys.
            Some(location) if location.is_empty() => {
                let empty = "--ledger or MAPIER_LEDGER is empty; name a ledger, or unset it";
                Err(Usage(empty.to_owned()).into())
            }
            Some(location) => Ok(location.clone()),
            None => {
                let data = data_directory(std::env::var_os(DATA_VARIABLE), || {
                    Some(etcetera::choose_base_strategy().ok()?.data_dir())
                });
                let data = data.with_context(|| {
                    format!(
                        "there is no home directory for the ledger; set MAPIER_LEDGER, or \
                         {DATA_VARIABLE} to an absolute path"
                    )
                })?;
                Ok(data.join("mapier").join("ledger.sqlite").into())
            }
        }
    }
}

/// Tells the user of a new ledger: if the path was a mistake, sent keys would be sent again.
fn report_if_new_or_upgraded(ledger: Ledger) -> Ledger {
    match ledger.opened() {
        Opened::Created => note::info(format_args!("Made a new ledger at {ledger}")),
        Opened::Upgraded => note::info(format_args!(
            "Upgraded the ledger at {ledger}; earlier releases now refuse it"
        )),
        _ => {}
    }
    ledger
}

/// The variable comes first, because `etcetera` demands a home directory even where it is set, and
/// a container's user often has none. The XDG specification says to ignore a relative path.
fn data_directory(
    variable: Option<OsString>,
    in_home: impl FnOnce() -> Option<PathBuf>,
) -> Option<PathBuf> {
    let named = variable.map(PathBuf::from);
    named.filter(|path| path.is_absolute()).or_else(in_home)
}

#[cfg(test)]
mod tests;
