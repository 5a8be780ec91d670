//! What the ledger says about each row, as the cells that a results file adds.

use futures_util::future::try_join_all;
use mapier_commands::{Entry, Verdict};

use crate::batch::Row;
use crate::send::dry_run::Checker;
use crate::send::spool::commands;

/// Verdict, status, error code, reason and command id.
type Cells = [String; 5];

pub(super) struct VerdictCells<'a> {
    checker: &'a Checker,
    /// After a failure the ledger is not asked again, since each try may wait for a timeout.
    failure: Option<anyhow::Error>,
}

impl<'a> VerdictCells<'a> {
    pub(super) fn new(checker: &'a Checker) -> Self {
        Self {
            checker,
            failure: None,
        }
    }

    pub(super) async fn of(&mut self, rows: &[Row]) -> Vec<Cells> {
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
        try_join_all(rows.iter().zip(answers).map(async |(row, answer)| {
            let entry = match answer {
                Ok(Some(entry)) => Some(entry),
                Ok(None) => self.checker.never_queued(row).await?,
                Err(error) => return Ok(without_verdict("conflict", &error.to_string())),
            };
            Ok(entry.map_or_else(|| without_verdict("unsent", ""), |entry| of_entry(&entry)))
        }))
        .await
    }
}

fn of_entry(entry: &Entry) -> Cells {
    let settlement = entry.settlement();
    let settlement = settlement.as_ref();
    let reason = match entry.verdict() {
        Some(_) => entry.reason().map(ToString::to_string),
        None => Some("no verdict yet, and it may have been sent".to_owned()),
    };
    [
        Some(entry.verdict().map_or("open", Verdict::as_str).to_owned()),
        settlement.map(|settlement| settlement.status().as_str().to_owned()),
        settlement.and_then(|settlement| Some(settlement.error_code()?.as_str().to_owned())),
        reason,
        entry.command_id().map(str::to_owned),
    ]
    .map(Option::unwrap_or_default)
}

fn without_verdict(state: &str, reason: &str) -> Cells {
    [state, "", "", reason, ""].map(str::to_owned)
}
