//! The tables `mapier_workers` and `mapier_pace`: who is running, and how they share the window.

use std::sync::Arc;
use std::time::Duration;

use crate::LedgerError;
use crate::database::{Row, Statement, fields};
use crate::listeners::LEASE;
use crate::pacer::{Demand, Pace, Pause, PauseState, Window};
use crate::record::{AccountId, WorkerId};
use crate::stamp::Stamp;

/// How long a silent worker keeps its row, and with it the items that it has leased. That is longer
/// than it keeps its commands, because an item that is offered again is also handled again.
const GONE_AFTER: Duration = Duration::from_secs(10);

/// The contents of a worker's row.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Report {
    pub(crate) demand: Demand,
    pub(crate) serves_outbox: bool,
    pub(crate) needs_lane: bool,
}

pub(crate) fn renew(account: AccountId, report: &Report, now: Stamp) -> Statement {
    Statement::new(
        "INSERT INTO mapier_workers
            (id, account, seen_at, serves_outbox, needs_lane, under_way, singles, batch_rows, waiting_since)
         VALUES (:id, :account, :now, :serves_outbox, :needs_lane, :under_way, :singles, :batch_rows, :waiting_since)
         ON CONFLICT (id) DO UPDATE SET seen_at = :now, needs_lane = :needs_lane, under_way = :under_way,
            singles = :singles, batch_rows = :batch_rows, waiting_since = :waiting_since",
        fields! {
            id: report.demand.worker,
            account: account,
            now: now,
            serves_outbox: report.serves_outbox,
            needs_lane: report.needs_lane,
            under_way: report.demand.under_way,
            singles: report.demand.singles,
            batch_rows: report.demand.batch_rows,
            waiting_since: report.demand.waiting_since,
        },
    )
    // If this is lost, the lease only ends sooner.
    .without_sync()
}

pub(crate) fn delete(worker: WorkerId) -> Statement {
    Statement::new(
        "DELETE FROM mapier_workers WHERE id = :id",
        fields! { id: worker },
    )
}

/// A time far ahead of the clock is from before the clock was set back.
pub(crate) fn delete_gone(now: Stamp) -> Statement {
    Statement::new(
        "DELETE FROM mapier_workers WHERE id IN (
            SELECT id FROM mapier_workers WHERE seen_at < :earliest OR seen_at > :latest {FOR UPDATE SKIP LOCKED})",
        fields! { earliest: now - GONE_AFTER, latest: now + GONE_AFTER },
    )
}

/// Gives a row if some worker of the account has not been seen since `silent_since`.
pub(crate) fn select_silent(account: AccountId, silent_since: Stamp) -> Statement {
    Statement::new(
        "SELECT id FROM mapier_workers WHERE account = :account AND seen_at <= :silent_since LIMIT 1",
        fields! { account: account, silent_since: silent_since },
    )
}

/// Gives a row if another worker has a lease that it has not renewed since `since`.
pub(crate) fn select_unconfirmed(
    account: AccountId,
    me: WorkerId,
    since: Stamp,
    now: Stamp,
) -> Statement {
    Statement::new(
        "SELECT id FROM mapier_workers w WHERE account = :account AND id <> :me
           AND seen_at > :expired AND seen_at < :since
           AND EXISTS (SELECT 1 FROM mapier_commands WHERE owner = w.id) LIMIT 1",
        fields! { account: account, me: me, since: since, expired: now - LEASE },
    )
}

/// Gives a row if another running worker has no lane of its own.
pub(crate) fn select_relying(account: AccountId, me: WorkerId, now: Stamp) -> Statement {
    Statement::new(
        "SELECT id FROM mapier_workers
         WHERE account = :account AND seen_at > :expired AND id <> :me AND needs_lane LIMIT 1",
        fields! { account: account, me: me, expired: now - LEASE },
    )
}

/// The other running workers that use or want room in the window.
pub(crate) fn select_demands(account: AccountId, me: WorkerId, now: Stamp) -> Statement {
    Statement::new(
        "SELECT id, under_way, singles, batch_rows, waiting_since FROM mapier_workers
         WHERE account = :account AND seen_at > :expired AND seen_at < :latest AND id <> :me
           AND under_way + singles + batch_rows > 0",
        fields! { account: account, me: me, expired: now - LEASE, latest: now + LEASE },
    )
}

pub(crate) fn decode_demand(mut row: Row) -> Result<Demand, LedgerError> {
    Ok(Demand {
        worker: row.take("id")?,
        under_way: row.take("under_way")?,
        singles: row.take("singles")?,
        batch_rows: row.take("batch_rows")?,
        waiting_since: row.take("waiting_since")?,
    })
}

/// The last write wins. A worker with newer values sees that they were overwritten, and writes them
/// again.
pub(crate) fn store_pace(account: AccountId, pace: &Pace) -> Statement {
    let (window, pause) = (&pace.window, pace.pause.pause.as_ref());
    Statement::new(
        "INSERT INTO mapier_pace (account, window_size, quickest_micros, quickest_since, measured_at,
            pause_cause, pause_is_of_line, probes, wait_micros, pause_changed_at)
         VALUES (:account, :size, :quickest, :quickest_since, :measured_at, :cause, :is_of_line, :probes,
            :wait, :changed_at)
         ON CONFLICT (account) DO UPDATE SET window_size = :size, quickest_micros = :quickest,
            quickest_since = :quickest_since, measured_at = :measured_at, pause_cause = :cause,
            pause_is_of_line = :is_of_line, probes = :probes, wait_micros = :wait, pause_changed_at = :changed_at",
        fields! {
            account: account,
            size: window.size,
            quickest: window.quickest,
            quickest_since: window.quickest_since,
            measured_at: window.measured_at,
            cause: pause.map(|pause| Arc::clone(&pause.cause)),
            is_of_line: pause.is_some_and(|pause| pause.is_of_line),
            probes: pause.map_or(0, |pause| pause.probes),
            wait: pause.map_or(Duration::ZERO, |pause| pause.wait),
            changed_at: pace.pause.changed_at,
        },
    )
    // If this is lost, the workers still have their own copies.
    .without_sync()
}

pub(crate) fn select_pace(account: AccountId) -> Statement {
    Statement::new(
        "SELECT * FROM mapier_pace WHERE account = :account",
        fields! { account: account },
    )
}

pub(crate) fn decode_pace(mut row: Row) -> Result<Pace, LedgerError> {
    let window = Window {
        size: row.take("window_size")?,
        quickest: row.take("quickest_micros")?,
        quickest_since: row.take("quickest_since")?,
        measured_at: row.take("measured_at")?,
    };
    let pause = match row.take("pause_cause")? {
        None => None,
        Some(cause) => Some(Pause {
            cause,
            is_of_line: row.take("pause_is_of_line")?,
            probes: row.take("probes")?,
            wait: row.take("wait_micros")?,
        }),
    };
    let pause = PauseState {
        pause,
        changed_at: row.take("pause_changed_at")?,
    };
    Ok(Pace { window, pause })
}
