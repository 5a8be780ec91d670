//! One account at a glance, from queries whose cost does not grow with the number of commands.

use std::sync::Arc;

use jiff::Timestamp;

use super::listeners;
use crate::coverage;
use crate::database::{Database, Row, Script, Statement, fields};
use crate::listeners::LEASE;
use crate::record::AccountId;
use crate::stamp::Stamp;
use crate::{Gap, LedgerError};

/// The length of each list.
const LISTED: usize = 20;
/// How much of a text is shown.
const EXCERPT: usize = 280;

const COUNTS: &str = "
    SELECT (SELECT count(*) FROM mapier_workers WHERE account = :account AND seen_at > :expired) AS workers,
        (SELECT count(*) FROM (SELECT 1 FROM mapier_commands WHERE verdict IS NULL AND account = :account
            ORDER BY verdict, recorded_at LIMIT :most) counted) AS open,
        (SELECT count(*) FROM (SELECT 1 FROM mapier_commands
            WHERE verdict <> 'done' AND verdict = 'unknown' AND account = :account
            ORDER BY verdict, recorded_at LIMIT :most) counted) AS unknown,
        (SELECT count(*) FROM (SELECT 1 FROM mapier_items
            WHERE state <> 'pending' AND state = 'parked' AND account + 0 = :account
            ORDER BY changed_at LIMIT :most) counted) AS parked";

const BATCHES: &str = "
    SELECT batch, CAST(sum(total) AS bigint) AS total, CAST(sum(done) AS bigint) AS done,
        CAST(sum(not_done) AS bigint) AS not_done, CAST(sum(unknown) AS bigint) AS unknown,
        max(changed_at) AS changed_at
    FROM mapier_batches b WHERE account = :account GROUP BY batch HAVING sum(b.total) > 0
    ORDER BY sum(b.total - b.done - b.not_done - b.unknown) > 0 DESC, max(b.changed_at) DESC, batch
    LIMIT :listed";

const UNKNOWN: &str = "
    SELECT key, conversation, batch, closed_at, status, reason, body IS NOT NULL AS has_body,
        CASE WHEN length(body) < 65536 THEN body END AS body
    FROM mapier_commands WHERE verdict <> 'done' AND verdict = 'unknown' AND account = :account
    ORDER BY verdict DESC, recorded_at DESC, id DESC LIMIT :listed";

/// `account + 0` keeps a planner from choosing the index of all the account's items.
const PARKED: &str = "
    SELECT event_id, name, tries, changed_at, substr(data, 1, 1120) AS data FROM mapier_items
    WHERE state <> 'pending' AND state = 'parked' AND account + 0 = :account
    ORDER BY changed_at DESC LIMIT :listed";

/// What [`Client::overview`](crate::Client::overview) finds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overview {
    /// When it was read, by the ledger's clock.
    pub at: Timestamp,
    /// How many clients of the account are running.
    pub workers: u64,
    /// The time from which `gaps` is complete; `None` if no lane has ever been up.
    pub gaps_known_since: Option<Timestamp>,
    /// The recent times with no lane up, oldest first. One that goes on ends at `at`.
    pub gaps: Vec<Gap>,
    /// How many commands have no verdict yet, up to [`MAX_COUNT`](Self::MAX_COUNT).
    pub open_count: u64,
    /// How many commands are unknown, up to [`MAX_COUNT`](Self::MAX_COUNT).
    pub unknown_count: u64,
    /// How many items of the durable queues are parked, up to [`MAX_COUNT`](Self::MAX_COUNT).
    pub parked_count: u64,
    /// Up to 20 batches: the unfinished ones, then those that changed last.
    pub batches: Vec<BatchProgress>,
    /// The 20 newest commands that are unknown.
    pub unknown: Vec<UnknownCommand>,
    /// The 20 items that were parked last.
    pub parked: Vec<ParkedItem>,
}

/// How far a batch has come. Rows that are still in the outbox are not counted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchProgress {
    /// The batch's name.
    pub name: String,
    /// All its commands.
    pub total: u64,
    /// Those that are done.
    pub done: u64,
    /// Those that are not done.
    pub not_done: u64,
    /// Those that are unknown.
    pub unknown: u64,
    /// When it last gained a command or a verdict.
    pub changed_at: Timestamp,
}

