//! Hooks around a real database that fail, freeze or kill a worker on order, and move its clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::SignedDuration;
use mapier_commands::hooks::{Hooks, Transaction};
use mapier_commands::{LedgerError, LedgerErrorKind, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum When {
    BeforeCommit,
    AfterCommit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The database reports an error, once.
    Error,
    /// The process dies.
    Death,
    /// The process stands still until [`Rig::thaw`].
    Freeze,
}

#[derive(Clone)]
pub(crate) struct Rig {
    orders: Arc<Mutex<Orders>>,
    /// How far the clock is ahead, in seconds.
    clock_step: Arc<Mutex<i64>>,
}

#[derive(Default)]
struct Orders {
    /// Counts down the commits that write this text; any commit, if it is empty.
    armed: Option<(usize, &'static str, When, Fault)>,
    struck: Option<Fault>,
    is_full: bool,
    round_trips: usize,
}

impl Rig {
    pub(super) fn new(clock_step: Arc<Mutex<i64>>) -> Self {
        Self {
            orders: Arc::default(),
            clock_step,
        }
    }

    /// Strikes at the commit after `skipped` others that write a row containing `text`.
    pub(crate) fn arm(&self, skipped: usize, text: &'static str, when: When, fault: Fault) {
        self.orders.lock().unwrap().armed = Some((skipped, text, when, fault));
    }

    pub(crate) fn struck(&self) -> Option<Fault> {
        self.orders.lock().unwrap().struck
    }

    pub(crate) fn kill(&self) {
        self.orders.lock().unwrap().struck = Some(Fault::Death);
    }

    pub(crate) fn freeze(&self) {
        self.orders.lock().unwrap().struck = Some(Fault::Freeze);
    }

    pub(crate) fn thaw(&self) {
        self.orders.lock().unwrap().struck = None;
    }

    pub(crate) fn set_full(&self, is_full: bool) {
        self.orders.lock().unwrap().is_full = is_full;
    }

    pub(crate) fn round_trips(&self) -> usize {
        self.orders.lock().unwrap().round_trips
    }

    async fn pass(&self, transaction: Transaction<'_>, now: When) -> Result<(), LedgerError> {
        let is_error = self.strike_if_due(transaction, now) == Some(Fault::Error);
        while self.struck() == Some(Fault::Freeze) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        if is_error || self.struck() == Some(Fault::Death) {
            return Err(injected(LedgerErrorKind::Unreachable));
        }
        Ok(())
    }

    fn strike_if_due(&self, transaction: Transaction<'_>, now: When) -> Option<Fault> {
        let mut orders = self.orders.lock().unwrap();
        let (skipped, text, when, fault) = orders.armed.take_if(|(_, text, when, _)| {
            *when == now && transaction.is_write() && (text.is_empty() || transaction.writes(text))
        })?;
        orders.armed = skipped
            .checked_sub(1)
            .map(|skipped| (skipped, text, when, fault));
        let fault = orders.armed.is_none().then_some(fault)?;
        orders.struck = Some(fault);
        Some(fault)
    }
}

fn injected(kind: LedgerErrorKind) -> LedgerError {
    LedgerError::new(kind, "an injected fault")
}

impl Hooks for Rig {
    fn clock(&self, told: Timestamp) -> Timestamp {
        told + SignedDuration::from_secs(*self.clock_step.lock().unwrap())
    }

    fn before<'a>(
        &'a self,
        transaction: Transaction<'a>,
    ) -> BoxFuture<'a, Result<(), LedgerError>> {
        let mut orders = self.orders.lock().unwrap();
        orders.round_trips += 1;
        if orders.is_full && transaction.is_write() {
            return std::future::ready(Err(injected(LedgerErrorKind::Full))).boxed();
        }
        self.pass(transaction, When::BeforeCommit).boxed()
    }

    fn after<'a>(&'a self, transaction: Transaction<'a>) -> BoxFuture<'a, Result<(), LedgerError>> {
        self.pass(transaction, When::AfterCommit).boxed()
    }
}
