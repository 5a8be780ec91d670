//! The tables `mapier_listeners` and `mapier_coverage`: which workers hold the stream open, and
//! when any had a lane up.

use crate::LedgerError;
use crate::coverage::{RECENT_SPANS, Span};
use crate::database::{Row, Script, Statement, Value, fields};
use crate::listeners::{LEASE, Listener, PLACES};
use crate::record::AccountId;
use crate::stamp::Stamp;

fn columns(account: AccountId, listener: &Listener) -> [(&'static str, Value); 6] {
    fields! {
        account: account,
        worker: listener.worker,
        since: listener.since,
        heard_until: listener.heard_until,
        has_lane: listener.has_lane,
        is_leaving: listener.is_leaving,
    }
}

/// Takes a place that is free, has lapsed or is being left, unless the worker has one.
pub(crate) fn take_place(script: &mut Script, account: AccountId, listener: &Listener) {
    for place in PLACES {
        let lease = fields! { place: place, expired: listener.since - LEASE, latest: listener.since + LEASE };
        script.write(Statement::new(
            "INSERT INTO mapier_listeners AS held (account, place, worker, since, heard_until, has_lane, is_leaving)
             SELECT :account, :place, :worker, :since, :heard_until, :has_lane, :is_leaving
             WHERE NOT EXISTS (
                 SELECT 1 FROM mapier_listeners WHERE account = :account AND (worker = :worker OR (
                     place = :place AND NOT is_leaving AND heard_until > :expired AND heard_until < :latest)))
             ON CONFLICT (account, place) DO UPDATE SET worker = :worker, since = :since,
                 heard_until = :heard_until, has_lane = :has_lane, is_leaving = :is_leaving
             WHERE held.is_leaving OR held.heard_until <= :expired OR held.heard_until >= :latest",
            columns(account, listener).into_iter().chain(lease),
        ));
    }
}

/// Does nothing if the worker has no place.
pub(crate) fn renew_place(account: AccountId, listener: &Listener) -> Statement {
    Statement::new(
        "UPDATE mapier_listeners SET heard_until = :heard_until, has_lane = :has_lane, is_leaving = :is_leaving
         WHERE account = :account AND worker = :worker",
        columns(account, listener),
    )
}

pub(crate) fn select_places(account: AccountId) -> Statement {
    Statement::new(
        "SELECT worker, since, heard_until, has_lane, is_leaving FROM mapier_listeners WHERE account = :account",
        fields! { account: account },
    )
}

pub(crate) fn decode_listener(mut row: Row) -> Result<Listener, LedgerError> {
    Ok(Listener {
        worker: row.take("worker")?,
        since: row.take("since")?,
        heard_until: row.take("heard_until")?,
        has_lane: row.take("has_lane")?,
        is_leaving: row.take("is_leaving")?,
    })
}

pub(crate) fn store_spans(account: AccountId, spans: impl Iterator<Item = Span>) -> Statement {
    Statement::new(
        "INSERT INTO mapier_coverage (id, account, may_listen, started_at, ended_at, is_open)
         SELECT :id, :account, :may_listen, :started_at, :ended_at, :is_open {FROM input} WHERE true
         ON CONFLICT (id) DO UPDATE SET ended_at = excluded.ended_at, is_open = excluded.is_open",
        fields! { account: account },
    )
    .for_each(spans.map(|span| {
        fields! {
            id: span.id,
            may_listen: span.may_listen,
            started_at: span.started_at,
            ended_at: span.ended_at,
            is_open: span.is_open,
        }
    }))
}

/// The most recent spans of each kind of worker.
pub(crate) fn select_spans(account: AccountId) -> Statement {
    Statement::new(
        "SELECT * FROM (SELECT * FROM mapier_coverage WHERE account = :account AND may_listen = true
                        ORDER BY ended_at DESC LIMIT :recent) long_running
         UNION ALL
         SELECT * FROM (SELECT * FROM mapier_coverage WHERE account = :account AND may_listen = false
                        ORDER BY ended_at DESC LIMIT :recent) short_lived",
        fields! { account: account, recent: RECENT_SPANS },
    )
}

pub(crate) fn decode_span(mut row: Row) -> Result<Span, LedgerError> {
    Ok(Span {
        id: row.take("id")?,
        may_listen: row.take("may_listen")?,
        started_at: row.take("started_at")?,
        ended_at: row.take("ended_at")?,
        is_open: row.take("is_open")?,
    })
}

/// Deletes the old spans of one kind of worker, and those that lie ahead because the clock was set
/// back.
pub(crate) fn delete_old_spans(account: AccountId, may_listen: bool, now: Stamp) -> Statement {
    Statement::new(
        "DELETE FROM mapier_coverage WHERE id IN (
            SELECT id FROM mapier_coverage WHERE account = :account AND may_listen = :may_listen
              AND (started_at > :latest OR ended_at < (
                  SELECT ended_at FROM mapier_coverage WHERE account = :account AND may_listen = :may_listen
                  ORDER BY ended_at DESC LIMIT 1 OFFSET :recent))
            {FOR UPDATE SKIP LOCKED})",
        fields! { account: account, may_listen: may_listen, recent: RECENT_SPANS, latest: now + LEASE },
    )
}
