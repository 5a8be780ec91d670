//! How much work of one account waits.

use std::time::Duration;

use super::Ledger;
use crate::LedgerError;
use crate::database::{Script, Statement, fields};
use crate::record::AccountId;
use crate::stamp::Stamp;

/// Reads only open commands and pending items, so its cost does not grow with the ledger's history.
const COUNTS: &str = "
    SELECT count(CASE WHEN stage = 'waiting' THEN 1 END) AS waiting,
        count(CASE WHEN stage <> 'waiting' THEN 1 END) AS under_way,
        min(CASE WHEN stage = 'waiting' THEN due_at END) AS first_due_at,
        (SELECT count(*) FROM mapier_items WHERE account = :account AND state = 'pending' AND queue IN (
            SELECT queue FROM mapier_subscriptions
            WHERE account = :account AND source = 'activity' AND queue <> 'log')) AS activity
    FROM mapier_commands WHERE verdict IS NULL AND account = :account";

/// The work of one account that is not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// Commands that have not left.
    pub waiting: u64,
    /// Commands that are attempted or queued.
    pub under_way: u64,
    /// The longest that a waiting command has been due.
    pub oldest_wait: Duration,
    /// Items of [activity queues](crate::Subscription::activity) that are not acknowledged or parked.
    pub activity: u64,
}

impl Ledger {
    pub(crate) async fn backlog_of(&self, account: AccountId) -> Result<Backlog, LedgerError> {
        let mut script = Script::default();
        let counts = script.read(Statement::new(COUNTS, fields! { account: account }));
        let mut results = self.database.run_once(&script).await?;
        let Some(mut row) = results.take(counts).pop() else {
            return Ok(Backlog::default());
        };
        let first_due_at: Option<Stamp> = row.take("first_due_at")?;
        Ok(Backlog {
            waiting: row.take("waiting")?,
            under_way: row.take("under_way")?,
            oldest_wait: first_due_at.map_or(Duration::ZERO, |at| results.now.ahead_of(at)),
            activity: row.take("activity")?,
        })
    }
}
