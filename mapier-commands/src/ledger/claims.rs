//! Gives commands without an owner to workers, and takes them from workers that are gone.

use super::LOAD_BYTES;
use super::columns::{ClaimGroup, record_size};
use super::load::loaded_columns;
use crate::database::{Statement, fields};
use crate::key::{Key, unique_number};
use crate::record::{AccountId, WorkerId};
use crate::stamp::Stamp;

/// How many waiting commands a claim examines, at least, to find some that it may take.
const LOOKAHEAD: usize = 2048;

/// One worker's request for commands.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) account: AccountId,
    pub(crate) worker: WorkerId,
    pub(crate) group: ClaimGroup,
    pub(crate) due_before: Stamp,
    pub(crate) limit: usize,
    /// Marks the rows that this claim takes.
    version: i64,
}

impl Claim {
    pub(crate) fn new(
        account: AccountId,
        worker: WorkerId,
        group: ClaimGroup,
        due_before: Stamp,
        limit: usize,
    ) -> Self {
        Self {
            account,
            worker,
            group,
            due_before,
            limit,
            version: unique_number(),
        }
    }

    /// Takes the oldest commands, up to [`LOAD_BYTES`]. It passes over a conversation whose first command another worker
    /// has, since the rest could only wait for that.
    pub(crate) fn take(&self) -> Statement {
        Statement::new(
            concat!("UPDATE mapier_commands SET owner = :worker, version = :version WHERE id IN (
              SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY due_at, id) - size AS bytes_before FROM (
                SELECT c.id, oldest.due_at, ", record_size!(), " AS size FROM (
                    SELECT id, due_at FROM mapier_commands
                    WHERE owner IS NULL AND claim_group = :claim_group AND account = :account
                      AND due_at < :due_before
                    ORDER BY due_at, id LIMIT :lookahead
                ) oldest CROSS JOIN mapier_commands c
                WHERE c.id = oldest.id AND c.owner + 0 IS NULL AND c.claim_group = :claim_group
                  AND (c.claim_group = 'recovery' OR :worker = coalesce((
                      SELECT first.owner FROM mapier_commands first WHERE first.order_group = c.order_group
                      ORDER BY first.due_at, first.id LIMIT 1), :worker))
                {ORDER BY oldest.due_at, oldest.id} LIMIT :limit {FOR UPDATE OF c SKIP LOCKED}
              ) free) sized WHERE bytes_before < :bytes)"),
            fields! {
                worker: self.worker,
                version: self.version,
                claim_group: self.group.as_str(),
                account: self.account,
                due_before: self.due_before,
                lookahead: LOOKAHEAD.max(self.limit),
                limit: self.limit,
                bytes: LOAD_BYTES,
            },
        )
        // If the claim is lost, the worker's next write finds another version and has no effect.
        .without_sync()
    }

    /// Reads what [`take`](Self::take) took. That comes after the commit, so that no lock is held
    /// while the rows travel.
    pub(crate) fn select_taken(&self) -> Statement {
        let sql = concat!(
            "SELECT ",
            loaded_columns!(),
            " FROM mapier_commands c WHERE c.owner = :worker AND c.version = :version"
        );
        Statement::new(sql, fields! { worker: self.worker, version: self.version })
    }
}

/// Frees the commands of workers that have not been seen since `silent_since`. If such a worker is
/// alive after all, the only cost is a resend under the same key.
pub(crate) fn release_abandoned(silent_since: Stamp, latest: Stamp) -> Statement {
    Statement::new(
        "UPDATE mapier_commands SET owner = NULL, version = :version WHERE id IN (
            SELECT id FROM mapier_commands WHERE owner IS NOT NULL AND owner NOT IN (
                SELECT id FROM mapier_workers WHERE seen_at > :silent_since AND seen_at < :latest)
            {ORDER BY owner FOR UPDATE SKIP LOCKED})",
        fields! { version: unique_number(), silent_since: silent_since, latest: latest },
    )
}

/// Takes damaged rows out of all claim and order groups, so that no worker claims them again and no
/// command waits behind them.
pub(crate) fn quarantine(worker: WorkerId, keys: &[Key]) -> Statement {
    Statement::new(
        "UPDATE mapier_commands SET owner = NULL, claim_group = NULL, order_group = NULL
         {FROM input} WHERE key = :key AND owner = :worker",
        fields! { worker: worker },
    )
    .for_each(keys.iter().map(|key| fields! { key: *key }))
}

/// Frees the commands of a worker that shuts down.
pub(crate) fn release_own(worker: WorkerId) -> Statement {
    Statement::new(
        "UPDATE mapier_commands SET owner = NULL, version = :version WHERE id IN (
            SELECT id FROM mapier_commands WHERE owner = :worker {FOR UPDATE SKIP LOCKED})",
        fields! { version: unique_number(), worker: worker },
    )
}
