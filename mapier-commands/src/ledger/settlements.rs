//! The table `mapier_settlements`, which holds settlements until they are written to their
//! commands' rows.
//!
//! A worker that hears a frame for a command that it does not have stores the frame here, and then
//! looks for the command. A worker that gets a `202` stores the command's id, and then looks here.
//! Each looks after its own commit, so at least one finds the other's row.

use std::sync::Arc;
use std::time::Duration;

use super::load::{Loaded, loaded_columns};
use crate::database::{Row, Script, Statement, fields};
use crate::record::AccountId;
use crate::stamp::{CLOCK_SLACK, Stamp};

/// How long a frame that matches no command is kept.
const MAX_AGE: Duration = Duration::from_secs(3600);
/// A frame is evicted once this many later ones are stored.
const KEPT: i64 = 10_000;
/// The same limit for a frame that came while a POST awaited its reply, since it may be that POST's
/// settlement.
const KEPT_DURING_POST: i64 = 250_000;
/// An ordinary frame has 400 bytes. Only a few of those over this size are kept.
const LARGE_BYTES: usize = 4096;
const KEPT_LARGE: i64 = 16;

/// A settlement as one worker heard it.
#[derive(Clone)]
pub(crate) struct ReceivedFrame {
    /// As [`crate::key::indexable`] gives it.
    pub(crate) command_id: Arc<str>,
    pub(crate) json: Arc<str>,
    pub(crate) received_at: Stamp,
}

/// A stored frame, and the command that it belongs to.
pub(crate) struct Match {
    pub(crate) id: i64,
    pub(crate) frame: ReceivedFrame,
    pub(crate) command: Loaded,
}

macro_rules! select_matches {
    ($condition:literal) => {
        concat!(
            "SELECT s.id AS frame_id, s.command_id AS frame_command_id, s.frame AS frame_json,
                    s.received_at AS frame_time, ",
            loaded_columns!(),
            $condition
        )
    };
}

pub(crate) fn insert(account: AccountId, frames: &[ReceivedFrame], now: Stamp) -> Statement {
    Statement::new(
        "INSERT INTO mapier_settlements (account, command_id, received_at, stored_at, is_large, frame)
         SELECT :account, :command_id, :received_at, :now, :is_large, :frame {FROM input}",
        fields! { account: account, now: now },
    )
    .for_each(frames.iter().map(|frame| {
        fields! {
            command_id: frame.command_id,
            received_at: frame.received_at,
            is_large: frame.json.len() > LARGE_BYTES,
            frame: frame.json,
        }
    }))
}

/// The stored frames of these command ids that have a command.
pub(crate) fn select_by_id(account: AccountId, command_ids: &[Arc<str>]) -> Statement {
    let sql = select_matches!(
        " FROM mapier_settlements s CROSS JOIN mapier_commands c
         WHERE s.command_id = :command_id AND s.account = :account AND c.id = (
             SELECT command FROM mapier_command_ids WHERE command_id = :command_id AND account = :account)"
    );
    Statement::new(sql, fields! { account: account })
        .for_each(command_ids.iter().map(|id| fields! { command_id: *id }))
}

/// Any stored frames that have a command. They are left over if a worker died between storing a
/// frame and looking for its command.
pub(crate) fn select_leftovers(account: AccountId) -> Statement {
    let sql = select_matches!(
        " FROM mapier_settlements s CROSS JOIN mapier_command_ids i CROSS JOIN mapier_commands c
         WHERE s.account = :account AND i.command_id = s.command_id AND i.account = s.account
           AND c.id = i.command
         {ORDER BY s.id} LIMIT 1000"
    );
    Statement::new(sql, fields! { account: account })
}

/// In the order in which they were stored.
pub(crate) fn decode_matches(rows: Vec<Row>) -> Vec<Match> {
    let decode = |mut row: Row| {
        Some(Match {
            id: row.take("frame_id").ok()?,
            frame: ReceivedFrame {
                command_id: row.take("frame_command_id").ok()?,
                json: row.take("frame_json").ok()?,
                received_at: row.take("frame_time").ok()?,
            },
            command: Loaded::decode(&mut row)?,
        })
    };
    let mut matches: Vec<_> = rows.into_iter().filter_map(decode).collect();
    matches.sort_by_key(|found| found.id);
    matches
}

/// Deletes frames that are now in their commands' rows.
pub(crate) fn delete(ids: &[i64]) -> Statement {
    Statement::new(
        "DELETE FROM mapier_settlements {USING input} WHERE id IN (:id)",
        [],
    )
    .for_each(ids.iter().map(|id| fields! { id: *id }))
}

/// Drops the oldest frames until the rest are within their bounds.
pub(crate) fn evict(script: &mut Script, now: Stamp) {
    script.write(Statement::new(
        "DELETE FROM mapier_settlements WHERE id IN (
            SELECT id FROM mapier_settlements
            WHERE id <= (SELECT max(id) FROM mapier_settlements) - :protected
               OR stored_at < :expired
               OR (id <= (SELECT max(id) FROM mapier_settlements) - :kept AND received_at < coalesce(
                   (SELECT min(first_attempt_at) FROM mapier_under_way
                    WHERE stage = 'attempted' AND first_attempt_at > :expired), :latest))
            {FOR UPDATE SKIP LOCKED})",
        fields! { protected: KEPT_DURING_POST, kept: KEPT, expired: now - MAX_AGE, latest: now + CLOCK_SLACK },
    ));
    script.write(Statement::new(
        "DELETE FROM mapier_settlements WHERE id IN (
            SELECT id FROM mapier_settlements WHERE is_large AND id <= (
                SELECT id FROM mapier_settlements WHERE is_large ORDER BY id DESC LIMIT 1 OFFSET :kept)
            {FOR UPDATE SKIP LOCKED})",
        fields! { kept: KEPT_LARGE },
    ));
}
