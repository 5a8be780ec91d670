#![doc = include_str!("../README.md")]

/// The hidden start of an example: a `sandbox`, and a `client` with its `account` and its `ledger`.
macro_rules! example_setup {
    () => {
        "# use {mapier_commands::*, mapier_sandbox::{CONVERSATION, Plan, Sandbox}, std::time::Duration};
# #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
# let sandbox = Sandbox::start().await?;
# let (account, ledger) = (Account::new(&sandbox.url(), mapier_sandbox::API_KEY)?, Ledger::memory());
# let client = Client::connect(account.clone(), ledger.clone()).await?;"
    };
}

// Each group of modules uses only those above it.

// Values.
mod error;
mod health;
mod key;
mod reason;
mod stamp;

// Decisions, with no I/O and no clock.
mod coverage;
mod listeners;
mod pacer;
mod record;
mod tracker;

// Storage.
mod database;
mod entry;
mod ledger;

// The task that drives them.
mod events;
mod handle;
mod worker;

// What an application calls.
mod client;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use client::{
    BatchOptions, Client, ClientBuilder, Delivery, EventLog, LogEntry, LogPage, Queue, Subscription,
};
#[cfg(feature = "test-hooks")]
#[doc(hidden)]
pub use database::hooks;
pub use entry::{Entry, Outcome};
pub use error::{Error, LedgerError, LedgerErrorKind};
pub use events::{Activity, Event, Events, StoredEvent};
pub use futures_util::Stream;
pub use handle::Handle;
pub use health::Health;
pub use jiff::Timestamp;
pub use key::{fresh_key, validate_key};
pub use ledger::{
    AccountStatus, Backlog, BatchProgress, Cancellation, Cursor, Filter, Ledger, LedgerStatus,
    ListenerStatus, Opened, Overview, Page, ParkedItem, Schedule, UnknownCommand,
};
/// The crate below this one, whose types a [`Connector`] or a [`Policy`] is built from.
pub use mapier_stream as stream;
pub use mapier_stream::{Account, ConfigError, Connector, Gap, Policy, ResponseError};
pub use mapier_types::{
    Command, DecodeError, ErrorCode, Frame, InboundMessage, InvalidCommand, RawFrame, RetryAdvice,
    Settlement, Status, Verdict,
};
pub use reason::Reason;
pub use record::{Finding, Stage};

/// Ignores poisoning, since no mutex in this crate guards a state that a panic could leave half
/// changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
