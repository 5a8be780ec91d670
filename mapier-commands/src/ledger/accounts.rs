//! The table `mapier_accounts`, which says to which account a command belongs.
//!
//! An account is a base URL and a name, or failing that the hash of an API key. A new API key may
//! or may not be a new account, and a wrong guess either sends twice or reports another account's
//! verdict. So if two accounts may be the same, a key that one holds is refused to the other.

use std::sync::Arc;

use secrecy::ExposeSecret;

use crate::database::{Database, Row, Script, Statement, fields};
use crate::entry::AccountRecord;
use crate::key::digest;
use crate::{Account, LedgerError};

pub(crate) fn select_all() -> Statement {
    Statement::new(
        "SELECT id, base_url, number, name, key_labels FROM mapier_accounts ORDER BY id",
        [],
    )
}

pub(crate) fn decode(rows: Vec<Row>) -> Result<Vec<Arc<AccountRecord>>, LedgerError> {
    let decode = |mut row: Row| {
        Ok(Arc::new(AccountRecord {
            id: row.take("id")?,
            base_url: row.take("base_url")?,
            number: row.take("number")?,
            name: row.take("name")?,
            key_labels: row
                .take::<String>("key_labels")?
                .split(' ')
                .map(str::to_owned)
                .collect(),
        }))
    };
    rows.into_iter().map(decode).collect()
}

pub(crate) async fn load_all(database: &Database) -> Result<Vec<Arc<AccountRecord>>, LedgerError> {
    decode(database.read(select_all()).await?)
}

/// The account as the ledger knows it, or would. Nothing is written.
pub(crate) async fn find(
    database: &Database,
    account: &Account,
) -> Result<Arc<AccountRecord>, LedgerError> {
    Ok(Arc::new(resolve(&load_all(database).await?, account)))
}

pub(crate) fn insert(account: &AccountRecord) -> Statement {
    Statement::new(
        "INSERT INTO mapier_accounts (base_url, number, name, key_labels, label)
         VALUES (:base_url, :number, :name, :key_labels, :label) ON CONFLICT DO NOTHING RETURNING id",
        columns(account),
    )
}

/// The account that the credentials belong to. It is stored if it is new.
pub(crate) async fn enter(
    database: &Database,
    credentials: &Account,
) -> Result<Arc<AccountRecord>, LedgerError> {
    let mut known = load_all(database).await?;
    loop {
        let account = resolve(&known, credentials);
        let mut script = Script::default();
        match known.iter().find(|known| known.id == account.id) {
            Some(stored) if **stored == account => return Ok(Arc::clone(stored)),
            Some(stored) => script.write(Statement::new(
                "UPDATE mapier_accounts SET name = :name, key_labels = :key_labels, label = :label
                 WHERE base_url = :base_url AND number = :number
                   AND label = :old_label AND key_labels = :old_key_labels",
                columns(&account).into_iter().chain(fields! {
                    old_label: stored.label().to_owned(),
                    old_key_labels: stored.key_labels.join(" "),
                }),
            )),
            None => script.write(insert(&account)),
        };
        // If another process wrote first, the next iteration starts from its row.
        let all = script.read(select_all());
        known = decode(database.run(&script).await?.take(all))?;
    }
}

/// The account that the credentials mean, as it would be stored. A new one has the id 0.
pub(crate) fn resolve(known: &[Arc<AccountRecord>], credentials: &Account) -> AccountRecord {
    let (base_url, name) = (credentials.base_url(), credentials.name());
    let key_label = format!(
        "key-{}",
        &digest(&["API key", credentials.api_key().expose_secret()])[..12]
    );
    let siblings = || known.iter().filter(|account| account.base_url == base_url);
    let by_name = siblings().find(|account| name.is_some_and(|name| account.is_called(name)));
    let by_key = siblings().find(|account| {
        account.key_labels.contains(&key_label) && (name.is_none() || account.name.is_none())
    });
    let mut account = by_name.or(by_key).map_or_else(
        || AccountRecord {
            base_url: base_url.to_owned(),
            number: siblings().count(),
            ..AccountRecord::default()
        },
        |account| AccountRecord::clone(account),
    );
    if by_name.is_none() && name.is_some() {
        account.name = name.map(str::to_owned);
    }
    if !account.key_labels.contains(&key_label) {
        account.key_labels.push(key_label);
    }
    account
}

/// Whether two rows may be one account. Two accounts of one base URL are known to differ only if
/// both have names and they share no API key.
pub(crate) fn may_be_same(one: &AccountRecord, other: &AccountRecord) -> bool {
    let shares_a_key = one
        .key_labels
        .iter()
        .any(|label| other.key_labels.contains(label));
    one.id != other.id
        && one.base_url == other.base_url
        && (one.name.is_none() || other.name.is_none() || shares_a_key)
}

fn columns(account: &AccountRecord) -> [(&'static str, crate::database::Value); 5] {
    fields! {
        base_url: account.base_url,
        number: account.number,
        name: account.name,
        key_labels: account.key_labels.join(" "),
        label: account.label().to_owned(),
    }
}
