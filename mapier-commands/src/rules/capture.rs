//! What enters the durable queues: each event once, however many workers heard it, and each verdict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::crew;
use super::items::{self, Content, Item};
use super::record::EntryRecord;
use crate::Frame;
use crate::key::digest;
use crate::ledger::txn::{Record, Txn};
use crate::stamp::Stamp;
use crate::store::{LedgerError, LedgerErrorKind, Table};

/// Two workers hear one event within this time of each other.
const SAME_EVENT_WITHIN: Duration = Duration::from_secs(30);

/// A queue, and what goes into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub(crate) queue: String,
    pub(crate) source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Verdicts,
    /// The inbound messages that can be decoded.
    Messages,
    /// The events with these names, or all.
    Events(Option<Vec<String>>),
}

impl Topic {
    pub(crate) fn takes_event(&self, name: &str) -> bool {
        match &self.source {
            Source::Verdicts => false,
            Source::Messages => name == "message",
            Source::Events(names) => names
                .as_ref()
                .is_none_or(|names| names.iter().any(|taken| taken == name)),
        }
    }
}

pub(crate) fn verdict(txn: &mut Txn<'_>, entry: &EntryRecord) -> Result<(), LedgerError> {
    let crew = crew::load(txn, &entry.account)?;
    for topic in crew
        .topics(txn.now)
        .filter(|topic| topic.source == Source::Verdicts)
    {
        let queue = items::queue_name(&entry.account, &topic.queue);
        items::push(
            txn,
            queue,
            &verdict_id(entry, entry.revision),
            &verdict_content(entry)?,
        )?;
    }
    Ok(())
}

/// A verdict that comes again may come after the one that replaced it, so it is brought up to date.
pub(crate) fn refresh_verdict(txn: &mut Txn<'_>, item: &mut Arc<Item>) -> Result<(), LedgerError> {
    if item.tries > 1
        && let Some(entry) = txn
            .get::<EntryRecord>(&item.content.name)?
            .filter(|entry| entry.closed.is_some())
    {
        Arc::make_mut(item).content = verdict_content(&entry)?;
    }
    Ok(())
}

fn verdict_content(entry: &EntryRecord) -> Result<Content, LedgerError> {
    let data = serde_json::to_string(entry)
        .map_err(|error| LedgerError::new(LedgerErrorKind::Other, error))?;
    Ok(Content {
        name: entry.row_key(),
        frame_id: None,
        data,
    })
}

/// Asks for what [`verdict`] will read if the entry gets a new verdict.
pub(crate) fn want_verdict(txn: &mut Txn<'_>, entry: &EntryRecord) {
    let crew = crew::want(txn, &entry.account).unwrap_or_default();
    for topic in crew
        .topics(txn.now)
        .filter(|topic| topic.source == Source::Verdicts)
    {
        txn.want::<Item>(&items::row(
            &items::queue_name(&entry.account, &topic.queue),
            &verdict_id(entry, entry.revision + 1),
        ));
    }
}

fn verdict_id(entry: &EntryRecord, revision: u32) -> String {
    item_id(&[
        "verdict",
        &entry.row_key(),
        &revision.to_string(),
        &entry.recorded_at.0.to_string(),
    ])
}

fn item_id(parts: &[&str]) -> String {
    format!("evt_{}", digest(parts))
}

/// An event as one worker heard it.
pub(crate) struct Heard {
    content: Content,
    id: String,
    /// Without one, `id` stands only for how the event reads.
    has_identity: bool,
    is_readable: bool,
    hearing: Hearing,
}

#[derive(Clone, Copy)]
pub(crate) struct Hearing {
    pub(crate) worker: i64,
    /// Counts the worker's events.
    pub(crate) serial: u64,
    pub(crate) at: Instant,
    /// Since when the worker has had a lane up.
    pub(crate) listening_since: Instant,
}

