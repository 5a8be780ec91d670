//! What the ledger says that a send would do.

use anyhow::bail;
use mapier_commands::{Account, Command, Entry, Error, Ledger};
use mapier_stream::ConfigError;
use serde_json::Value;

use crate::batch::{Row, identifier};
use crate::output::text::{DIM, NAME};
use crate::output::{Line, Object, Output, Text, note};
use crate::settings::LedgerPlace;
use crate::verdicts;

/// Without an API key there is no account to look up, and only the file is checked.
pub(super) struct Checker(Option<(Account, Ledger)>);

impl Checker {
    pub(super) fn new(account: &Account, ledger: &Ledger) -> Self {
        Self(Some((account.clone(), ledger.clone())))
    }

    pub(super) async fn for_dry_run(ledger: &LedgerPlace) -> anyhow::Result<Self> {
        match Account::from_env() {
            Err(ConfigError::MissingApiKey) => {
                note::warning("without MAPIER_API_KEY, the ledger cannot say what was sent before");
                Ok(Self(None))
            }
            account => Ok(Self::new(&account?, &ledger.open_or_empty().await?)),
        }
    }

    /// For each command: the entry that would answer for it, none if it would be sent, or an error.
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
    /// write whole numbers so. The spelling alone is no fault, since `ORDER.PART` is a fair key.
    pub(super) async fn refuse_decimal_keys(&self, new: &[&Row]) -> anyhow::Result<()> {
        let respelled = new.iter().filter_map(|row| {
            let key = identifier::without_zero_decimals(&row.key)?.to_owned();
            Some((row, (key, Command::text(&row.conversation, &row.text))))
        });
        let (rows, commands): (Vec<&&Row>, Vec<_>) = respelled.unzip();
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

    pub(super) async fn show(
        &self,
        commands: &[(String, Command)],
        output: &Output,
    ) -> anyhow::Result<()> {
        for ((key, command), entry) in commands.iter().zip(self.check(commands).await?) {
            let line = Intent {
                key,
                command,
                body: serde_json::from_str(command.body()).unwrap_or_default(),
                entry: entry?,
            };
            output.emit(&line).await;
        }
        Ok(())
    }
}

struct Intent<'a> {
    key: &'a str,
    command: &'a Command,
    body: Value,
    entry: Option<Entry>,
}

impl Intent<'_> {
    fn action(&self) -> &'static str {
        match self.entry.as_ref().map(Entry::verdict) {
            None => "send",
            Some(None) => "finish",
            Some(Some(_)) => "skip",
        }
    }

    fn message(&self) -> Option<(&str, &str)> {
        let text = self.body["payload"]["text"].as_str();
        let message = self.command.conversation_id().zip(text);
        message.filter(|_| self.command.kind() == Command::MESSAGE_SEND)
    }
}

impl Line for Intent<'_> {
    fn json(&self, object: &mut Object<'_>) {
        object
            .string("key", self.key)
            .string("action", self.action())
            .value("verdict", &self.entry.as_ref().and_then(Entry::verdict));
        match self.message() {
            Some((id, text)) => object.string("conversation", id).string("text", text),
            None => object
                .string("type", self.command.kind())
                .json("body", self.command.body()),
        };
    }

    fn text(&self, text: &mut Text<'_>) {
        let style = if self.action() == "skip" { DIM } else { NAME };
        let (to, what) = (self.message()).unwrap_or((self.command.kind(), self.command.body()));
        text.styled(style, format_args!("would {:6}", self.action()))
            .plain(format_args!("  {}  ", self.key))
            .styled(DIM, to)
            .plain("  ")
            .plain(what);
    }
}
