//! A [`Record`] as a row of `mapier_commands`, and back.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error as NameError, StrDeserializer};

use crate::database::{Row, Value, fields, unreadable};
use crate::record::{Closed, Frames, Origin, Queued, Record, Request, Stage, Try};
use crate::{LedgerError, RetryAdvice, Verdict};

/// What [`decode`] reads, from the table under the name `c`.
macro_rules! record_columns {
    () => {
        "c.id, c.version, c.account, c.key, c.type, c.digest, c.conversation, c.origin, c.batch,
         c.recorded_at, c.due_at, c.send_by, c.generation, c.first_attempt_at, c.last_attempt_at,
         c.attempt, c.in_doubt, c.command_id, c.adopted, c.queued_at, c.frame, c.frame_received_at,
         c.earlier_frames, c.may_have_happened, c.verdict, c.advice, c.closed_at, c.reason_json,
         c.other_tries, c.body, c.owner, c.revision, c.changes, c.tries"
    };
}
pub(super) use record_columns;

/// The size of the columns that can be large, in the table under the name `c`.
macro_rules! record_size {
    () => {
        "coalesce({octet_}length(c.body), 0) + coalesce({octet_}length(c.frame), 0)
         + coalesce({octet_}length(c.other_tries), 0)"
    };
}
pub(super) use record_size;

/// Which workers take an open command that has no owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaimGroup {
    /// Any client that recovers.
    Recovery,
    /// A worker that serves the outbox. These are its single messages.
    Outbox,
    /// The same, after the single messages.
    Detached,
}

impl ClaimGroup {
    /// `None` also for a row of a stopped batch that never left: only that batch may send it.
    pub(crate) fn of(record: &Record) -> Option<Self> {
        match (record.stage(), record.request.origin) {
            (Stage::Closed, _) | (Stage::Recorded, Origin::Batch) => None,
            (Stage::Recorded, Origin::Outbox) if record.request.is_batch_row() => {
                Some(Self::Detached)
            }
            (Stage::Recorded, Origin::Outbox) => Some(Self::Outbox),
            _ => Some(Self::Recovery),
        }
    }

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Recovery => "recovery",
            Self::Outbox => "outbox",
            Self::Detached => "detached",
        }
    }
}

/// The group within which unsent commands keep their order across workers: one conversation's
/// single messages, or its rows of one batch. A batch that a caller runs has no group, since its
/// client orders the rows.
fn order_group(record: &Record) -> Option<String> {
    let request = &record.request;
    let conversation = request.conversation.as_ref()?;
    let batch = request.batch.as_deref().unwrap_or_default();
    (record.stage() < Stage::Queued && request.origin != Origin::Batch)
        .then(|| format!("{}\n{conversation}\n{batch}", record.account))
}

