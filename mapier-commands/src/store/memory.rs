use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use jiff::Timestamp;

use super::{Access, Cursor, Found, LedgerError, LedgerErrorKind, Row, Store, Table};

/// The most text that the store holds: about a million settled commands.
const CAPACITY: usize = 1 << 30;

/// A store that lasts as long as the process.
#[derive(Default)]
pub(crate) struct Memory {
    tables: [Rows; Table::ALL.len()],
    last_position: i64,
    /// What each write of the open transaction replaced.
    undo: Vec<(Table, String, Option<Placed>)>,
    present: HashSet<i64>,
}

type Placed = (i64, Row);

#[derive(Default)]
struct Rows {
    by_position: BTreeMap<i64, Row>,
    positions: HashMap<String, i64>,
    lists: HashMap<String, BTreeSet<Cursor>>,
    bytes: usize,
}

impl Rows {
    fn insert(&mut self, (position, row): Placed) {
        if let Some(list) = &row.list {
            self.lists.entry(list.clone()).or_default().insert(Cursor {
                rank: row.rank,
                position,
            });
        }
        self.bytes += row.value.len();
        self.positions.insert(row.key.clone(), position);
        self.by_position.insert(position, row);
    }

    fn remove(&mut self, key: &str) -> Option<Placed> {
        let position = self.positions.remove(key)?;
        let row = self.by_position.remove(&position)?;
        if let Some(list) = row.list.as_ref().and_then(|list| self.lists.get_mut(list)) {
            list.remove(&Cursor {
                rank: row.rank,
                position,
            });
        }
        self.bytes -= row.value.len();
        Some((position, row))
    }

    fn found(&self, position: i64) -> Found {
        let row = &self.by_position[&position];
        Found {
            key: row.key.clone(),
            cursor: Cursor {
                rank: row.rank,
                position,
            },
            value: row.value.clone(),
        }
    }
}

impl Store for Memory {
    fn location(&self) -> String {
        "memory".to_owned()
    }

    fn begin(&mut self, _: Access) -> Result<Timestamp, LedgerError> {
        Ok(Timestamp::now())
    }

    fn get(&mut self, table: Table, keys: &[String]) -> Result<Vec<Found>, LedgerError> {
        let rows = &self.tables[table as usize];
        Ok(keys
            .iter()
            .filter_map(|key| rows.positions.get(key))
            .map(|position| rows.found(*position))
            .collect())
    }

    fn scan(
        &mut self,
        table: Table,
        list: Option<&str>,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<Found>, LedgerError> {
        let rows = &self.tables[table as usize];
        Ok(match list {
            Some(list) => (rows.lists.get(list).into_iter())
                .flat_map(|list| list.range((Excluded(after), Unbounded)))
                .take(limit)
                .map(|cursor| rows.found(cursor.position))
                .collect(),
            None => (rows
                .by_position
                .range((Excluded(after.position), Unbounded)))
            .take(limit)
            .map(|(position, _)| rows.found(*position))
            .collect(),
        })
    }

    fn write(&mut self, table: Table, rows: &[Row], deleted: &[String]) -> Result<(), LedgerError> {
        let held = &mut self.tables[table as usize];
        for key in deleted {
            self.undo.push((table, key.clone(), held.remove(key)));
        }
        for row in rows {
            let replaced = held.remove(&row.key);
            self.last_position += 1;
            let position = replaced
                .as_ref()
                .map_or(self.last_position, |(position, _)| *position);
            held.insert((position, row.clone()));
            self.undo.push((table, row.key.clone(), replaced));
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), LedgerError> {
        if self.tables.iter().map(|rows| rows.bytes).sum::<usize>() > CAPACITY {
            return Err(LedgerError::new(
                LedgerErrorKind::Full,
                "it holds 1 GiB at most; prune it, or use a file",
            ));
        }
        self.undo.clear();
        Ok(())
    }

    fn rollback(&mut self) {
        while let Some((table, key, replaced)) = self.undo.pop() {
            let rows = &mut self.tables[table as usize];
            rows.remove(&key);
            if let Some(placed) = replaced {
                rows.insert(placed);
            }
        }
    }

    fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError> {
        if present {
            self.present.insert(worker);
        } else {
            self.present.remove(&worker);
        }
        Ok(())
    }

    fn is_present(&mut self, worker: i64) -> Result<bool, LedgerError> {
        Ok(self.present.contains(&worker))
    }

    fn watch(&mut self, _: Box<dyn Fn() + Send + Sync>) -> Duration {
        // No other process can write here.
        Duration::from_secs(3600)
    }
}
