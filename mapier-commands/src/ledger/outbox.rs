//! The table `mapier_outbox`, into which applications insert, and the way from there to a command.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use super::LOAD_BYTES;
use crate::Command;
use crate::database::{Row, Statement, Value, fields};
use crate::entry::AccountRecord;
use crate::key::Key;
use crate::listeners::LEASE;
use crate::record::{AccountId, InOutbox, Intent, Origin, SendOptions, Submission};
use crate::stamp::Stamp;

/// How many rows are read at once.
pub(crate) const PAGE: usize = 500;

/// What [`OutboxRow::decode`] reads. A text is cut where it is certainly too large.
macro_rules! outbox_columns {
    () => {
        "o.id, o.key, o.conversation, o.type, o.batch, o.send_after, o.send_by, o.recorded_at, o.cancelled,
         CASE WHEN length(o.text) > 2100000 THEN substr(o.text, 1, 2100000) ELSE o.text END AS text,
         CASE WHEN length(o.body) > 2100000 THEN substr(o.body, 1, 2100000) ELSE o.body END AS body"
    };
}

/// Whether the row `o` belongs to the account of [`whose`].
macro_rules! belongs {
    () => {
        "(o.account IS NULL OR o.account = :label OR o.account = :key_label) AND EXISTS (
            SELECT 1 FROM mapier_outbox_binding b CROSS JOIN mapier_accounts bound
            WHERE b.id = 1 AND bound.id = b.account AND bound.base_url = :base_url
              AND (o.account IS NOT NULL OR b.account = :account))"
    };
}

fn whose(account: &AccountRecord) -> [(&'static str, Value); 4] {
    fields! {
        account: account.id,
        base_url: account.base_url,
        label: account.label().to_owned(),
        key_label: account.key_labels.first().cloned(),
    }
}

pub(crate) struct OutboxRow {
    pub(crate) id: i64,
    pub(crate) is_cancelled: bool,
    /// An error says why the row can never be sent.
    pub(crate) submission: Result<Submission, String>,
}

impl OutboxRow {
    pub(crate) fn decode(mut row: Row) -> Option<Self> {
        Some(Self {
            id: row.take("id").ok()?,
            is_cancelled: row.take("cancelled").ok()?,
            submission: submission(&mut row),
        })
    }
}

fn submission(row: &mut Row) -> Result<Submission, String> {
    let mut text = |column| {
        (row.take::<Option<Arc<str>>>(column))
            .map_err(|_| format!("its {column} is not text in UTF-8"))
    };
    let (key, batch) = (text("key")?.unwrap_or_default(), text("batch")?);
    let command = match (
        text("conversation")?,
        text("text")?,
        text("type")?,
        text("body")?,
    ) {
        (Some(conversation), Some(text), kind, None)
            if kind
                .as_deref()
                .is_none_or(|kind| kind == Command::MESSAGE_SEND) =>
        {
            Command::text(conversation.trim(), text)
        }
        (None, None, Some(kind), Some(body)) => {
            Command::from_json(&kind, &body).map_err(|error| error.to_string())?
        }
        _ => {
            return Err(
                "it needs either a conversation and a text, or a type and a body".to_owned(),
            );
        }
    };
    let options = SendOptions {
        origin: Origin::Outbox,
        batch,
        send_after: time(row, "send_after")?,
        send_by: time(row, "send_by")?,
    };
    let recorded_at = time(row, "recorded_at")?.unwrap_or_default();
    Submission::new(&key, &command, Intent::Send, options, recorded_at)
        .map_err(|error| error.to_string())
}

/// SQLite has no type for times, so this reads what its own date functions write.
fn time(row: &mut Row, column: &str) -> Result<Option<Stamp>, String> {
    let parse = |text: &str| {
        let in_utc = || {
            Offset::UTC
                .to_timestamp(text.parse::<civil::DateTime>().ok()?)
                .ok()
        };
        let seconds = || {
            Timestamp::try_from(
                UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(text.parse().ok()?).ok()?)?,
            )
            .ok()
        };
        (text.parse::<Timestamp>().ok())
            .or_else(in_utc)
            .or_else(seconds)
    };
    let time = match row.take(column) {
        Ok(Value::Null(_)) => return Ok(None),
        Ok(Value::Time(stamp)) => Some(stamp),
        Ok(Value::Text(text)) => parse(text.trim()).map(Stamp::from),
        _ => None,
    };
    time.map(Some).ok_or_else(|| {
        format!(
            "its {column} is no time; write it as 2027-01-31 09:00:00 in UTC, or with an offset"
        )
    })
}