/// The columns that say what was asked. They change only with a retry, a new command or a prune.
pub(super) fn request(record: &Record) -> [(&'static str, Value); 9] {
    let request = &record.request;
    fields! {
        type: request.kind,
        digest: request.digest,
        conversation: request.conversation,
        origin: match request.origin {
            Origin::Send => "send",
            Origin::Batch => "batch",
            Origin::Outbox => "outbox",
        },
        batch: request.batch,
        recorded_at: request.recorded_at,
        due_at: request.due_at,
        send_by: request.send_by,
        body: record.body,
    }
}

/// The columns that say how far it has come.
pub(super) fn progress(record: &Record) -> [(&'static str, Value); 27] {
    let answer = record.answer();
    let (queued, closed, frames) = (
        answer.queued.as_ref(),
        answer.closed.as_ref(),
        &answer.frames,
    );
    let settlement = frames.settlement();
    let settlement = settlement.as_ref();
    let others: Vec<_> = record
        .all_tries()
        .filter(|one| one.generation != answer.generation)
        .collect();
    fields! {
        owner: record.owner,
        claim_group: ClaimGroup::of(record).map(ClaimGroup::as_str),
        order_group: order_group(record),
        stage: answer.stage().as_str(),
        verdict: answer.verdict().map(Verdict::as_str),
        generation: answer.generation,
        first_attempt_at: answer.first_attempt_at,
        last_attempt_at: answer.last_attempt_at,
        attempt: answer.in_flight,
        in_doubt: answer.in_doubt,
        command_id: queued.map(|queued| Arc::clone(&queued.command_id)),
        adopted: queued.is_some_and(|queued| queued.adopted),
        queued_at: queued.map(|queued| queued.at),
        status: settlement.map(|it| Arc::<str>::from(it.status().as_str())),
        error_code: settlement.and_then(|it| Some(Arc::<str>::from(it.error_code()?.as_str()))),
        frame: frames.current,
        frame_received_at: (*frames != Frames::default()).then_some(frames.received_at),
        earlier_frames: (!frames.earlier.is_empty()).then(|| frames.earlier.join(" ")),
        may_have_happened: frames.may_have_happened,
        advice: closed.map(|closed| advice_name(closed.advice)),
        reason: answer.reason().map(ToString::to_string),
        reason_json: answer.reason().map(json),
        closed_at: closed.map(|closed| closed.at),
        revision: record.revision,
        changes: record.changes,
        tries: record.tries,
        other_tries: (!others.is_empty()).then(|| json(&others)),
    }
}

pub(super) fn decode(row: &mut Row) -> Result<Record, LedgerError> {
    let (id, version, account, key) = (
        row.take("id")?,
        row.take("version")?,
        row.take("account")?,
        row.take("key")?,
    );
    let request = Request {
        kind: row.take("type")?,
        digest: row.take("digest")?,
        conversation: row.take("conversation")?,
        origin: named(row, "origin")?.ok_or_else(|| unreadable("origin"))?,
        batch: row.take("batch")?,
        recorded_at: row.take("recorded_at")?,
        due_at: row.take("due_at")?,
        send_by: row.take("send_by")?,
    };
    let mut latest = decode_try(row)?;
    let mut earlier: Vec<Try> = from_json(row, "other_tries")?.unwrap_or_default();
    if let Some(last) = earlier
        .last_mut()
        .filter(|last| last.generation > latest.generation)
    {
        std::mem::swap(last, &mut latest);
        earlier.sort_by_key(|one| one.generation);
    }
    Ok(Record {
        id,
        version,
        account,
        key,
        request: Arc::new(request),
        body: row.take("body")?,
        owner: row.take("owner")?,
        revision: row.take("revision")?,
        changes: row.take("changes")?,
        tries: row.take("tries")?,
        earlier,
        latest,
    })
}

fn decode_try(row: &mut Row) -> Result<Try, LedgerError> {
    let mut one = Try {
        generation: row.take("generation")?,
        first_attempt_at: row.take("first_attempt_at")?,
        last_attempt_at: row.take("last_attempt_at")?,
        in_flight: row.take("attempt")?,
        in_doubt: row.take("in_doubt")?,
        ..Try::default()
    };
    if let Some(command_id) = row.take("command_id")? {
        let (adopted, at) = (row.take("adopted")?, row.take("queued_at")?);
        one.queued = Some(Queued {
            command_id,
            adopted,
            at,
        });
    }
    one.frames = Frames {
        current: row.take("frame")?,
        received_at: row
            .take::<Option<_>>("frame_received_at")?
            .unwrap_or_default(),
        earlier: (row.take::<Option<String>>("earlier_frames")?.iter())
            .flat_map(|hashes| hashes.split(' ').map(str::to_owned))
            .collect(),
        may_have_happened: row.take("may_have_happened")?,
    };
    if let Some(verdict) = named(row, "verdict")? {
        one.closed = Some(Closed {
            verdict,
            advice: named(row, "advice")?.ok_or_else(|| unreadable("advice"))?,
            at: row.take("closed_at")?,
            reason: from_json(row, "reason_json")?,
        });
    }
    Ok(one)
}

const fn advice_name(advice: RetryAdvice) -> &'static str {
    match advice {
        RetryAdvice::Worthwhile => "worthwhile",
        RetryAdvice::CannotTell => "cannot_tell",
        RetryAdvice::NotAutomatically => "not_automatically",
        RetryAdvice::Futile => "futile",
        _ => "never",
    }
}

/// A variant of an enum, by its name.
fn named<T: DeserializeOwned>(row: &mut Row, column: &str) -> Result<Option<T>, LedgerError> {
    let name: Option<Arc<str>> = row.take(column)?;
    let variant = name.map(|name| T::deserialize(StrDeserializer::<NameError>::new(&name)));
    variant.transpose().map_err(|_| unreadable(column))
}

pub(super) fn from_json<T: DeserializeOwned>(
    row: &mut Row,
    column: &str,
) -> Result<Option<T>, LedgerError> {
    let text: Option<Arc<str>> = row.take(column)?;
    let value = text.map(|text| serde_json::from_str(&text));
    value.transpose().map_err(|_| unreadable(column))
}

/// What the ledger stores has no map with keys other than strings, so this cannot fail.
pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
