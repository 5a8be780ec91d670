//! The statements of one round trip, and their results.

use std::sync::Arc;

use super::backend::{Access, Step};
use super::statement::Statement;
use super::value::Row;
use crate::LedgerError;
use crate::stamp::Stamp;

/// Writes that commit together, followed by reads.
///
/// The reads start after the commit. So of two processes that each write a row and then look for
/// the other's, at least one finds it.
///
/// To rule out most deadlocks, scripts write their tables in one order: workers, listeners,
/// coverage, pace, subscriptions, commands, event logs, items, events, settlements.
#[derive(Default)]
pub(crate) struct Script {
    writes: Vec<Arc<Statement>>,
    reads: Vec<Arc<Statement>>,
    scrubs: bool,
}

/// Identifies one statement's rows in the [`Results`].
#[derive(Clone, Copy)]
pub(crate) enum Output {
    /// The statement had no input, and was left out.
    Empty,
    Write(usize),
    Read(usize),
}

pub(crate) struct Results {
    writes: Vec<Vec<Row>>,
    reads: Vec<Vec<Row>>,
    /// The database's time after the last statement.
    pub(crate) now: Stamp,
}

impl Script {
    pub(crate) fn write(&mut self, statement: Statement) -> Output {
        add(&mut self.writes, statement).map_or(Output::Empty, Output::Write)
    }

    pub(crate) fn read(&mut self, statement: Statement) -> Output {
        add(&mut self.reads, statement).map_or(Output::Empty, Output::Read)
    }

    /// Has the database drop its old copies of erased text after the commit.
    pub(crate) fn scrub(&mut self) {
        self.scrubs = true;
    }

    pub(crate) fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.reads.is_empty() && !self.scrubs
    }

    #[cfg(feature = "test-hooks")]
    pub(super) fn writes(&self) -> &[Arc<Statement>] {
        &self.writes
    }

    pub(super) fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        let write = if self.writes.iter().any(|it| it.needs_sync) {
            Access::Write
        } else {
            Access::WriteWithoutSync
        };
        for (access, statements) in [(write, &self.writes), (Access::Read, &self.reads)] {
            if !statements.is_empty() {
                steps.push(Step::Begin(access));
                steps.extend(statements.iter().cloned().map(Step::Run));
            }
        }
        steps.extend(steps.is_empty().then_some(Step::Begin(Access::Read)));
        steps.push(Step::Commit);
        steps.extend(self.scrubs.then_some(Step::Scrub));
        steps
    }

    /// Its statements, for a transaction that is already open.
    pub(crate) fn statements(&self) -> impl Iterator<Item = Step> {
        self.writes
            .iter()
            .chain(&self.reads)
            .cloned()
            .map(Step::Run)
    }

    pub(crate) fn results(&self, mut rows: Vec<Vec<Row>>, now: Stamp) -> Results {
        Results {
            reads: rows.split_off(self.writes.len()),
            writes: rows,
            now,
        }
    }
}

fn add(statements: &mut Vec<Arc<Statement>>, statement: Statement) -> Option<usize> {
    statement.has_work().then(|| {
        statements.push(Arc::new(statement));
        statements.len() - 1
    })
}

impl Results {
    pub(crate) fn take(&mut self, output: Output) -> Vec<Row> {
        match output {
            Output::Empty => Vec::new(),
            Output::Write(index) => std::mem::take(&mut self.writes[index]),
            Output::Read(index) => std::mem::take(&mut self.reads[index]),
        }
    }

    /// Decodes a statement's rows, and skips damaged ones. Use it only where a missing row is
    /// harmless.
    pub(crate) fn decode<T>(
        &mut self,
        output: Output,
        decode: impl FnMut(Row) -> Result<T, LedgerError>,
    ) -> Vec<T> {
        self.take(output)
            .into_iter()
            .map(decode)
            .filter_map(Result::ok)
            .collect()
    }

    /// For a statement that [reports its changes](Statement::reporting_changes): the positions of
    /// the input rows that changed something.
    pub(crate) fn changed(&mut self, output: Output) -> impl Iterator<Item = usize> + use<> {
        (self.take(output).into_iter()).filter_map(|mut row| row.take("position").ok())
    }
}
