//! Looks commands up in the ledger, to learn what sending them would do.

use anyhow::bail;
use mapier_commands::{Account, Command, Entry, Error, Ledger};
use mapier_stream::ConfigError;

use crate::batch::{Row, identifier};
use crate::output::note;
use crate::settings::LedgerLocation;
use crate::verdicts;

/// Without an API key there is no account to look up, and only the file is checked.
pub(super) struct LedgerChecker(Option<(Account, Ledger)>);

impl LedgerChecker {
    pub(super) fn new(account: &Account, ledger: &Ledger) -> Self {
        Self(Some((account.clone(), ledger.clone())))
    }

    pub(super) async fn for_dry_run(ledger: &LedgerLocation) -> anyhow::Result<Self> {
        match Account::from_env() {
            Err(ConfigError::MissingApiKey) => {
                note::warning("without MAPIER_API_KEY, the ledger cannot say what was sent before");
                Ok(Self(None))
            }
            account => Ok(Self::new(&account?, &ledger.open_or_empty().await?)),
        }
    }

    /// For each command: its existing entry, `None` if it would be sent, or why it would be refused.
    pub(super) async fn check(
        &self,
        commands: &[(String, Command)],
    ) -> anyhow::Result<Vec<Result<Option<Entry>, Error>>> {
        match &self.0 {
            Some((account, ledger)) => Ok(ledger.check(account, commands).await?),
            None => Ok(vec![Ok(None); commands.len()]),
        }
    }

    /// Fails if a new row's key is `1001.0`, and the same message went under `1001`: some exports
    /// write whole numbers so. The spelling alone is allowed, since a key may be `ORDER.PART`.
    pub(super) async fn refuse_decimal_keys(&self, new: &[&Row]) -> anyhow::Result<()> {
        let without_decimals = new.iter().filter_map(|row| {
            let key = identifier::without_zero_decimals(&row.key)?.to_owned();
            Some((row, (key, Command::text(&row.conversation, &row.text))))
        });
        let (rows, commands): (Vec<&&Row>, Vec<_>) = without_decimals.unzip();
        if commands.is_empty() {
            return Ok(());
        }
        for (row, answer) in rows.iter().zip(self.check(&commands).await?) {
            if let Ok(Some(entry)) = answer {
                bail!(
                    "row {}: its key is {}, and the ledger has the same message under {}; export \
                     the keys without decimals, or it would be sent twice",
                    row.number,
                    row.key,
                    entry.key()
                );
            }
        }
        Ok(())
    }

    pub(super) fn has_ledger(&self) -> bool {
        self.0.is_some()
    }

    /// For each row, its entry if it ended as not done before Mapier queued it.
    /// [`check`](Self::check) leaves those out, since the row would be sent again.
    pub(super) async fn never_queued(&self, rows: &[Row]) -> anyhow::Result<Vec<Option<Entry>>> {
        let Some((account, ledger)) = &self.0 else {
            return Ok(vec![None; rows.len()]);
        };
        let keys: Vec<_> = rows.iter().map(|row| row.key.clone()).collect();
        let entries = ledger.entries(account, &keys).await?;
        let refusals = rows.iter().zip(entries).map(|(row, entry)| {
            entry.filter(|entry| {
                verdicts::was_never_queued(entry)
                    && (entry.conversation_id()).is_none_or(|id| id == row.conversation)
            })
        });
        Ok(refusals.collect())
    }
}
