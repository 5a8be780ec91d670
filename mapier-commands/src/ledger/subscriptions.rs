//! The table `mapier_subscriptions`: what is to be stored in which durable queue.

use std::sync::Arc;
use std::time::Duration;

use super::columns::{from_json, json};
use super::items::{Content, Kind};
use crate::LedgerError;
use crate::database::{Row, Script, Statement, fields};
use crate::key::digest;
use crate::record::{AccountId, WorkerId};
use crate::stamp::Stamp;

/// How long events are still stored, by default, for a subscriber that is away.
const GRACE: Duration = Duration::from_secs(24 * 3600);
/// A running worker renews its subscriptions well within this time.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

/// A queue, and what goes into it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QueueSpec {
    pub(crate) queue: Arc<str>,
    pub(crate) source: Source,
    /// A JSON Pointer. Of the items with one value there, only the oldest is offered.
    pub(crate) order_by: Option<String>,
    /// How long items are still stored after its subscriber has stopped. The queue of verdicts has
    /// no such limit.
    pub(crate) grace: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Verdicts,
    /// The inbound messages that can be decoded.
    Messages,
    /// The events with these names, or all.
    Events(Option<Vec<String>>),
    /// Every event, verdict and gap.
    Activity,
}

impl QueueSpec {
    pub(crate) fn new(name: &str, source: Source) -> Self {
        Self {
            queue: digest(&[name])[..12].into(),
            source,
            order_by: None,
            grace: GRACE,
        }
    }

    pub(crate) fn verdicts() -> Self {
        Self::new("verdicts", Source::Verdicts)
    }

    pub(crate) fn takes(&self, content: &Content) -> bool {
        let name = &*content.name;
        match &self.source {
            Source::Activity => true,
            _ if content.kind != Kind::Event => false,
            Source::Verdicts => false,
            Source::Messages => name == "message",
            Source::Events(names) => names
                .as_ref()
                .is_none_or(|names| names.iter().any(|it| it == name)),
        }
    }
}

/// Enters or renews a worker's subscriptions, which replace those of workers that are gone.
pub(crate) fn renew(
    script: &mut Script,
    account: AccountId,
    worker: WorkerId,
    specs: &[QueueSpec],
    now: Stamp,
) {
    renew_until(script, account, worker, specs, now + RENEWAL_MARGIN);
}

/// The same as [`renew`], with the grace period starting at `until`.
pub(crate) fn renew_until(
    script: &mut Script,
    account: AccountId,
    worker: WorkerId,
    specs: &[QueueSpec],
    until: Stamp,
) {
    script.write(insert(
        account,
        worker,
        specs.iter().map(|spec| (spec, until)),
    ));
    script.write(delete_inactive(account, worker, specs, false));
}

pub(super) fn insert<'a>(
    account: AccountId,
    worker: WorkerId,
    specs: impl Iterator<Item = (&'a QueueSpec, Stamp)>,
) -> Statement {
    Statement::new(
        "INSERT INTO mapier_subscriptions (account, queue, worker, source, names, order_by, lapses_at)
         SELECT :account, :queue, :worker, :source, :names, :order_by, :lapses_at {FROM input} WHERE true
         ON CONFLICT (account, queue, worker) DO UPDATE SET source = excluded.source,
            names = excluded.names, order_by = excluded.order_by, lapses_at = excluded.lapses_at",
        fields! { account: account, worker: worker },
    )
    .for_each(specs.map(|(spec, held_at)| {
        let (source, names) = match &spec.source {
            Source::Verdicts => ("verdicts", None),
            Source::Messages => ("messages", None),
            Source::Events(names) => ("events", names.as_ref().map(json)),
            Source::Activity => ("activity", None),
        };
        let lapses_at = (spec.source != Source::Verdicts).then_some(held_at + spec.grace);
        fields! { queue: spec.queue, source: source, names: names, order_by: spec.order_by, lapses_at: lapses_at }
    }))
}

/// Deletes the subscriptions to these queues that no running worker holds, and perhaps `worker`'s own.
pub(crate) fn delete_inactive(
    account: AccountId,
    worker: WorkerId,
    specs: &[QueueSpec],
    own_too: bool,
) -> Statement {
    Statement::new(
        "DELETE FROM mapier_subscriptions {USING input} WHERE account = :account AND queue = :queue
           AND CASE WHEN worker = :worker THEN :own_too ELSE worker NOT IN (SELECT id FROM mapier_workers) END",
        fields! { account: account, worker: worker, own_too: own_too },
    )
    .for_each(specs.iter().map(|spec| fields! { queue: spec.queue }))
}

pub(crate) fn select(account: AccountId) -> Statement {
    Statement::new(
        "SELECT queue, source, names, order_by, max(lapses_at) AS lapses_at FROM mapier_subscriptions
         WHERE account = :account GROUP BY queue, source, names, order_by",
        fields! { account: account },
    )
}

/// The subscriptions that have not lapsed, sorted by queue. Within a queue, an ordered one comes
/// first.
pub(crate) fn decode(rows: Vec<Row>, now: Stamp) -> Vec<QueueSpec> {
    let decode = |mut row: Row| -> Result<Option<QueueSpec>, LedgerError> {
        let queue = row.take("queue")?;
        let source = match &*row.take::<Arc<str>>("source")? {
            "verdicts" => Source::Verdicts,
            "messages" => Source::Messages,
            "activity" => Source::Activity,
            _ => Source::Events(from_json(&mut row, "names")?),
        };
        let is_wanted = (row.take::<Option<Stamp>>("lapses_at")?).is_none_or(|at| at > now);
        let order_by = row.take("order_by")?;
        Ok(is_wanted.then_some(QueueSpec {
            queue,
            source,
            order_by,
            grace: GRACE,
        }))
    };
    let mut specs: Vec<_> = rows
        .into_iter()
        .filter_map(|row| decode(row).ok()?)
        .collect();
    specs.sort_by_key(|spec| (Arc::clone(&spec.queue), spec.order_by.is_none()));
    specs
}
