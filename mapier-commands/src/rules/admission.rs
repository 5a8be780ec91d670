//! What a key that is offered leads to: a new entry, an existing one, or a refusal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::accounts::{self, AccountRecord};
use super::record::{EntryRecord, Owner, row_key};
use super::{crew, progress};
use crate::key::{self, digest};
use crate::ledger::txn::{Record, Txn};
use crate::store::{LedgerError, Table};
use crate::{Command, Entry, Error, RetryAdvice, validate_key};

const MAX_BODY_BYTES: usize = 16 << 20;
const SEQUENCE: &str = "sequence";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Sequence(i64);

impl Record for Sequence {
    const TABLE: Table = Table::Meta;
}

pub(crate) fn next_sequence(txn: &mut Txn<'_>) -> Result<i64, LedgerError> {
    let Sequence(last) = txn.draft(SEQUENCE)?;
    Ok(txn.put(SEQUENCE, Sequence(last + 1)).0)
}

/// A command that a caller wants sent.
pub(crate) struct Offer {
    key: String,
    pub(crate) command: Command,
    digest: String,
    intent: Intent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Send,
    /// Workers may word their replies differently: the first body wins.
    Reply,
    /// The key is that of the command to retry.
    Retry,
}

/// Says whether an owner still works on its entry.
pub(crate) type IsLive<'a> = &'a dyn Fn(&mut Txn<'_>, Owner) -> Result<bool, LedgerError>;

enum Standing {
    /// Nothing under this key can have reached Mapier, and nobody is about to send it.
    Free(Option<Arc<EntryRecord>>),
    Held(Arc<EntryRecord>),
}

impl Offer {
    pub(crate) fn new(key: String, command: Command, intent: Intent) -> Result<Self, Error> {
        validate_key(&key)?;
        if command.body().len() > MAX_BODY_BYTES {
            return Err(Error::TooLarge {
                limit: MAX_BODY_BYTES,
            });
        }
        Ok(Self {
            digest: digest(&[command.kind(), command.body()]),
            key,
            command,
            intent,
        })
    }

    pub(crate) fn is_reply(&self) -> bool {
        self.intent == Intent::Reply
    }

    pub(crate) fn want(&self, txn: &mut Txn<'_>, account: &str) {
        txn.want::<Sequence>(SEQUENCE);
        txn.want::<EntryRecord>(&row_key(account, &self.key));
        for rival in txn
            .want::<AccountRecord>(account)
            .iter()
            .flat_map(|account| &account.rivals)
        {
            txn.want::<EntryRecord>(&row_key(rival, &self.key));
        }
    }

    /// The entry that answers for this offer, which `owner` gets if it is open and has no other.
    pub(crate) fn admit(
        &self,
        txn: &mut Txn<'_>,
        account: &str,
        owner: Owner,
        is_live: IsLive<'_>,
    ) -> Result<Arc<EntryRecord>, Error> {
        let (key, retry_of) = match self.intent {
            Intent::Retry => self.retry_key(txn, account)?,
            Intent::Send | Intent::Reply => (self.key.clone(), None),
        };
        let earlier = match self.standing(txn, account, &key, is_live)? {
            Standing::Held(entry) => return Ok(progress::take_over(txn, entry, owner, is_live)?),
            Standing::Free(earlier) => earlier,
        };
        let retry_of = retry_of.or_else(|| earlier.as_ref()?.retry_of.clone());
        if self.intent == Intent::Retry
            && let Some((key, advice)) =
                progress::forbidding_original(txn, account, retry_of.as_deref())?
        {
            return Err(Error::RetryRefused { key, advice });
        }
        let record = EntryRecord {
            account: account.to_owned(),
            key,
            kind: self.command.kind().to_owned(),
            digest: self.digest.clone(),
            sequence: next_sequence(txn)?,
            recorded_at: txn.now,
            revision: earlier.as_ref().map_or(0, |earlier| earlier.revision),
            conversation: self.command.conversation_id().map(str::to_owned),
            body: Some(self.command.body().to_owned()),
            retry_of,
            owner: Some(owner),
            ..EntryRecord::default()
        };
        if earlier.is_some() {
            txn.news.entries.push(record.row_key());
        }
        Ok(txn.put(&record.row_key(), record))
    }

    /// Mapier would adopt the key of a command that it queued, so that one's retry needs another.
    fn retry_key(
        &self,
        txn: &mut Txn<'_>,
        account: &str,
    ) -> Result<(String, Option<String>), Error> {
        let key = self.key.clone();
        match txn.get::<EntryRecord>(&row_key(account, &key))? {
            None => Err(Error::NoSuchKey { key }),
            Some(original) if original.digest != self.digest => Err(Error::BodyDiffers { key }),
            Some(original) if original.queued.is_some() => Ok((key::for_retry(&key), Some(key))),
            Some(original) if original.may_have_arrived() => Err(Error::RetryRefused {
                key,
                advice: RetryAdvice::Never,
            }),
            Some(_) => Ok((key, None)),
        }
    }

    fn standing(
        &self,
        txn: &mut Txn<'_>,
        account: &str,
        key: &str,
        is_live: IsLive<'_>,
    ) -> Result<Standing, Error> {
        let own = txn.get::<EntryRecord>(&row_key(account, key))?;
        if let Some(entry) = &own {
            let is_reply = self.is_reply();
            let is_held = match entry.owner {
                _ if entry.may_have_arrived() => true,
                // A reply that was recorded has won, even if its worker died before sending it.
                Some(owner) => is_reply || is_live(txn, owner)?,
                None => false,
            };
            if is_held && !is_reply && entry.digest != self.digest {
                return Err(Error::BodyDiffers {
                    key: key.to_owned(),
                });
            } else if is_held {
                return Ok(Standing::Held(Arc::clone(entry)));
            }
        }
        for rival in &accounts::by_id(txn, account)?.rivals {
            let theirs = txn.get::<EntryRecord>(&row_key(rival, key))?;
            if theirs.is_some_and(|entry| entry.may_have_arrived() || entry.closed.is_none()) {
                let account = accounts::by_id(txn, rival)?.label().to_owned();
                return Err(Error::OtherAccount {
                    key: key.to_owned(),
                    account,
                });
            }
        }
        Ok(Standing::Free(own))
    }
}

/// What sending each row would lead to.
pub(crate) fn check(
    txn: &mut Txn<'_>,
    account: &Arc<AccountRecord>,
    rows: &[(String, Command)],
) -> Result<Vec<Result<Option<Entry>, Error>>, LedgerError> {
    let offers: Vec<_> = rows
        .iter()
        .map(|(key, command)| Offer::new(key.clone(), command.clone(), Intent::Send))
        .collect();
    offers
        .iter()
        .flatten()
        .for_each(|offer| offer.want(txn, &account.id));
    txn.fetch_wanted()?;
    let running = crew::running(txn, &account.id)?;
    let is_live = |_: &mut Txn<'_>, owner: Owner| Ok(running.contains(&owner.0));
    (offers.into_iter())
        .map(|offer| {
            apart(
                offer
                    .and_then(|offer| offer.standing(txn, &account.id, &offer.key, &is_live))
                    .map(|standing| match standing {
                        Standing::Free(_) => None,
                        Standing::Held(entry) => Some(Entry::new(entry, account)),
                    }),
            )
        })
        .collect()
}

/// Parts the ledger's failure, which ends the transaction, from a refusal, which is an answer.
pub(crate) fn apart<T>(result: Result<T, Error>) -> Result<Result<T, Error>, LedgerError> {
    match result {
        Err(Error::Ledger(error)) => Err(error),
        answer => Ok(answer),
    }
}
