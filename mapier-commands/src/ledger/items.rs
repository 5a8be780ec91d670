//! The table `mapier_items`: an item is stored once, leased to one worker at a time, and acknowledged.

use std::sync::Arc;
use std::time::Duration;

use super::LOAD_BYTES;
use super::columns::json;
use crate::database::{Output, Row, Script, Statement, fields};
use crate::key::{digest, unique_number};
use crate::record::{AccountId, Record, WorkerId};
use crate::stamp::{CLOCK_SLACK, Stamp};
use crate::{Gap, LedgerError};

/// How long a finished item's row is kept, so that a slower worker does not store the same event
/// again.
const FINISHED_RETENTION: Duration = Duration::from_secs(3600);
/// How many finished items one script deletes.
pub(crate) const DELETED_AT_ONCE: usize = 10_000;

/// The size of a row's [`Content`], in `mapier_items` or `mapier_events`.
macro_rules! content_size {
    () => {
        "length(data) + {octet_}length(name) + coalesce({octet_}length(frame_id), 0)"
    };
}
pub(super) use content_size;

const INSERT: &str = "
    INSERT INTO mapier_items (account, queue, fingerprint, occurrence, event_id, order_key, state,
        stored_at, changed_at, due_at, tries, kind, name, frame_id, data)
    SELECT :account, :queue, :fingerprint, :occurrence, :event_id, :order_key, :state, :stored_at,
        :changed_at, :due_at, :tries, :kind, :name, :frame_id, :data
    {FROM input} WHERE true ON CONFLICT DO NOTHING";

/// An event as it came, a record's JSON under its key, or a gap's JSON.
#[derive(Clone, Default)]
pub(crate) struct Content {
    pub(crate) kind: Kind,
    pub(crate) name: Arc<str>,
    pub(crate) frame_id: Option<Arc<str>>,
    pub(crate) data: Arc<str>,
}

/// What an item holds. The name cannot say this, because Mapier may give an event any name.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Event,
    Verdict,
    Gap,
}

impl Content {
    pub(crate) fn of_gap(gap: Gap) -> Self {
        Self {
            kind: Kind::Gap,
            data: json(&gap).into(),
            ..Self::default()
        }
    }

