//! The rules of the ledger, written once for every store.
//!
//! Nothing here reads a clock or waits. [`record`] and [`frames`] are plain values; the rest read
//! and write such values through a transaction, which tells them the time.

pub(crate) mod accounts;
pub(crate) mod admission;
pub(crate) mod archive;
pub(crate) mod capture;
pub(crate) mod coverage;
pub(crate) mod crew;
pub(crate) mod frames;
pub(crate) mod items;
pub(crate) mod progress;
pub(crate) mod record;
pub(crate) mod settlements;