/// The account's oldest rows after the id `after`, or only the cancelled ones.
pub(crate) fn select_page(account: &AccountRecord, after: i64, only_cancelled: bool) -> Statement {
    let sql = concat!(
        "SELECT * FROM (
            SELECT page.*, sum(size) OVER (ORDER BY id) - size AS size_before FROM (
                SELECT ", outbox_columns!(), ", 
                    coalesce({octet_}length(o.text), 0) + coalesce({octet_}length(o.body), 0) AS size
                FROM mapier_outbox o
                WHERE o.problem IS NULL AND o.id > :after AND (o.cancelled OR NOT :only_cancelled) AND ", belongs!(), "
                ORDER BY o.id LIMIT :limit) page
         ) sized WHERE size_before < :bytes ORDER BY id"
    );
    let page =
        fields! { after: after, only_cancelled: only_cancelled, limit: PAGE, bytes: LOAD_BYTES };
    Statement::new(sql, whose(account).into_iter().chain(page))
}

/// The rows with these keys that the account's worker will take, or would if it were the first.
pub(super) fn select_keys(account: &AccountRecord, keys: &[Key]) -> Statement {
    let sql = concat!(
        "SELECT ",
        outbox_columns!(),
        " FROM mapier_outbox o
         WHERE o.key = :key AND o.problem || '' IS NULL AND (",
        belongs!(),
        "
            OR (o.account IS NULL AND NOT EXISTS (SELECT 1 FROM mapier_outbox_binding WHERE id = 1)))"
    );
    Statement::new(sql, whose(account)).for_each(keys.iter().map(|key| fields! { key: *key }))
}

/// The rows that can be taken, with their keys, oldest first.
pub(super) fn waiting(rows: Vec<Row>) -> impl Iterator<Item = (Key, InOutbox)> {
    let mut rows: Vec<_> = rows.into_iter().filter_map(OutboxRow::decode).collect();
    rows.sort_by_key(|row| row.id);
    rows.into_iter().filter_map(|row| {
        let (submission, is_cancelled) = (row.submission.ok()?, row.is_cancelled);
        let digest = Arc::clone(&submission.request.digest);
        Some((
            submission.key,
            InOutbox {
                digest,
                is_cancelled,
            },
        ))
    })
}

pub(super) fn delete(ids: impl Iterator<Item = i64>) -> Statement {
    Statement::new(
        "DELETE FROM mapier_outbox {USING input} WHERE id IN (:id)",
        [],
    )
    .for_each(ids.map(|id| fields! { id: id }))
    // If this is lost, the row is taken again and finds its own command.
    .without_sync()
}

pub(super) fn set_problems(problems: impl Iterator<Item = (i64, String)>) -> Statement {
    Statement::new(
        "UPDATE mapier_outbox SET problem = :problem {FROM input} WHERE id IN (:id)",
        [],
    )
    .for_each(problems.map(|(id, problem)| fields! { id: id, problem: problem }))
}

/// Marks the rows with this key or of this batch.
pub(super) fn mark_cancelled(key: Option<&str>, batch: Option<&str>) -> Statement {
    let column = if key.is_some() { "key" } else { "batch" };
    Statement::new(
        format!(
            "UPDATE mapier_outbox SET cancelled = true WHERE {column} = :name AND problem IS NULL"
        ),
        fields! { name: key.or(batch).map(str::to_owned) },
    )
}

/// Counts, as `count`, the keys that are marked so and have not been taken.
pub(super) fn count_cancelled(key: Option<&str>, batch: Option<&str>) -> Statement {
    let column = if key.is_some() { "key" } else { "batch" };
    Statement::new(
        format!(
            "SELECT count(DISTINCT key) AS count FROM mapier_outbox WHERE {column} = :name AND cancelled"
        ),
        fields! { name: key.or(batch).map(str::to_owned) },
    )
}

/// Gives the `label` of an account that may be this one under an earlier API key, and whose commands
/// wait for a worker that it does not have.
pub(crate) fn select_unserved(account: &AccountRecord, now: Stamp) -> Statement {
    Statement::new(
        "SELECT a.label FROM mapier_accounts a
         WHERE a.base_url = :base_url AND a.id <> :account AND a.name IS NULL
           AND EXISTS (SELECT 1 FROM mapier_commands
                       WHERE owner IS NULL AND claim_group IN ('outbox', 'detached') AND account = a.id)
           AND NOT EXISTS (SELECT 1 FROM mapier_workers WHERE account = a.id AND seen_at > :expired AND serves_outbox)
         LIMIT 1",
        fields! { base_url: account.base_url, account: account.id, expired: now - 10 * LEASE },
    )
}

/// Binds the outbox to the account, unless it is bound.
pub(crate) fn bind(account: AccountId) -> Statement {
    Statement::new(
        "INSERT INTO mapier_outbox_binding (id, account) VALUES (1, :account) ON CONFLICT DO NOTHING",
        fields! { account: account },
    )
}

pub(super) fn unbind() -> Statement {
    Statement::new("DELETE FROM mapier_outbox_binding", [])
}

/// The `id`, `base_url` and `label` of the account that the outbox is bound to.
pub(crate) fn select_binding() -> Statement {
    Statement::new(
        "SELECT a.id, a.base_url, a.label FROM mapier_outbox_binding b CROSS JOIN mapier_accounts a WHERE a.id = b.account",
        [],
    )
}