    /// The length of its texts in bytes.
    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.frame_id.as_deref().map_or(0, str::len) + self.data.len()
    }

    pub(super) fn decode(row: &mut Row) -> Result<Self, LedgerError> {
        Ok(Self {
            kind: match &*row.take::<Arc<str>>("kind")? {
                "verdict" => Kind::Verdict,
                "gap" => Kind::Gap,
                _ => Kind::Event,
            },
            name: row.take("name")?,
            frame_id: row.take("frame_id")?,
            data: String::from_utf8_lossy(&row.take::<Arc<[u8]>>("data")?).into(),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Pending,
    Parked,
    Done,
}

/// An item that is to be stored, unless its queue has had it.
pub(crate) struct NewItem {
    pub(crate) account: AccountId,
    pub(crate) queue: Arc<str>,
    /// With `occurrence`, the same for every worker that hears the event.
    pub(crate) fingerprint: Arc<str>,
    pub(crate) occurrence: i64,
    pub(crate) event_id: Arc<str>,
    pub(crate) order_key: Option<Arc<str>>,
    pub(crate) state: State,
    pub(crate) stored_at: Stamp,
    pub(crate) due_at: Stamp,
    pub(crate) tries: u32,
    pub(crate) content: Content,
}

/// A stored item.
pub(crate) struct Item {
    pub(crate) row: i64,
    pub(crate) event_id: String,
    pub(crate) stored_at: Stamp,
    pub(crate) tries: u32,
    pub(crate) is_parked: bool,
    pub(crate) content: Content,
}

/// One account's queue.
#[derive(Clone)]
pub(crate) struct QueueName {
    pub(crate) account: AccountId,
    pub(crate) queue: Arc<str>,
}

/// How the holder of a lease ends or extends it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeaseUpdate {
    Acknowledge,
    Renew(Duration),
    RetryAfter(Duration),
    /// The same, and the item no longer holds up those with its order key.
    StepAside(Duration),
    /// The item was not tried, so the lease does not count as a try.
    GiveBack,
}

pub(crate) fn event_id(parts: &[&str]) -> Arc<str> {
    format!("evt_{}", digest(parts)).into()
}

/// Workers that see one gap may differ on when it ended, but not on when it began.
pub(crate) fn gap_fingerprint(from: Stamp) -> Arc<str> {
    event_id(&["\ngap", &from.0.to_string()])
}

/// Items with the same value keep their order.
pub(crate) fn order_key(value: &serde_json::Value) -> Arc<str> {
    digest(&[&value.to_string()]).into()
}

pub(super) fn bytes(text: &Arc<str>) -> Arc<[u8]> {
    Arc::clone(text).into()
}

pub(crate) fn insert(items: &[NewItem], now: Stamp) -> Statement {
    Statement::new(INSERT, fields! { changed_at: now }).for_each(items.iter().map(|item| {
        fields! {
            account: item.account,
            queue: item.queue,
            fingerprint: item.fingerprint,
            occurrence: item.occurrence,
            event_id: item.event_id,
            order_key: item.order_key,
            state: match item.state {
                State::Pending => "pending",
                State::Parked => "parked",
                State::Done => "done",
            },
            stored_at: item.stored_at,
            due_at: item.due_at,
            tries: item.tries,
            kind: match item.content.kind {
                Kind::Event => "event",
                Kind::Verdict => "verdict",
                Kind::Gap => "gap",
            },
            name: item.content.name,
            frame_id: item.content.frame_id,
            data: bytes(&item.content.data),
        }
    }))
}

pub(crate) fn verdict_content(record: &Record) -> Content {
    Content {
        kind: Kind::Verdict,
        name: Arc::clone(&record.key),
        frame_id: None,
        data: json(record).into(),
    }
}

/// Puts each verdict in the account's queues that take verdicts, if the row's own write has taken effect.
pub(super) fn insert_verdicts<'a>(records: impl Iterator<Item = &'a Record>) -> Statement {
    Statement::new(
        "INSERT INTO mapier_items (account, queue, fingerprint, occurrence, event_id, state, stored_at,
            changed_at, due_at, tries, kind, name, data, order_key)
         SELECT :account, feed.queue, :event_id, 0, :event_id, 'pending', :at, :at, :at, 0, 'verdict',
            :key, :data, CASE WHEN feed.order_by IS NOT NULL THEN :order_key END
         FROM {input,} (
            SELECT account, queue, max(order_by) AS order_by, max(lapses_at) AS lapses_at
            FROM mapier_subscriptions WHERE source IN ('verdicts', 'activity') GROUP BY account, queue) feed
         WHERE feed.account = :account AND (feed.lapses_at IS NULL OR feed.lapses_at > :at) AND :version = (
             SELECT version FROM mapier_commands WHERE key = :key AND account = :account)
         ON CONFLICT DO NOTHING",
        [],
    )
    .for_each(records.map(|record| {
        let [revision, version] = [record.revision.into(), record.version].map(|it: i64| it.to_string());
        fields! {
            account: record.account,
            key: record.key,
            order_key: (record.request.conversation.as_deref()).map(|id| order_key(&id.into())),
            version: record.version,
            event_id: event_id(&["verdict", &record.key, &revision, &version]),
            at: record.all_tries().filter_map(|one| Some(one.closed.as_ref()?.at)).max(),
            data: bytes(&verdict_content(record).data),
        }
    }))
}

/// For identical events without an id, which are told apart by counting. For each fingerprint it
/// gives the `last` occurrence that is stored, and the `first` one that comes after a given
/// occurrence and was stored since a given time.
pub(crate) fn select_occurrences(
    account: AccountId,
    asked: impl Iterator<Item = (Arc<str>, i64, Stamp)>,
) -> Statement {
    Statement::new(
        "SELECT :fingerprint AS fingerprint,
            (SELECT max(occurrence) FROM mapier_items WHERE account = :account AND fingerprint = :fingerprint) AS last,
            (SELECT min(occurrence) FROM mapier_items WHERE account = :account AND fingerprint = :fingerprint
               AND occurrence > :after AND stored_at >= :since) AS first",
        fields! { account: account },
    )
    .for_each(asked.map(|(fingerprint, after, since)| fields! { fingerprint: fingerprint, after: after, since: since }))
}

/// A request for the items that are due.
pub(crate) struct Lease {
    pub(crate) queue: QueueName,
    pub(crate) worker: WorkerId,
    pub(crate) limit: usize,
    pub(crate) term: Duration,
    pub(crate) max_tries: Option<u32>,
}

