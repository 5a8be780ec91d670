//! One transaction, as the rules see it: typed records, read once and written at the end.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::stamp::{Reading, Stamp};
use crate::store::{Access, Cursor, LedgerError, LedgerErrorKind, Row, Store, Table};

/// How many rows one step of a long scan reads.
pub(crate) const PAGE: usize = 1000;

/// A value that the ledger stores as one row.
pub(crate) trait Record: Serialize + DeserializeOwned + Send + Sync + 'static {
    const TABLE: Table;

    /// The ordered list that it is in, and its rank there.
    fn place(&self) -> Option<(String, i64)> {
        None
    }
}

/// A record that a scan came upon.
pub(crate) struct Listed<R> {
    pub(crate) key: String,
    pub(crate) cursor: Cursor,
    pub(crate) record: Arc<R>,
}

/// What a transaction changed that others wait for.
#[derive(Default, Serialize, serde::Deserialize)]
pub(crate) struct News {
    pub(crate) entries: Vec<String>,
    pub(crate) crew: bool,
    pub(crate) queues: bool,
}

pub(crate) struct Txn<'s> {
    pub(crate) now: Stamp,
    /// No later than `now`, however long the process was paused in between.
    pub(crate) asked: Reading,
    pub(super) began: Instant,
    pub(crate) news: News,
    pub(super) store: &'s mut dyn Store,
    pub(super) watchers: &'s mut super::watchers::Watchers,
    pub(super) needs_scrub: bool,
    access: Access,
    tables: [Cache; Table::ALL.len()],
}

#[derive(Default)]
struct Cache {
    slots: HashMap<String, Slot>,
    wanted: Vec<String>,
    /// In the order of their first change, which becomes their order in the table.
    changed: Vec<String>,
}

struct Slot {
    value: Value,
    is_changed: bool,
}

enum Value {
    Absent,
    Text(String),
    Decoded(Arc<dyn Stored>),
}

trait Stored: Any + Send + Sync {
    fn to_row(&self, key: String) -> serde_json::Result<Row>;
}

impl<R: Record> Stored for R {
    fn to_row(&self, key: String) -> serde_json::Result<Row> {
        let (list, rank) = self.place().unzip();
        Ok(Row {
            key,
            list,
            rank: rank.unwrap_or_default(),
            value: serde_json::to_string(self)?,
        })
    }
}

impl<'s> Txn<'s> {
    pub(super) fn begin(
        store: &'s mut dyn Store,
        watchers: &'s mut super::watchers::Watchers,
        access: Access,
    ) -> Result<Self, LedgerError> {
        let asked = Reading::now();
        let now = store.begin(access)?.into();
        Ok(Self {
            now,
            asked,
            began: Instant::now(),
            news: News::default(),
            store,
            watchers,
            needs_scrub: false,
            access,
            tables: Default::default(),
        })
    }

    /// What the ledger's clock read at `instant`.
    pub(crate) fn stamp(&self, instant: Instant) -> Stamp {
        self.now - self.began.saturating_duration_since(instant)
    }

    /// Gives the record if it has been fetched, and otherwise asks for it, so that one round trip
    /// serves every job of the transaction.
    pub(crate) fn want<R: Record>(&mut self, key: &str) -> Option<Arc<R>> {
        let cache = &mut self.tables[R::TABLE as usize];
        if !cache.slots.contains_key(key) {
            cache.wanted.push(key.to_owned());
        }
        self.fetched(key)
    }

    /// The record, if this transaction has read or written it.
    pub(super) fn fetched<R: Record>(&mut self, key: &str) -> Option<Arc<R>> {
        self.tables[R::TABLE as usize]
            .slots
            .get_mut(key)?
            .value
            .decode(key)
            .ok()?
    }

    pub(super) fn fetched_keys(&self, table: Table) -> impl Iterator<Item = &String> {
        self.tables[table as usize].slots.keys()
    }

    /// Fetches what was asked for, and says whether there was anything.
    pub(crate) fn fetch_wanted(&mut self) -> Result<bool, LedgerError> {
        let mut fetched = false;
        for (table, cache) in Table::ALL.into_iter().zip(&mut self.tables) {
            let mut keys = std::mem::take(&mut cache.wanted);
            keys.retain(|key| !cache.slots.contains_key(key));
            if keys.is_empty() {
                continue;
            }
            keys.sort_unstable();
            keys.dedup();
            for found in self.store.get(table, &keys)? {
                cache.slots.insert(
                    found.key,
                    Slot {
                        value: Value::Text(found.value),
                        is_changed: false,
                    },
                );
            }
            for key in keys {
                cache.slots.entry(key).or_insert(Slot {
                    value: Value::Absent,
                    is_changed: false,
                });
            }
            fetched = true;
        }
        Ok(fetched)
    }

    pub(crate) fn get<R: Record>(&mut self, key: &str) -> Result<Option<Arc<R>>, LedgerError> {
        loop {
            let cache = &mut self.tables[R::TABLE as usize];
            if let Some(slot) = cache.slots.get_mut(key) {
                return slot.value.decode(key);
            }
            cache.wanted.push(key.to_owned());
            self.fetch_wanted()?;
        }
    }

