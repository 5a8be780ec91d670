//! Whose entries are whose.
//!
//! An account is a base URL and a name, or failing that the hash of an API key. A new API key may
//! or may not be a new account, and a wrong guess either sends twice or reports another account's
//! verdict. So accounts that cannot be told apart are rivals, and a key that one holds is refused
//! to the other.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::Account;
use crate::key::digest;
use crate::ledger::txn::{Record, Txn, unreadable};
use crate::store::{Cursor, LedgerError, Table};

/// What identifies an account, without its secret.
#[derive(Clone)]
pub(crate) struct Credentials {
    base_url: String,
    name: Option<String>,
    key_label: String,
}

impl Credentials {
    pub(crate) fn of(account: &Account) -> Self {
        Self {
            base_url: account.base_url().to_owned(),
            name: account.name().map(str::to_owned),
            key_label: format!(
                "key-{}",
                &digest(&["API key", account.api_key().expose_secret()])[..12]
            ),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AccountRecord {
    pub(crate) id: String,
    pub(crate) base_url: String,
    name: Option<String>,
    key_labels: Vec<String>,
    pub(crate) rivals: Vec<String>,
}

impl Record for AccountRecord {
    const TABLE: Table = Table::Accounts;

    fn place(&self) -> Option<(String, i64)> {
        Some((digest(&[&self.base_url]), 0))
    }
}

impl AccountRecord {
    /// What `MAPIER_ACCOUNT` must say to mean this account.
    pub(crate) fn label(&self) -> &str {
        self.name
            .as_ref()
            .or(self.key_labels.first())
            .unwrap_or(&self.id)
    }

    /// Only two names, with no API key in common, tell two accounts apart.
    fn rivals_with(&self, other: &Self) -> bool {
        let shares_a_key = self
            .key_labels
            .iter()
            .any(|label| other.key_labels.contains(label));
        self.id != other.id && (self.name.is_none() || other.name.is_none() || shares_a_key)
    }
}

/// The account that the credentials mean, which is entered if it is new.
pub(crate) fn resolve(
    txn: &mut Txn<'_>,
    credentials: &Credentials,
) -> Result<Arc<AccountRecord>, LedgerError> {
    let Credentials {
        base_url,
        name,
        key_label,
    } = credentials;
    let known = txn.scan::<AccountRecord>(Some(&digest(&[base_url])), Cursor::START, usize::MAX)?;
    let mut accounts: Vec<_> = known
        .iter()
        .map(|listed| (*listed.record).clone())
        .collect();

    let by_name = name.as_ref().and_then(|name| {
        accounts.iter().position(|account| {
            account.name.as_ref() == Some(name) || account.key_labels.first() == Some(name)
        })
    });
    let by_key = accounts.iter().position(|account| {
        account.key_labels.contains(key_label) && (name.is_none() || account.name.is_none())
    });
    let index = by_name.or(by_key).unwrap_or_else(|| {
        accounts.push(AccountRecord {
            id: digest(&[base_url, &known.len().to_string()])[..12].to_owned(),
            base_url: base_url.clone(),
            name: None,
            key_labels: Vec::new(),
            rivals: Vec::new(),
        });
        known.len()
    });
    let account = &mut accounts[index];
    if by_name.is_none() && name.is_some() {
        account.name.clone_from(name);
    }
    if !account.key_labels.contains(key_label) {
        account.key_labels.push(key_label.clone());
    }

    for (position, account) in accounts.iter().enumerate() {
        let rivals = accounts
            .iter()
            .filter(|other| account.rivals_with(other))
            .map(|rival| rival.id.clone())
            .collect();
        let updated = AccountRecord {
            rivals,
            ..account.clone()
        };
        if known
            .get(position)
            .is_none_or(|listed| *listed.record != updated)
        {
            txn.put(&account.id, updated);
        }
    }
    by_id(txn, &accounts[index].id)
}

pub(crate) fn by_id(txn: &mut Txn<'_>, id: &str) -> Result<Arc<AccountRecord>, LedgerError> {
    txn.get(id)?.ok_or_else(|| unreadable::<AccountRecord>(id))
}