impl Lease {
    /// Leases the oldest items, or parks those that have had their tries. Returns the lease's number,
    /// and where the items will be. If the script runs twice, it takes nothing more the second time.
    ///
    /// An ordered item waits while an older one with its order key is pending, or a newer one is
    /// leased. These are two checks, so that neither reads all the items with that key.
    pub(crate) fn take(&self, script: &mut Script, now: Stamp) -> (i64, Output) {
        let lease = unique_number();
        script.write(Statement::new(
            concat!("UPDATE mapier_items SET worker = :worker, lease = :lease, changed_at = :now, due_at = :until,
                state = CASE WHEN tries >= :max_tries THEN 'parked' ELSE 'pending' END,
                tries = CASE WHEN tries >= :max_tries THEN tries ELSE tries + 1 END
             WHERE NOT EXISTS (SELECT 1 FROM mapier_items WHERE lease = :lease) AND id IN (
                SELECT id FROM (
                    SELECT id, sum(size) OVER (ORDER BY due_at, id) - size AS bytes_before FROM (
                        SELECT id, due_at, ", content_size!(), " AS size FROM mapier_items i
                        WHERE account = :account AND queue = :queue AND state = 'pending' AND due_at <= :now
                          AND (order_key IS NULL OR (NOT EXISTS (
                              SELECT 1 FROM mapier_items same
                              WHERE same.account = i.account AND same.queue = i.queue
                                AND same.order_key = i.order_key AND same.state = 'pending' AND same.id < i.id
                          ) AND order_key NOT IN (
                              SELECT order_key FROM mapier_items
                              WHERE lease IS NOT NULL AND account + 0 = :account AND queue = :queue
                                AND order_key IS NOT NULL AND state || '' = 'pending' AND due_at > :now)))
                        ORDER BY due_at, id LIMIT :limit {FOR UPDATE SKIP LOCKED}
                    ) due
                ) sized WHERE bytes_before < :bytes)"),
            fields! {
                account: self.queue.account,
                queue: self.queue.queue,
                worker: self.worker,
                lease: lease,
                now: now,
                until: now + self.term,
                max_tries: self.max_tries,
                limit: self.limit,
                bytes: LOAD_BYTES,
            },
        ));
        let taken = script.read(Statement::new(
            "SELECT id, event_id, stored_at, tries, state, kind, name, frame_id, data
             FROM mapier_items WHERE lease = :lease",
            fields! { lease: lease },
        ));
        (lease, taken)
    }
}

/// Oldest first.
pub(crate) fn decode(rows: Vec<Row>) -> Result<Vec<Item>, LedgerError> {
    let decode = |mut row: Row| {
        Ok(Item {
            row: row.take("id")?,
            event_id: row.take("event_id")?,
            stored_at: row.take("stored_at")?,
            tries: row.take("tries")?,
            is_parked: &*row.take::<Arc<str>>("state")? == "parked",
            content: Content::decode(&mut row)?,
        })
    };
    let mut items = rows
        .into_iter()
        .map(decode)
        .collect::<Result<Vec<_>, LedgerError>>()?;
    items.sort_by_key(|item| item.row);
    Ok(items)
}

/// Writes updates, each given with its item's row id and lease. The output names those whose lease
/// was still held. An acknowledgement counts even without the lease, because the work is done.
pub(crate) fn update_leases(
    script: &mut Script,
    updates: &[(i64, i64, LeaseUpdate)],
    now: Stamp,
) -> Output {
    let rows = updates.iter().map(|(id, lease, update)| {
        let (wait, keeps_lease) = match *update {
            LeaseUpdate::Acknowledge | LeaseUpdate::GiveBack => (Duration::ZERO, false),
            LeaseUpdate::Renew(term) => (term, true),
            LeaseUpdate::RetryAfter(delay) | LeaseUpdate::StepAside(delay) => (delay, false),
        };
        fields! {
            id: *id,
            lease: *lease,
            due_at: now + wait,
            keeps_lease: keeps_lease,
            leaves_order: matches!(update, LeaseUpdate::StepAside(_)),
            was_untried: *update == LeaseUpdate::GiveBack,
        }
    });
    let update = Statement::new(
        "UPDATE mapier_items SET changed_at = :now, due_at = :due_at,
            order_key = CASE WHEN :leaves_order THEN NULL ELSE order_key END,
            tries = CASE WHEN :was_untried THEN tries - 1 ELSE tries END,
            worker = CASE WHEN :keeps_lease THEN worker END, lease = CASE WHEN :keeps_lease THEN lease END
         {FROM input} WHERE id IN (:id) AND lease + 0 = :lease AND state || '' = 'pending'",
        fields! { now: now },
    );
    let held = script.write(update.for_each(rows).reporting_changes());
    let done = updates
        .iter()
        .filter(|(.., update)| *update == LeaseUpdate::Acknowledge);
    let erase = Statement::new(
        "UPDATE mapier_items SET state = 'done', changed_at = :now, worker = NULL, lease = NULL,
            order_key = NULL, name = '', frame_id = NULL, data = :nothing
         {FROM input} WHERE id IN (:id) AND state <> 'done'",
        fields! { now: now, nothing: bytes(&Arc::default()) },
    );
    script.write(erase.for_each(done.map(|(id, ..)| fields! { id: *id })));
    held
}

pub(crate) fn select_parked(queue: &QueueName, limit: usize) -> Statement {
    Statement::new(
        concat!(
            "SELECT i.id, event_id, stored_at, tries, state, kind, name, frame_id, data FROM (
                SELECT id, sum(size) OVER (ORDER BY changed_at, id) - size AS bytes_before FROM (
                    SELECT id, changed_at, ", content_size!(), " AS size FROM mapier_items
                    WHERE state <> 'pending' AND state = 'parked' AND account = :account AND queue = :queue
                    ORDER BY changed_at LIMIT :limit) page
             ) sized CROSS JOIN mapier_items i WHERE i.id = sized.id AND bytes_before < :bytes"
        ),
        fields! { account: queue.account, queue: queue.queue, limit: limit, bytes: LOAD_BYTES },
    )
}

