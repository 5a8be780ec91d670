//! Moves rows from the outbox to the commands, by the rules of `send`.

use std::sync::Arc;

use super::outbox::{self, OutboxRow};
use super::update::update;
use crate::LedgerError;
use crate::database::{Database, Row, Script};
use crate::entry::AccountRecord;

/// Makes a command of each row and deletes it, or notes in the row why it cannot be taken.
///
/// Several workers may take one row at once: its key makes them store one command. `on_stored` is called
/// as soon as the commands can be claimed, which is before the rows are deleted.
pub(crate) async fn take_rows(
    database: &Database,
    account: &AccountRecord,
    rows: Vec<Row>,
    on_stored: impl FnOnce(),
) -> Result<Taken, LedgerError> {
    let (mut submissions, mut problems, mut taken) = (Vec::new(), Vec::new(), Taken::default());
    for row in rows.into_iter().filter_map(OutboxRow::decode) {
        taken.last_id = taken.last_id.max(Some(row.id));
        match row.submission {
            Ok(submission) => submissions.push((row.id, submission, row.is_cancelled)),
            Err(problem) => problems.push((row.id, problem)),
        }
    }
    let keys = submissions
        .iter()
        .map(|(_, submission, _)| Arc::clone(&submission.key))
        .collect();
    // This commit must wait for the disk: the deletion below is retried, also after a crash of the database.
    let outcomes = update(database, account, keys, |index, current| {
        let (_, submission, is_cancelled) = &submissions[index];
        let mut record = current.accept(submission)?;
        if let Some(record) = record.as_mut().filter(|_| *is_cancelled) {
            record.cancel(current.now);
        }
        Ok(record)
    })
    .await?;
    if !submissions.is_empty() {
        on_stored();
    }

    let mut moved = Vec::new();
    for ((id, _, is_cancelled), outcome) in submissions.iter().zip(outcomes) {
        match outcome {
            Ok((_, has_changed)) => {
                moved.push(*id);
                taken.cancelled += u64::from(has_changed && *is_cancelled);
            }
            Err(error) => problems.push((*id, error.to_string())),
        }
    }
    for (id, problem) in &problems {
        tracing::warn!("row {id} of mapier_outbox is not sent: {problem}");
    }
    let mut script = Script::default();
    script.write(outbox::delete(moved.into_iter()));
    script.write(outbox::set_problems(problems.into_iter()));
    database.run(&script).await?;
    Ok(taken)
}

#[derive(Default)]
pub(crate) struct Taken {
    /// `None` if there was no row.
    pub(crate) last_id: Option<i64>,
    /// How many became commands that are cancelled.
    pub(crate) cancelled: u64,
}
