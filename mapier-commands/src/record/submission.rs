//! Decides what a submitted command leads to: a new record, an existing one, or a refusal.

use std::sync::Arc;

use super::{AccountId, Origin, Record, Request, Try, WorkerId};
use crate::key::{self, Key, digest};
use crate::stamp::Stamp;
use crate::{Command, Error, RetryAdvice, Verdict, validate_key};

const MAX_BODY_BYTES: usize = 16 << 20;
/// Workers load rows of the outbox by the hundred, so each must be smaller.
const MAX_OUTBOX_BODY_BYTES: usize = 2 << 20;

/// A command that a caller wants sent.
#[derive(Clone)]
pub(crate) struct Submission {
    pub(crate) key: Key,
    pub(crate) request: Arc<Request>,
    pub(crate) body: Arc<str>,
    pub(crate) intent: Intent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Send,
    /// Workers may word their replies differently: the first body wins.
    Reply,
    Retry,
}

/// Where a command comes from, and when it may go.
#[derive(Clone, Default)]
pub(crate) struct SendOptions {
    pub(crate) origin: Origin,
    pub(crate) batch: Option<Arc<str>>,
    pub(crate) send_after: Option<Stamp>,
    pub(crate) send_by: Option<Stamp>,
}

/// What the ledger holds under the key, besides the account's own record.
#[derive(Clone, Default)]
pub(crate) struct OtherUses {
    /// The label of an account that may be the same one, and has used the key.
    pub(crate) ambiguous_account: Option<String>,
    pub(crate) in_outbox: Option<InOutbox>,
}

/// A row that still waits in the outbox.
#[derive(Clone)]
pub(crate) struct InOutbox {
    pub(crate) digest: Arc<str>,
    pub(crate) is_cancelled: bool,
}

pub(crate) enum Acceptance {
    /// The existing record is the result, and nothing new is sent.
    Existing,
    /// This is to be stored in its place.
    New(Box<Record>),
}

impl Submission {
    /// `at` is the time of the call, which sets the order of sending.
    pub(crate) fn new(
        key: &str,
        command: &Command,
        intent: Intent,
        options: SendOptions,
        at: Stamp,
    ) -> Result<Self, Error> {
        validate_key(key)?;
        let limit = match options.origin {
            Origin::Outbox => MAX_OUTBOX_BODY_BYTES,
            Origin::Send | Origin::Batch => MAX_BODY_BYTES,
        };
        if command.body().len() > limit {
            return Err(Error::TooLarge { limit });
        }
        if options
            .batch
            .as_ref()
            .is_some_and(|name| validate_key(name).is_err())
        {
            return Err(Error::InvalidBatchName);
        }
        let request = Request {
            kind: command.kind().into(),
            digest: digest(&[command.kind(), command.body()]).into(),
            conversation: command.conversation_id().map(key::indexable),
            origin: options.origin,
            batch: options.batch,
            recorded_at: at,
            due_at: options.send_after.map_or(at, |after| after.max(at)),
            send_by: options.send_by,
        };
        Ok(Self {
            key: key.into(),
            request: Arc::new(request),
            body: command.body().into(),
            intent,
        })
    }

    /// A retry with the body that the ledger has kept.
    pub(crate) fn from_stored(record: &Record, at: Stamp) -> Result<Self, Error> {
        let body = match &record.body {
            Some(body) => Arc::clone(body),
            // The body is never sent: `accept` refuses such a retry, or returns the existing
            // record.
            None if record.retry_advice() == RetryAdvice::Never => "".into(),
            None => {
                let key = record.key.to_string();
                return Err(Error::BodyErased { key });
            }
        };
        let (key, request) = (Arc::clone(&record.key), Arc::clone(&record.request));
        Ok(Self {
            key,
            request,
            body,
            intent: Intent::Send,
        }
        .as_retry(at))
    }

    /// The same command as a retry, which goes behind what waits at this time.
    pub(crate) fn as_retry(&self, at: Stamp) -> Self {
        let request = Request {
            due_at: at,
            ..Request::clone(&self.request)
        };
        Self {
            request: Arc::new(request),
            intent: Intent::Retry,
            ..self.clone()
        }
    }