/// A command that may or may not have happened.
#[derive(Clone)]
#[non_exhaustive]
pub struct UnknownCommand {
    /// Its idempotency key.
    pub key: String,
    /// The conversation that it targets.
    pub conversation: Option<String>,
    /// The name of its batch.
    pub batch: Option<String>,
    /// When it became unknown.
    pub closed_at: Option<Timestamp>,
    /// The status of its settlement, if one came.
    pub status: Option<String>,
    /// Why it is unknown, if no settlement says so.
    pub reason: Option<String>,
    /// Whether the ledger has kept its body, which [`Ledger::retry`](crate::Ledger::retry) needs.
    pub has_body: bool,
    /// The start of the text in that body.
    pub text: Option<String>,
}

/// An item of a durable queue that was tried too often.
#[derive(Clone)]
#[non_exhaustive]
pub struct ParkedItem {
    /// The id that [`Client::unpark`](crate::Client::unpark) takes.
    pub id: String,
    /// The event's name.
    pub name: String,
    /// How often it was delivered.
    pub tries: u32,
    /// When it was parked.
    pub parked_at: Timestamp,
    /// The start of its data.
    pub data: String,
}

impl Overview {
    /// Where counting stops, so that a long backlog costs no more than a short one.
    pub const MAX_COUNT: u32 = 1000;

    pub(crate) async fn load(database: &Database, account: AccountId) -> Result<Self, LedgerError> {
        let mut script = Script::default();
        let counts = script.read(Statement::new(
            COUNTS,
            fields! { account: account, expired: database.now() - LEASE, most: Self::MAX_COUNT },
        ));
        let [batches, unknown, parked] = [BATCHES, UNKNOWN, PARKED].map(|sql| {
            script.read(Statement::new(
                sql,
                fields! { account: account, listed: LISTED },
            ))
        });
        let spans = script.read(listeners::select_spans(account));
        let mut results = database.run(&script).await?;

        let spans = results.decode(spans, listeners::decode_span);
        let gaps = coverage::find_gaps(&spans, results.now);
        let first_span = spans.iter().map(|span| span.started_at).min();
        let mut overview = Self {
            at: results.now.into(),
            gaps_known_since: coverage::known_from(&spans).or(first_span).map(Into::into),
            gaps: gaps.into_iter().map(Into::into).collect(),
            batches: results.decode(batches, decode_batch),
            unknown: results.decode(unknown, decode_unknown),
            parked: results.decode(parked, decode_parked),
            ..Self::default()
        };
        for mut row in results.take(counts) {
            (overview.workers, overview.open_count) = (row.take("workers")?, row.take("open")?);
            overview.unknown_count = row.take("unknown")?;
            overview.parked_count = row.take("parked")?;
        }
        Ok(overview)
    }
}

fn decode_batch(mut row: Row) -> Result<BatchProgress, LedgerError> {
    Ok(BatchProgress {
        name: row.take("batch")?,
        total: row.take("total")?,
        done: row.take("done")?,
        not_done: row.take("not_done")?,
        unknown: row.take("unknown")?,
        changed_at: row.take::<Stamp>("changed_at")?.into(),
    })
}

fn decode_unknown(mut row: Row) -> Result<UnknownCommand, LedgerError> {
    let text_of = |body: Arc<str>| {
        let body: serde_json::Value = serde_json::from_str(&body).ok()?;
        Some(excerpt(body.pointer("/payload/text")?.as_str()?))
    };
    Ok(UnknownCommand {
        key: row.take("key")?,
        conversation: row.take("conversation")?,
        batch: row.take("batch")?,
        closed_at: row.take::<Option<Stamp>>("closed_at")?.map(Into::into),
        status: row.take("status")?,
        reason: row.take("reason")?,
        has_body: row.take("has_body")?,
        text: row.take::<Option<Arc<str>>>("body")?.and_then(text_of),
    })
}

fn decode_parked(mut row: Row) -> Result<ParkedItem, LedgerError> {
    let data = row.take::<Option<Arc<[u8]>>>("data")?.unwrap_or_default();
    Ok(ParkedItem {
        id: row.take("event_id")?,
        name: row.take("name")?,
        tries: row.take("tries")?,
        parked_at: row.take::<Stamp>("changed_at")?.into(),
        data: excerpt(&String::from_utf8_lossy(&data)),
    })
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Leaves out the text.
impl std::fmt::Debug for UnknownCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UnknownCommand")
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}

/// Leaves out the data.
impl std::fmt::Debug for ParkedItem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ParkedItem")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
