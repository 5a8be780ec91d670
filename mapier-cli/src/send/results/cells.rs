//! What the ledger says about each row, as the cells that a results file adds.

use mapier_commands::{Entry, Stage};

use crate::batch::Row;
use crate::send::checker::LedgerChecker;
use crate::send::spool::commands;
use crate::verdicts;

/// Verdict, status, error code, reason and command id.
type Cells = [String; 5];

pub(super) struct VerdictCells<'a> {
    checker: &'a LedgerChecker,
    /// After a failure the ledger is not asked again, since each try may wait for a timeout.
    failure: Option<anyhow::Error>,
}

impl<'a> VerdictCells<'a> {
    pub(super) fn new(checker: &'a LedgerChecker) -> Self {
        Self {
            checker,
            failure: None,
        }
    }

    pub(super) async fn for_rows(&mut self, rows: &[Row]) -> Vec<Cells> {
        let reason = if let Some(failure) = &self.failure {
            format!("{failure:#}")
        } else if self.checker.has_ledger() {
            match self.look_up(rows).await {
                Ok(cells) => return cells,
                Err(failure) => format!("{:#}", self.failure.insert(failure)),
            }
        } else {
            "without MAPIER_API_KEY, the ledger cannot say what was sent before".to_owned()
        };
        vec![without_verdict("unchecked", &reason); rows.len()]
    }

    /// Fails if the ledger could not be read for some rows.
    pub(super) fn finish(self) -> anyhow::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    async fn look_up(&self, rows: &[Row]) -> anyhow::Result<Vec<Cells>> {
        let answers = self.checker.check(&commands(rows)).await?;
        let refusals = self.checker.never_queued(rows).await?;
        let cells = (answers.into_iter().zip(refusals)).map(|(answer, refusal)| {
            match answer.map(|entry| entry.or(refusal)) {
                Ok(Some(entry)) => of_entry(&entry),
                Ok(None) => without_verdict("unsent", ""),
                Err(error) => without_verdict("conflict", &error.to_string()),
            }
        });
        Ok(cells.collect())
    }
}

fn of_entry(entry: &Entry) -> Cells {
    match entry.stage() {
        Stage::Recorded => without_verdict("waiting", ""),
        Stage::Attempted | Stage::Queued => {
            let [verdict, status, error_code, _, command_id] = verdicts::cells(entry);
            let reason = "no verdict yet, and it may have been sent".to_owned();
            [verdict, status, error_code, reason, command_id]
        }
        Stage::Closed => verdicts::cells(entry),
    }
}

fn without_verdict(state: &str, reason: &str) -> Cells {
    [state, "", "", reason, ""].map(str::to_owned)
}