impl Heard {
    /// `frame` is `None` if the content cannot be decoded.
    pub(crate) fn new(content: Content, frame: Option<&Frame<'_>>, hearing: Hearing) -> Self {
        let Content {
            name,
            frame_id,
            data,
        } = &content;
        let identity = match frame {
            Some(Frame::Message(message)) => message.external_id(),
            Some(Frame::Command(_)) => Some(&**data),
            _ => None,
        };
        let id = match identity {
            Some(identity) => item_id(&[name, identity]),
            None => item_id(&[name, frame_id.as_deref().unwrap_or_default(), data]),
        };
        Self {
            id,
            has_identity: identity.is_some() || frame_id.is_some(),
            is_readable: frame.is_some(),
            content,
            hearing,
        }
    }

    fn is_for(&self, topic: &Topic) -> bool {
        topic.takes_event(&self.content.name)
            && (self.is_readable || topic.source != Source::Messages)
    }

    pub(crate) fn want(&self, txn: &mut Txn<'_>, account: &str) {
        let crew = crew::want(txn, account).unwrap_or_default();
        if self.has_identity {
            for topic in crew.topics(txn.now).filter(|topic| self.is_for(topic)) {
                txn.want::<Item>(&items::row(
                    &items::queue_name(account, &topic.queue),
                    &self.id,
                ));
            }
        } else {
            txn.want::<Tally>(&items::row(account, &self.id));
        }
    }

    pub(crate) fn store(&self, txn: &mut Txn<'_>, account: &str) -> Result<(), LedgerError> {
        let id = if self.has_identity {
            self.id.clone()
        } else {
            let row = items::row(account, &self.id);
            let mut tally: Tally = txn.draft(&row)?;
            let Hearing {
                worker,
                serial,
                at,
                listening_since,
            } = self.hearing;
            let occurrence = tally.count(worker, serial, txn.stamp(at), txn.stamp(listening_since));
            item_id(&[
                &self.id,
                &txn.put(&row, tally).began_at.0.to_string(),
                &occurrence.to_string(),
            ])
        };
        let crew = crew::load(txn, account)?;
        for topic in crew.topics(txn.now).filter(|topic| self.is_for(topic)) {
            items::push(
                txn,
                items::queue_name(account, &topic.queue),
                &id,
                &self.content,
            )?;
        }
        Ok(())
    }
}

/// Numbers the events that read the same and have no identity: one worker's third is another's third.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    began_at: Stamp,
    last_at: Stamp,
    total: u64,
    counts: Vec<Count>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Count {
    worker: i64,
    serial: u64,
    occurrence: u64,
}

impl Record for Tally {
    const TABLE: Table = Table::Items;

    fn place(&self) -> Option<(String, i64)> {
        Some((items::FINISHED.to_owned(), self.last_at.0))
    }
}

impl Tally {
    /// Which occurrence the worker has heard.
    fn count(&mut self, worker: i64, serial: u64, at: Stamp, listening_since: Stamp) -> u64 {
        let mut occurrence = match self.counts.iter().find(|count| count.worker == worker) {
            Some(count) if serial <= count.serial => return count.occurrence,
            count => count.map_or(0, |count| count.occurrence),
        };
        if self.total == 0 || at > self.last_at + SAME_EVENT_WITHIN {
            (*self, occurrence) = (
                Self {
                    began_at: at,
                    ..Self::default()
                },
                0,
            );
        } else if listening_since > self.last_at {
            // It was not there for those so far.
            occurrence = self.total;
        }
        occurrence += 1;
        self.counts.retain(|count| count.worker != worker);
        self.counts.push(Count {
            worker,
            serial,
            occurrence,
        });
        if occurrence > self.total {
            (self.total, self.last_at) = (occurrence, at);
        }
        occurrence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_that_read_the_same_are_counted_once_each_by_any_number_of_workers() {
        let mut tally = Tally::default();
        let mut count =
            |worker, serial, at, since| tally.count(worker, serial, Stamp(at), Stamp(since));
        assert_eq!(
            [
                count(1, 1, 100, 0),
                count(1, 2, 101, 0),
                count(2, 1, 102, 0),
                count(2, 2, 103, 0)
            ],
            [1, 2, 1, 2]
        );
        assert_eq!(count(1, 2, 101, 0), 2, "a job that runs again");
        assert_eq!(count(3, 1, 300, 200), 3, "a worker that came later");
        assert_eq!(count(1, 3, 301, 0), 3);
    }
}