    /// Decides whether this command or the `existing` record counts. A new record belongs to
    /// `owner`.
    pub(crate) fn accept(
        &self,
        account: AccountId,
        existing: Option<&Record>,
        owner_is_live: bool,
        others: &OtherUses,
        owner: Option<WorkerId>,
    ) -> Result<Acceptance, Error> {
        let key = || self.key.to_string();
        let differs =
            |digest: &Arc<str>| self.intent != Intent::Reply && *digest != self.request.digest;
        match existing {
            None if self.intent == Intent::Retry => return Err(Error::NoSuchKey { key: key() }),
            None if others
                .in_outbox
                .as_ref()
                .is_some_and(|row| differs(&row.digest)) =>
            {
                return Err(Error::BodyDiffers { key: key() });
            }
            Some(record)
                if self.intent == Intent::Retry || self.is_held_by(record, owner_is_live) =>
            {
                if differs(&record.request.digest) {
                    return Err(Error::BodyDiffers { key: key() });
                } else if self.intent != Intent::Retry || !needs_retry(record)? {
                    return Ok(Acceptance::Existing);
                }
            }
            _ => {}
        }
        if let Some(account) = others.ambiguous_account.clone() {
            return Err(Error::OtherAccount {
                key: key(),
                account,
            });
        }
        let mut record = existing.cloned().unwrap_or_else(|| Record {
            account,
            key: Arc::clone(&self.key),
            ..Record::default()
        });
        if self.intent == Intent::Retry {
            self.add_try(&mut record);
        } else {
            (record.request, record.latest, record.tries) =
                (Arc::clone(&self.request), Try::default(), 1);
        }
        (record.body, record.owner) = (Some(Arc::clone(&self.body)), owner);
        if self.intent != Intent::Retry
            && others
                .in_outbox
                .as_ref()
                .is_some_and(|row| row.is_cancelled)
        {
            record.cancel(self.request.recorded_at);
        }
        Ok(Acceptance::New(Box::new(record)))
    }

    /// Whether the existing record keeps the key. The key is free again only if no attempt can have
    /// reached Mapier, nobody is about to send it, and it was not cancelled, resolved or too late.
    fn is_held_by(&self, record: &Record, owner_is_live: bool) -> bool {
        if record.is_open() && !record.may_have_arrived() {
            // A reply that was recorded has won, even if its worker died before sending it.
            owner_is_live || record.request.origin == Origin::Outbox || self.intent == Intent::Reply
        } else {
            // Several workers may move one row of the outbox, and that must count as one
            // submission.
            record.keeps_key()
                || (self.request.origin == Origin::Outbox && record.request == self.request)
        }
    }

    fn add_try(&self, record: &mut Record) {
        // Mapier would adopt a key that it has seen, so such a try is followed by a derived key.
        let needs_new_key = record.latest.may_have_arrived();
        let next = Try {
            generation: record.latest.generation + u32::from(needs_new_key),
            ..Try::default()
        };
        let last = std::mem::replace(&mut record.latest, next);
        record.earlier.extend(needs_new_key.then_some(last));
        record.tries += 1;
        let before = &record.request;
        record.request = Arc::new(Request {
            origin: match before.origin {
                Origin::Outbox => Origin::Outbox,
                Origin::Send | Origin::Batch => self.request.origin,
            },
            batch: before.batch.clone().or_else(|| self.request.batch.clone()),
            recorded_at: before.recorded_at,
            send_by: None,
            ..Request::clone(&self.request)
        });
    }
}

/// Whether a retry adds a try. If not, an open command or an earlier retry answers for it.
fn needs_retry(record: &Record) -> Result<bool, Error> {
    let was_retried = record.tries > 1 && record.latest.verdict() != Some(Verdict::NotDone);
    match record.retry_advice() {
        _ if record.is_open() || was_retried => Ok(false),
        advice @ (RetryAdvice::Never | RetryAdvice::Futile) => Err(Error::RetryRefused {
            key: record.key.to_string(),
            advice,
        }),
        _ => Ok(true),
    }
}
