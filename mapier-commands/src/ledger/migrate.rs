//! Makes a ledger's tables, or brings those of an earlier release up to date.

mod format_1;
mod transaction;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::transaction::Transaction;
use crate::database::{Access, Database, FORMAT, IfMissing, RETRY_PAUSE, Statement, newer_format};
use crate::{LedgerError, LedgerErrorKind};

/// How long to wait for another process that is upgrading a ledger. A million entries take a minute.
const UPGRADE_PATIENCE: Duration = Duration::from_secs(15 * 60);

/// What opening a ledger did to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Opened {
    /// It was up to date, or lives in memory.
    Unchanged,
    /// There was none, so an empty one was made.
    Created,
    /// It had an earlier format. Earlier releases now refuse it.
    Upgraded,
}

pub(super) async fn bring_up_to_date(
    database: &Database,
    if_missing: IfMissing,
) -> Result<Opened, LedgerError> {
    let began = Instant::now();
    let mut patience = database.patience();
    loop {
        match try_once(database, if_missing, &mut patience).await {
            // A ledger that fails in any other way has never worked, and so is misconfigured.
            Err(error) if error.kind() == LedgerErrorKind::Locked && began.elapsed() < patience => {
                sleep(RETRY_PAUSE).await;
            }
            result => return result,
        }
    }
}

async fn try_once(
    database: &Database,
    if_missing: IfMissing,
    patience: &mut Duration,
) -> Result<Opened, LedgerError> {
    let mut inspection = Transaction::begin(database, Access::Inspect).await?;
    let format = read_format(&mut inspection).await?;
    inspection.commit().await?;
    match format.as_deref() {
        Some(FORMAT) => return Ok(Opened::Unchanged),
        Some("1") => *patience = UPGRADE_PATIENCE,
        Some(newer) => return Err(newer_format(newer)),
        None if if_missing == IfMissing::Fail => {
            return Err(LedgerError::new(
                LedgerErrorKind::Missing,
                "the database holds no ledger",
            ));
        }
        None => {}
    }

    // One transaction, so that a kill leaves the old format whole. Another process may have been first.
    let mut migration = Transaction::begin(database, Access::Migrate).await?;
    let opened = match read_format(&mut migration).await?.as_deref() {
        Some(FORMAT) => Opened::Unchanged,
        Some("1") => {
            format_1::upgrade(&mut migration).await?;
            Opened::Upgraded
        }
        Some(newer) => return Err(newer_format(newer)),
        None => {
            migration.batch(database.dialect().schema).await?;
            Opened::Created
        }
    };
    migration.commit().await?;
    Ok(opened)
}

/// `None` if there is no ledger.
async fn read_format(transaction: &mut Transaction<'_>) -> Result<Option<String>, LedgerError> {
    let find_ledger = Statement::new(transaction.database().dialect().find_ledger, []);
    if transaction.query(find_ledger).await?.is_empty() {
        return Ok(None);
    }
    let select = Statement::new("SELECT value FROM mapier_meta WHERE key = 'format'", []);
    // Format 1 made its tables first, and wrote this row with its first entry.
    let row = transaction.query(select).await?.pop();
    row.map_or(Ok("1".to_owned()), |mut row| row.take("value"))
        .map(Some)
}
