#![doc = include_str!("../README.md")]

mod client;
mod delivery;
mod entry;
mod error;
mod events;
mod handle;
mod key;
mod ledger;
mod queue;
mod reason;
mod rules;
mod stamp;
pub mod store;
mod subscription;
mod tracker;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use client::{Client, ClientBuilder};
pub use delivery::Delivery;
pub use entry::{Entry, Outcome, Stage};
pub use error::Error;
pub use events::{Event, Events};
pub use handle::Handle;
pub use jiff::Timestamp;
pub use key::{fresh_key, validate_key};
pub use ledger::{Ledger, Page};
pub use mapier_stream::{Account, ConfigError, Connector, Policy};
pub use mapier_types::{
    Command, DecodeError, ErrorCode, Frame, InboundMessage, InvalidCommand, RawFrame, RetryAdvice,
    Settlement, Status, Verdict,
};
pub use queue::Queue;
pub use reason::{Gap, Reason};
pub use store::{Cursor, LedgerError, LedgerErrorKind};
pub use subscription::{StoredEvent, Subscription};

/// No lock here guards a state that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
