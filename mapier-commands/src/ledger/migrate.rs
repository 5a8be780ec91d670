//! Makes a ledger's tables, or brings those of an earlier release up to date.

mod format_1;
mod transaction;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::transaction::Transaction;
use crate::database::{
    Access, Database, FORMAT, IfMissing, RETRY_PAUSE, Script, Statement, newer_format,
};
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
            // Only a lock is waited out. At this point any other error most likely means a wrong
            // setting.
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
    let found = inspect(&mut inspection).await?;
    inspection.commit().await?;
    match found.format.as_deref() {
        Some(FORMAT) => {
            if found.lacks_trigger {
                add_trigger(database).await;
            }
            return Ok(Opened::Unchanged);
        }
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
    let opened = match inspect(&mut migration).await?.format.as_deref() {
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
    if let Some(trigger) = &database.dialect().outbox_trigger
        && opened != Opened::Unchanged
    {
        migration.batch(trigger.create).await?;
    }
    migration.commit().await?;
    Ok(opened)
}

/// Gives the outbox's trigger to a ledger that was made without it. The ledger works all the same, so a
/// failure is only logged, and the next process to open it tries again.
async fn add_trigger(database: &Database) {
    let added = async {
        let mut migration = Transaction::begin(database, Access::Migrate).await?;
        if let Some(trigger) = &database.dialect().outbox_trigger
            && inspect(&mut migration).await?.lacks_trigger
        {
            migration.batch(trigger.create).await?;
        }
        migration.commit().await
    };
    if let Err(error) = added.await {
        tracing::warn!(
            "the outbox's trigger was not added, so its rows are found by polling until `mapier ledger migrate` adds it: {error:#}"
        );
    }
}

#[derive(Default)]
struct Inspection {
    /// `None` if there is no ledger.
    format: Option<String>,
    lacks_trigger: bool,
}

async fn inspect(transaction: &mut Transaction<'_>) -> Result<Inspection, LedgerError> {
    let dialect = transaction.database().dialect();
    let find_ledger = Statement::new(dialect.find_ledger, []);
    if transaction.query(find_ledger).await?.is_empty() {
        return Ok(Inspection::default());
    }
    let mut script = Script::default();
    let select = "SELECT value FROM mapier_meta WHERE key = 'format'";
    let format = script.read(Statement::new(select, []));
    let missing = (dialect.outbox_trigger.as_ref())
        .map(|trigger| script.read(Statement::new(trigger.find_missing, [])));
    let mut results = transaction.run(&script).await?;
    // Format 1 made its tables first, and wrote this row with its first entry.
    let format = match results.take(format).pop() {
        Some(mut row) => row.take("value")?,
        None => "1".to_owned(),
    };
    Ok(Inspection {
        format: Some(format),
        lacks_trigger: missing.is_some_and(|missing| !results.take(missing).is_empty()),
    })
}
