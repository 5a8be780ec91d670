//! The tables `mapier_event_logs` and `mapier_events`: an account's activity in one order.
//!
//! Workers store events, verdicts and gaps as items of the queue [`QUEUE`], and take no lock for
//! that. Whoever reads the log [appends](append) those items to it.

use std::sync::Arc;
use std::time::Duration;

use super::LOAD_BYTES;
use super::items::{self, Content, NewItem, State, content_size};
use crate::database::{Row, Script, Statement, fields};
use crate::key::unique_number;
use crate::record::AccountId;
use crate::stamp::Stamp;
use crate::{Gap, LedgerError};

/// It cannot clash with other queues' names, which are hashes. The SQL has it as a literal, so that
/// the partial index is used.
pub(crate) const QUEUE: &str = "log";
/// How many events one script appends or reads at most.
const PAGE: usize = 2000;
/// How many events one script erases.
const ERASED_AT_ONCE: usize = 50_000;

const APPEND: &str = concat!("
    INSERT INTO mapier_events (account, number, item, stored_at, expires_at, kind, name, frame_id, data)
    SELECT :account,
        (SELECT last_number FROM mapier_event_logs WHERE account = :account) + row_number() OVER (ORDER BY i.id),
        i.id, i.stored_at, :expires_at, i.kind, i.name, i.frame_id, i.data
    FROM (
        SELECT id, sum(size) OVER (ORDER BY id) - size AS bytes_before FROM (
            SELECT id, ", content_size!(), " AS size FROM mapier_items
            WHERE account = :account AND state = 'pending' AND queue = 'log' ORDER BY id LIMIT :limit) page
    ) sized CROSS JOIN mapier_items i WHERE i.id = sized.id AND bytes_before < :bytes");

/// The items stay, without their content, so that a slower listener's copy is not logged again.
const FINISH_ITEMS: &str = "
    UPDATE mapier_items SET state = 'done', changed_at = :now, name = '', frame_id = NULL, data = :nothing
    WHERE id IN (
        SELECT item FROM mapier_events WHERE account = :account
          AND number > (SELECT last_number FROM mapier_event_logs WHERE account = :account))";

const COUNT: &str = "
    UPDATE mapier_event_logs SET last_number = coalesce(
        (SELECT max(number) FROM mapier_events WHERE account = :account AND number > last_number), last_number)
    WHERE account = :account";

/// A log's counter row.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) log: u64,
    pub(crate) last_number: u64,
    pub(crate) held_at: Stamp,
    pub(crate) lapses_at: Stamp,
    /// Whether items wait to be appended.
    pub(crate) has_pending: bool,
}

/// Makes the account's log, unless it has one.
pub(crate) fn create(account: AccountId, now: Stamp, retain: Duration) -> Statement {
    Statement::new(
        "INSERT INTO mapier_event_logs (account, log, last_number, held_at, lapses_at)
         VALUES (:account, :log, 0, :now, :lapses_at) ON CONFLICT DO NOTHING",
        fields! { account: account, log: unique_number() >> 15, now: now, lapses_at: now + retain },
    )
}

/// Keeps the log going until `lapses_at`. If it has lapsed, the time since it was last held becomes
/// a gap: nothing was stored after the lapse, and what was stored before it may be erased.
pub(crate) fn renew(
    script: &mut Script,
    account: AccountId,
    head: &Head,
    now: Stamp,
    lapses_at: Stamp,
) {
    script.write(Statement::new(
        "UPDATE mapier_event_logs SET held_at = :now, lapses_at = :lapses_at WHERE account = :account",
        fields! { account: account, now: now, lapses_at: lapses_at },
    ));
    if head.lapses_at < now {
        let fingerprint = items::gap_fingerprint(head.held_at);
        let gap = NewItem {
            account,
            queue: QUEUE.into(),
            event_id: Arc::clone(&fingerprint),
            fingerprint,
            occurrence: 0,
            order_key: None,
            state: State::Pending,
            stored_at: now,
            due_at: now,
            tries: 0,
            content: Content::of_gap(Gap {
                from: head.held_at.into(),
                to: now.into(),
            }),
        };
        script.write(items::insert(&[gap], now));
    }
}