    /// A copy to change and put back; the default if there is none.
    pub(crate) fn draft<R: Record + Clone + Default>(
        &mut self,
        key: &str,
    ) -> Result<R, LedgerError> {
        Ok(self.get(key)?.map(Arc::unwrap_or_clone).unwrap_or_default())
    }

    /// A read transaction sees its own changes through `get`, and then forgets them.
    pub(crate) fn put<R: Record>(&mut self, key: &str, record: R) -> Arc<R> {
        let record = Arc::new(record);
        self.change(R::TABLE, key, Value::Decoded(record.clone()));
        record
    }

    pub(crate) fn delete<R: Record>(&mut self, key: &str) {
        self.change(R::TABLE, key, Value::Absent);
    }

    fn change(&mut self, table: Table, key: &str, value: Value) {
        let cache = &mut self.tables[table as usize];
        let replaced = cache.slots.insert(
            key.to_owned(),
            Slot {
                value,
                is_changed: true,
            },
        );
        if !replaced.is_some_and(|slot| slot.is_changed) {
            cache.changed.push(key.to_owned());
        }
    }

    /// Part of a list, or with no list part of the whole table.
    pub(crate) fn scan<R: Record>(
        &mut self,
        list: Option<&str>,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<Listed<R>>, LedgerError> {
        self.flush(R::TABLE)?;
        (self.store.scan(R::TABLE, list, after, limit)?.into_iter())
            .map(|found| {
                Ok(Listed {
                    record: decode(&found.key, &found.value)?,
                    key: found.key,
                    cursor: found.cursor,
                })
            })
            .collect()
    }

    /// Visits a list in order for as long as `visit` returns `true`. Pages start small, because
    /// most walks end at their first rows.
    pub(crate) fn walk<R: Record>(
        &mut self,
        list: &str,
        mut visit: impl FnMut(&mut Self, Listed<R>) -> Result<bool, LedgerError>,
    ) -> Result<(), LedgerError> {
        let (mut after, mut limit) = (Cursor::START, 8);
        loop {
            let page = self.scan(Some(list), after, limit)?;
            let is_last = page.len() < limit;
            for listed in page {
                after = listed.cursor;
                if !visit(self, listed)? {
                    return Ok(());
                }
            }
            if is_last {
                return Ok(());
            }
            limit = PAGE.min(limit * 4);
        }
    }

    pub(crate) fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError> {
        self.store.set_present(worker, present)
    }

    pub(crate) fn is_present(&mut self, worker: i64) -> Result<bool, LedgerError> {
        self.store.is_present(worker)
    }

    /// Has the store drop its old copies of erased text after the commit.
    pub(crate) fn scrub_afterwards(&mut self) {
        self.needs_scrub = true;
    }

    pub(super) fn commit(&mut self) -> Result<(), LedgerError> {
        Table::ALL
            .into_iter()
            .try_for_each(|table| self.flush(table))?;
        self.store.commit()
    }

    fn flush(&mut self, table: Table) -> Result<(), LedgerError> {
        let cache = &mut self.tables[table as usize];
        if self.access == Access::Read || cache.changed.is_empty() {
            return Ok(());
        }
        let (mut rows, mut deleted) = (Vec::new(), Vec::new());
        for key in cache.changed.drain(..) {
            let Some(slot) = cache.slots.get_mut(&key) else {
                continue;
            };
            slot.is_changed = false;
            match &slot.value {
                Value::Decoded(record) => rows.push(
                    record
                        .to_row(key)
                        .map_err(|error| LedgerError::new(LedgerErrorKind::Other, error))?,
                ),
                Value::Absent | Value::Text(_) => deleted.push(key),
            }
        }
        self.store.write(table, &rows, &deleted)
    }
}

impl Value {
    fn decode<R: Record>(&mut self, key: &str) -> Result<Option<Arc<R>>, LedgerError> {
        match self {
            Self::Absent => Ok(None),
            Self::Text(text) => {
                let record: Arc<R> = decode(key, text)?;
                *self = Self::Decoded(record.clone());
                Ok(Some(record))
            }
            Self::Decoded(record) => {
                let record: Arc<dyn Any + Send + Sync> = Arc::<dyn Stored>::clone(record);
                record
                    .downcast()
                    .map(Some)
                    .map_err(|_| unreadable::<R>(key))
            }
        }
    }
}

fn decode<R: Record>(key: &str, text: &str) -> Result<Arc<R>, LedgerError> {
    serde_json::from_str(text)
        .map(Arc::new)
        .map_err(|_| unreadable::<R>(key))
}

pub(crate) fn unreadable<R: Record>(key: &str) -> LedgerError {
    LedgerError::new(
        LedgerErrorKind::UnreadableRecord,
        format_args!("the row {key:?} of {} cannot be read", R::TABLE.name()),
    )
}