/// Offers a parked item again in one queue or in all, with a fresh count of tries. Gives a row if
/// there was one.
pub(crate) fn unpark(
    account: AccountId,
    queue: Option<&Arc<str>>,
    event_id: &str,
    now: Stamp,
) -> Statement {
    Statement::new(
        "UPDATE mapier_items SET state = 'pending', tries = 0, worker = NULL, lease = NULL,
            changed_at = :now, due_at = :now
         WHERE state <> 'pending' AND state = 'parked' AND account = :account AND event_id = :event_id
           AND queue = coalesce(:queue, queue)
         RETURNING id",
        fields! { account: account, queue: queue.cloned(), event_id: event_id.to_owned(), now: now },
    )
}

/// Offers again, in their old place, the items of workers that have no row.
pub(crate) fn release_abandoned(now: Stamp) -> Statement {
    Statement::new(
        "UPDATE mapier_items SET worker = NULL, lease = NULL,
            due_at = CASE WHEN stored_at < :now THEN stored_at ELSE :now END
         WHERE id IN (
            SELECT id FROM mapier_items WHERE lease IS NOT NULL AND worker NOT IN (SELECT id FROM mapier_workers)
            {ORDER BY lease FOR UPDATE SKIP LOCKED})",
        fields! { now: now },
    )
}

/// Deletes finished items that are old enough, and gives a row for each. It also makes those items
/// due whose times lie ahead because the clock was set back.
pub(crate) fn clean_up(script: &mut Script, account: AccountId, now: Stamp) -> Output {
    script.write(Statement::new(
        "UPDATE mapier_items SET changed_at = :now, due_at = :now WHERE id IN (
            SELECT id FROM mapier_items
            WHERE account = :account AND state = 'pending' AND due_at > :latest AND changed_at > :latest
            {FOR UPDATE SKIP LOCKED})",
        fields! { account: account, now: now, latest: now + 10 * CLOCK_SLACK },
    ));
    script.write(Statement::new(
        "DELETE FROM mapier_items WHERE id IN (
            SELECT id FROM mapier_items WHERE state <> 'pending' AND state = 'done' AND changed_at < :before
            {ORDER BY changed_at} LIMIT :limit {FOR UPDATE SKIP LOCKED})
         RETURNING id",
        fields! { before: now - FINISHED_RETENTION, limit: DELETED_AT_ONCE },
    ))
}
