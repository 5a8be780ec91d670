//! Matching settlements to entries by command id, whichever comes first.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::frames::Frames;
use super::progress;
use super::record::{EntryRecord, FIRST_SEQUENCE_RANK, open_list, row_key};
use crate::Settlement;
use crate::key::digest;
use crate::ledger::txn::{Record, Txn};
use crate::stamp::{CLOCK_SLACK, Stamp};
use crate::store::{Cursor, LedgerError, Table};

/// How long an unmatched settlement is kept, and how long a POST without a reply protects them.
const MAX_AGE: Duration = Duration::from_secs(3600);
/// Unmatched settlements are counted in units of up to this many bytes: an ordinary frame is one.
const UNIT_BYTES: usize = 512;
/// How many units are kept.
const KEPT_UNITS: i64 = 10_000;
/// How many are kept of those that came while a POST was awaiting its reply. Any could be its own.
const PROTECTED_UNITS: i64 = 250_000;
/// How many units come between two evictions.
const EVICTION_STEP: i64 = 500;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CommandRecord {
    Key(String),
    Unmatched {
        account: String,
        unit: i64,
        frames: Frames,
    },
}

impl Record for CommandRecord {
    const TABLE: Table = Table::Commands;

    fn place(&self) -> Option<(String, i64)> {
        match self {
            Self::Key(_) => None,
            Self::Unmatched { account, unit, .. } => Some((unmatched(account), *unit)),
        }
    }
}

/// How many units of unmatched settlements an account has ever had.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Units(i64);

impl Record for Units {
    const TABLE: Table = Table::Meta;
}

/// Names both the list of unmatched settlements and their counter.
fn unmatched(account: &str) -> String {
    format!("{account}/unmatched")
}

/// A command id is the server's text: one that no store could index goes by its hash.
fn command_row(account: &str, command_id: &str) -> String {
    if command_id.len() <= 128 && !command_id.contains(char::is_control) {
        format!("{account}/{command_id}")
    } else {
        format!("{account}#{}", digest(&[command_id]))
    }
}

/// Asks for a command's row, and once that is there, for its entry.
pub(crate) fn want(txn: &mut Txn<'_>, account: &str, command_id: &str) -> Option<Arc<EntryRecord>> {
    match &*txn.want(&command_row(account, command_id))? {
        CommandRecord::Key(key) => txn.want(&row_key(account, key)),
        CommandRecord::Unmatched { .. } => None,
    }
}

/// Gives a settlement to its entry, or keeps it for a `202` that is still to come.
pub(crate) fn store(
    txn: &mut Txn<'_>,
    account: &str,
    settlement: &Settlement<'_>,
    received_at: Stamp,
) -> Result<(), LedgerError> {
    let row = command_row(account, settlement.command_id());
    let mut frames = match txn.get(&row)?.as_deref() {
        Some(CommandRecord::Key(key)) => {
            return progress::update(txn, &row_key(account, key), |txn, entry| {
                entry.handle_frame(settlement, received_at, txn.now);
                Ok(())
            });
        }
        Some(CommandRecord::Unmatched { frames, .. }) => frames.clone(),
        None => Frames::default(),
    };
    let before = frames.clone();
    frames.handle(settlement, received_at, txn.now);
    if frames == before {
        return Ok(());
    }
    let Units(last) = txn.draft(&unmatched(account))?;
    let unit = last
        .saturating_add(i64::try_from(frames.bytes().div_ceil(UNIT_BYTES)).unwrap_or(KEPT_UNITS));
    txn.put(&unmatched(account), Units(unit));
    txn.put(
        &row,
        CommandRecord::Unmatched {
            account: account.to_owned(),
            unit,
            frames,
        },
    );
    if unit / EVICTION_STEP != last / EVICTION_STEP {
        evict(txn, account)?;
    }
    Ok(())
}

/// Ties a command id to its entry, and hands over any settlement that was waiting.
pub(crate) fn claim(
    txn: &mut Txn<'_>,
    entry: &mut EntryRecord,
    command_id: &str,
) -> Result<(), LedgerError> {
    let row = command_row(&entry.account, command_id);
    if let Some(CommandRecord::Unmatched { frames, .. }) = txn.get(&row)?.as_deref() {
        entry.claim_frames(frames, txn.now);
    }
    txn.put(&row, CommandRecord::Key(entry.key.clone()));
    Ok(())
}

/// Drops the oldest unmatched settlements until the rest are within their bounds.
pub(crate) fn evict(txn: &mut Txn<'_>, account: &str) -> Result<(), LedgerError> {
    let Units(newest) = txn.draft(&unmatched(account))?;
    let recent = Cursor {
        rank: (txn.now - MAX_AGE).0,
        position: 0,
    };
    let oldest_post = txn
        .scan::<EntryRecord>(Some(&open_list(account)), recent, 1)?
        .pop()
        .map(|entry| entry.cursor.rank);
    let protected_from = oldest_post
        .filter(|rank| *rank < FIRST_SEQUENCE_RANK)
        .map(|at| Stamp(at) - CLOCK_SLACK);
    txn.walk(&unmatched(account), |txn, listed| {
        let record: Arc<CommandRecord> = listed.record;
        let CommandRecord::Unmatched { unit, frames, .. } = &*record else {
            return Ok(true);
        };
        let is_kept = if protected_from.is_some_and(|from| frames.received_at >= from) {
            newest - unit < PROTECTED_UNITS
        } else {
            newest - unit < KEPT_UNITS && frames.received_at + MAX_AGE > txn.now
        };
        if !is_kept {
            txn.delete::<CommandRecord>(&listed.key);
        }
        Ok(!is_kept)
    })
}
