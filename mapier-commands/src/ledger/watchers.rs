//! Tells those who wait what a transaction changed, whichever process ran it.
//!
//! Each commit that has news numbers it and leaves it in a ring of rows. A process that finds the
//! number advanced reads the news that it missed.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::txn::{News, Record, Txn};
use crate::rules::record::EntryRecord;
use crate::store::{LedgerError, Table};

pub(super) const REVISION: &str = "revision";
const RING: u64 = 64;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Revision(u64);

impl Record for Revision {
    const TABLE: Table = Table::Meta;
}

impl Record for News {
    const TABLE: Table = Table::Meta;
}

fn news_key(revision: u64) -> String {
    format!("news/{}", revision % RING)
}

#[derive(Default)]
pub(super) struct Watchers {
    entries: HashMap<String, watch::Sender<Arc<EntryRecord>>>,
    /// How many entries were watched when the abandoned ones were last dropped.
    live_entries: usize,
    seen: u64,
    pub(super) crew: watch::Sender<()>,
    pub(super) queues: watch::Sender<()>,
}

impl Watchers {
    pub(super) fn is_anyone_waiting(&mut self) -> bool {
        self.drop_abandoned();
        !self.entries.is_empty() || !self.crew.is_closed() || !self.queues.is_closed()
    }

    fn drop_abandoned(&mut self) {
        self.entries.retain(|_, watcher| !watcher.is_closed());
        self.live_entries = self.entries.len();
    }
}

/// What to announce once the transaction has committed.
pub(super) struct Announcement {
    revision: u64,
    crew: bool,
    queues: bool,
}

impl Txn<'_> {
    /// Follows an entry that this transaction has read or written.
    pub(crate) fn watch(&mut self, entry: &Arc<EntryRecord>) -> watch::Receiver<Arc<EntryRecord>> {
        let watchers = &mut *self.watchers;
        if watchers.entries.len() > 2 * watchers.live_entries + 64 {
            watchers.drop_abandoned();
        }
        watchers
            .entries
            .entry(entry.row_key())
            .or_insert_with(|| watch::Sender::new(Arc::clone(entry)))
            .subscribe()
    }

    /// Fetches the watched entries that others have changed, and stores this transaction's news.
    pub(super) fn exchange_news(&mut self) -> Result<Announcement, LedgerError> {
        let Revision(mut revision) = self.draft(REVISION)?;
        let (mut crew, mut queues) = (false, false);
        let seen = self.watchers.seen;
        let changed: Vec<String> = if (seen..=seen + RING).contains(&revision) {
            let missed: Vec<_> = (seen + 1..=revision).map(news_key).collect();
            for key in &missed {
                self.want::<News>(key);
            }
            let mut changed = Vec::new();
            for key in &missed {
                let news: Arc<News> = self.get(key)?.unwrap_or_default();
                (crew, queues) = (crew || news.crew, queues || news.queues);
                changed.extend(
                    news.entries
                        .iter()
                        .filter(|key| self.watchers.entries.contains_key(*key))
                        .cloned(),
                );
            }
            changed
        } else {
            (crew, queues) = (true, true);
            self.watchers.entries.keys().cloned().collect()
        };
        for key in &changed {
            self.want::<EntryRecord>(key);
        }
        self.fetch_wanted()?;

        let news = std::mem::take(&mut self.news);
        if news.crew || news.queues || !news.entries.is_empty() {
            (crew, queues) = (crew || news.crew, queues || news.queues);
            revision += 1;
            self.put(&news_key(revision), news);
            self.put(REVISION, Revision(revision));
        }
        Ok(Announcement {
            revision,
            crew,
            queues,
        })
    }

    pub(super) fn announce(&mut self, announcement: &Announcement) {
        let watched = self
            .fetched_keys(Table::Entries)
            .filter(|key| self.watchers.entries.contains_key(*key));
        for key in watched.cloned().collect::<Vec<_>>() {
            if let Some(entry) = self.fetched::<EntryRecord>(&key) {
                self.watchers.entries[&key].send_if_modified(|known| {
                    *std::mem::replace(known, Arc::clone(&entry)) != *entry
                });
            }
        }
        self.watchers.seen = announcement.revision;
        if announcement.crew {
            self.watchers.crew.send_replace(());
        }
        if announcement.queues {
            self.watchers.queues.send_replace(());
        }
    }
}