/// Numbers the oldest pending items, and moves them to the log. Running it twice is harmless.
pub(crate) fn append(script: &mut Script, account: AccountId, now: Stamp, retain: Duration) {
    // Takes the row's lock. Each later statement sees all that the last holder has committed.
    script.write(Statement::new(
        "UPDATE mapier_event_logs SET last_number = last_number WHERE account = :account",
        fields! { account: account },
    ));
    script.write(Statement::new(
        APPEND,
        fields! { account: account, expires_at: now + retain, limit: PAGE, bytes: LOAD_BYTES },
    ));
    script.write(Statement::new(
        FINISH_ITEMS,
        fields! { account: account, now: now, nothing: items::bytes(&Arc::default()) },
    ));
    script.write(Statement::new(COUNT, fields! { account: account }));
}

/// Erases the events that are past their age, in every account.
pub(crate) fn erase_expired(now: Stamp) -> Statement {
    Statement::new(
        "DELETE FROM mapier_events WHERE (account, number) IN (
            SELECT account, number FROM mapier_events WHERE expires_at < :now
            ORDER BY expires_at LIMIT :limit {FOR UPDATE SKIP LOCKED})",
        fields! { now: now, limit: ERASED_AT_ONCE },
    )
}

/// Erases the items and expired events of logs that no process renews any more. Any long-running
/// worker does this.
pub(crate) fn erase_if_lapsed(script: &mut Script, now: Stamp) {
    // The lock keeps out a gateway that is renewing the log right now. The last condition keeps the
    // items of one that has subscribed again but not yet renewed the log.
    script.write(Statement::new(
        "DELETE FROM mapier_items WHERE id IN (
            SELECT i.id FROM mapier_event_logs l CROSS JOIN mapier_items i
            WHERE l.lapses_at < :now AND i.account = l.account AND i.state = 'pending' AND i.queue = 'log'
              AND NOT EXISTS (SELECT 1 FROM mapier_subscriptions s
                  WHERE s.account = l.account AND s.queue = 'log' AND s.lapses_at > :now)
            LIMIT :limit {FOR UPDATE SKIP LOCKED})",
        fields! { now: now, limit: ERASED_AT_ONCE },
    ));
    script.write(erase_expired(now));
}

pub(crate) fn select_head(account: AccountId) -> Statement {
    Statement::new(
        "SELECT log, last_number, held_at, lapses_at, (
            SELECT min(id) FROM mapier_items WHERE account = :account AND state = 'pending' AND queue = 'log'
         ) IS NOT NULL AS has_pending
         FROM mapier_event_logs WHERE account = :account",
        fields! { account: account },
    )
}

pub(crate) fn decode_head(mut row: Row) -> Result<Head, LedgerError> {
    Ok(Head {
        log: row.take("log")?,
        last_number: row.take("last_number")?,
        held_at: row.take("held_at")?,
        lapses_at: row.take("lapses_at")?,
        has_pending: row.take("has_pending")?,
    })
}

/// The events after a number, in order: at least one, and no further one once there are `bytes`.
pub(crate) fn select_page(account: AccountId, after: u64, bytes: usize) -> Statement {
    let after = i64::try_from(after).unwrap_or(i64::MAX);
    Statement::new(
        concat!("SELECT e.number, e.stored_at, e.kind, e.name, e.frame_id, e.data FROM (
            SELECT number, sum(size) OVER (ORDER BY number) - size AS bytes_before FROM (
                SELECT number, ", content_size!(), " AS size FROM mapier_events
                WHERE account = :account AND number > :after ORDER BY number LIMIT :limit) page
         ) sized CROSS JOIN mapier_events e
         WHERE e.account = :account AND e.number = sized.number AND bytes_before < :bytes ORDER BY e.number"),
        fields! { account: account, after: after, limit: PAGE, bytes: bytes },
    )
}

/// An event's number, when it was stored, and its content.
pub(crate) fn decode_event(mut row: Row) -> Result<(u64, Stamp, Content), LedgerError> {
    Ok((
        row.take("number")?,
        row.take("stored_at")?,
        Content::decode(&mut row)?,
    ))
}
