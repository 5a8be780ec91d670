//! Picks one entry of a key that several accounts may have used.

use anyhow::{bail, ensure};
use mapier_commands::{Entry, Ledger};

use super::show;
use crate::exit::Usage;

#[derive(Debug, clap::Args)]
pub(super) struct EntrySelector {
    /// The message's key
    key: String,
    /// If several accounts have the key: the account's name, as `ledger show` prints it
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// If the key was sent to several servers: the server's URL
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

impl EntrySelector {
    pub(super) async fn entry(&self, ledger: &Ledger) -> anyhow::Result<Entry> {
        let (key, all) = (&self.key, show::find(ledger, &self.key).await?);
        let options: Vec<_> = all.iter().map(options_for).collect();
        let options = options.join("\n");
        let mut chosen = all.into_iter().filter(|entry| self.matches(entry));
        let Some(entry) = chosen.next() else {
            bail!(
                "that account has no entry with the key {key:?}; choose one that has:\n{options}"
            );
        };
        ensure!(
            chosen.next().is_none(),
            Usage(format!(
                "several accounts have the key {key:?}; choose one:\n{options}"
            ))
        );
        Ok(entry)
    }

    fn matches(&self, entry: &Entry) -> bool {
        let is_url =
            |url: &str| url.trim_end_matches('/') == entry.base_url().trim_end_matches('/');
        (self.account.as_deref()).is_none_or(|account| account == entry.account())
            && self.base_url.as_deref().is_none_or(is_url)
    }
}

fn options_for(entry: &Entry) -> String {
    let [account, url] =
        [entry.account(), entry.base_url()].map(|it| shlex::try_quote(it).unwrap_or(it.into()));
    format!("--account {account} --base-url {url}")
}
