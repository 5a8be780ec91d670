//! A real store behind a wrapper that fails, freezes or dies on order, and whose clock can be moved.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::SignedDuration;
use mapier_commands::store::{Access, Found, Row, Store, Table};
use mapier_commands::{Cursor, LedgerError, LedgerErrorKind, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum When {
    BeforeCommit,
    AfterCommit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The store reports an error, once.
    Error,
    /// The process dies.
    Death,
    /// The process stands still until [`Rig::thaw`].
    Freeze,
}

#[derive(Clone, Default)]
pub(crate) struct Rig(Arc<Mutex<Orders>>);

#[derive(Default)]
struct Orders {
    /// Counts down the commits that write a row with this text in it.
    armed: Option<(usize, &'static str, When, Fault)>,
    struck: Option<Fault>,
    is_full: bool,
}

impl Rig {
    /// Strikes at the commit after `skipped` others that write a row containing `text`.
    pub(crate) fn arm(&self, skipped: usize, text: &'static str, when: When, fault: Fault) {
        self.0.lock().unwrap().armed = Some((skipped, text, when, fault));
    }

    pub(crate) fn struck(&self) -> Option<Fault> {
        self.0.lock().unwrap().struck
    }

    pub(crate) fn kill(&self) {
        self.0.lock().unwrap().struck = Some(Fault::Death);
    }

    pub(crate) fn thaw(&self) {
        self.0.lock().unwrap().struck = None;
    }

    pub(crate) fn set_full(&self, is_full: bool) {
        self.0.lock().unwrap().is_full = is_full;
    }

    fn count_commit(&self, written: &[Row]) -> Option<(When, Fault)> {
        let armed = &mut self.0.lock().unwrap().armed;
        let (skipped, text, when, fault) =
            armed.take_if(|(_, text, ..)| written.iter().any(|row| row.value.contains(*text)))?;
        *armed = skipped
            .checked_sub(1)
            .map(|skipped| (skipped, text, when, fault));
        armed.is_none().then_some((when, fault))
    }

    fn strike(&self, fault: Fault) -> Result<(), LedgerError> {
        self.0.lock().unwrap().struck = Some(fault);
        while self.struck() == Some(Fault::Freeze) {
            std::thread::sleep(Duration::from_millis(5));
        }
        if fault == Fault::Freeze {
            Ok(())
        } else {
            Err(injected(LedgerErrorKind::Unreachable))
        }
    }
}

/// Where a store lies between transactions, so that several ledgers can share one in memory.
#[derive(Clone)]
pub(super) struct Shelf(Arc<Mutex<Option<Box<dyn Store>>>>);

impl Shelf {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        Self(Arc::new(Mutex::new(Some(store))))
    }
}

pub(super) struct Rigged {
    shelf: Shelf,
    taken: Option<Box<dyn Store>>,
    rig: Rig,
    clock_step: Arc<Mutex<i64>>,
    workers: Vec<i64>,
    written: Vec<Row>,
}

impl Rigged {
    pub(super) fn new(shelf: Shelf, rig: Rig, clock_step: Arc<Mutex<i64>>) -> Self {
        Self {
            shelf,
            taken: None,
            rig,
            clock_step,
            workers: Vec::new(),
            written: Vec::new(),
        }
    }

    fn store(&mut self) -> &mut dyn Store {
        while self.taken.is_none() {
            self.taken = self.shelf.0.lock().unwrap().take();
            if self.taken.is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.taken.as_deref_mut().unwrap()
    }

    fn shelve(&mut self) {
        if let Some(store) = self.taken.take() {
            *self.shelf.0.lock().unwrap() = Some(store);
        }
    }
}

fn injected(kind: LedgerErrorKind) -> LedgerError {
    LedgerError::new(kind, "an injected fault")
}

impl Store for Rigged {
    fn location(&self) -> String {
        "the rig".to_owned()
    }

    fn begin(&mut self, access: Access) -> Result<Timestamp, LedgerError> {
        self.written.clear();
        if self.rig.struck() == Some(Fault::Death) {
            for worker in std::mem::take(&mut self.workers) {
                self.store().set_present(worker, false)?;
            }
            // Lets go of the real store, which closes its connection unless it is shared.
            self.shelve();
            self.shelf = Shelf(Arc::default());
            return Err(injected(LedgerErrorKind::Unreachable));
        }
        Ok(self.store().begin(access)?
            + SignedDuration::from_secs(*self.clock_step.lock().unwrap()))
    }

    fn get(&mut self, table: Table, keys: &[String]) -> Result<Vec<Found>, LedgerError> {
        self.store().get(table, keys)
    }

    fn scan(
        &mut self,
        table: Table,
        list: Option<&str>,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<Found>, LedgerError> {
        self.store().scan(table, list, after, limit)
    }

    fn write(&mut self, table: Table, rows: &[Row], deleted: &[String]) -> Result<(), LedgerError> {
        if self.rig.0.lock().unwrap().is_full {
            return Err(injected(LedgerErrorKind::Full));
        }
        self.written.extend_from_slice(rows);
        self.store().write(table, rows, deleted)
    }

    fn commit(&mut self) -> Result<(), LedgerError> {
        let due = self.rig.count_commit(&self.written);
        if let Some((When::BeforeCommit, fault)) = due {
            self.rig.strike(fault)?;
        }
        self.store().commit()?;
        self.shelve();
        match due {
            Some((When::AfterCommit, fault)) => self.rig.strike(fault),
            _ => Ok(()),
        }
    }

    fn rollback(&mut self) {
        if let Some(store) = &mut self.taken {
            store.rollback();
        }
        self.shelve();
    }

    fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError> {
        if !self.workers.contains(&worker) {
            self.workers.push(worker);
        }
        self.store().set_present(worker, present)
    }

    fn is_present(&mut self, worker: i64) -> Result<bool, LedgerError> {
        self.store().is_present(worker)
    }

    fn watch(&mut self, wake: Box<dyn Fn() + Send + Sync>) -> Duration {
        let (look_every, is_shared) = (
            self.store().watch(wake),
            self.store().location() == "memory",
        );
        self.shelve();
        if is_shared {
            Duration::from_millis(10)
        } else {
            look_every
        }
    }

    fn scrub(&mut self) {
        self.store().scrub();
        self.shelve();
    }
}
