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
    /// The process stands still until [`FaultInjector::thaw`].
    Freeze,
}

#[derive(Clone)]
pub(crate) struct FaultInjector {
    state: Arc<Mutex<InjectorState>>,
    /// How far the clock is ahead, in seconds.
    clock_step: Arc<Mutex<i64>>,
}

#[derive(Default)]
struct InjectorState {
    /// Counts down the commits that write this text; any commit, if it is empty.
    armed: Option<(usize, &'static str, When, Fault)>,
    injected_fault: Option<Fault>,
    is_full: bool,
    round_trips: usize,
}

impl FaultInjector {
    pub(super) fn new(clock_step: Arc<Mutex<i64>>) -> Self {
        Self {
            state: Arc::default(),
            clock_step,
        }
    }

    /// Injects the fault at a commit that writes a row containing `text`, after skipping `skipped`
    /// such commits.
    pub(crate) fn arm(&self, skipped: usize, text: &'static str, when: When, fault: Fault) {
        self.state.lock().unwrap().armed = Some((skipped, text, when, fault));
    }

    pub(crate) fn injected_fault(&self) -> Option<Fault> {
        self.state.lock().unwrap().injected_fault
    }

    pub(crate) fn kill(&self) {
        self.state.lock().unwrap().injected_fault = Some(Fault::Death);
    }

    pub(crate) fn freeze(&self) {
        self.state.lock().unwrap().injected_fault = Some(Fault::Freeze);
    }

    pub(crate) fn thaw(&self) {
        self.state.lock().unwrap().injected_fault = None;
    }

    pub(crate) fn set_full(&self, is_full: bool) {
        self.state.lock().unwrap().is_full = is_full;
    }

    pub(crate) fn round_trips(&self) -> usize {
        self.state.lock().unwrap().round_trips
    }

    async fn pass(&self, transaction: Transaction<'_>, now: When) -> Result<(), LedgerError> {
        let is_error = self.inject_if_due(transaction, now) == Some(Fault::Error);
        while self.injected_fault() == Some(Fault::Freeze) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        if is_error || self.injected_fault() == Some(Fault::Death) {
            return Err(injected(LedgerErrorKind::Unreachable));
        }
        Ok(())
    }

    fn inject_if_due(&self, transaction: Transaction<'_>, now: When) -> Option<Fault> {
        let mut state = self.state.lock().unwrap();
        let (skipped, text, when, fault) = state.armed.take_if(|(_, text, when, _)| {
            *when == now && transaction.is_write() && (text.is_empty() || transaction.writes(text))
        })?;
        state.armed = skipped
            .checked_sub(1)
            .map(|skipped| (skipped, text, when, fault));
        let fault = state.armed.is_none().then_some(fault)?;
        state.injected_fault = Some(fault);
        Some(fault)
    }
}

fn injected(kind: LedgerErrorKind) -> LedgerError {
    LedgerError::new(kind, "an injected fault")
}

impl Hooks for FaultInjector {
    fn clock(&self, told: Timestamp) -> Timestamp {
        told + SignedDuration::from_secs(*self.clock_step.lock().unwrap())
    }

    fn before<'a>(
        &'a self,
        transaction: Transaction<'a>,
    ) -> BoxFuture<'a, Result<(), LedgerError>> {
        let mut state = self.state.lock().unwrap();
        state.round_trips += 1;
        if state.is_full && transaction.is_write() {
            return std::future::ready(Err(injected(LedgerErrorKind::Full))).boxed();
        }
        self.pass(transaction, When::BeforeCommit).boxed()
    }

    fn after<'a>(&'a self, transaction: Transaction<'a>) -> BoxFuture<'a, Result<(), LedgerError>> {
        self.pass(transaction, When::AfterCommit).boxed()
    }
}
