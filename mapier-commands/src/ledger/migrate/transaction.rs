//! The transaction in which a ledger is inspected or migrated.

use std::sync::Arc;

use crate::LedgerError;
use crate::database::{Access, Connection, Database, Results, Row, Script, Statement, Step};

/// A transaction of several round trips. Dropping it rolls it back.
pub(super) struct Transaction<'a> {
    database: &'a Database,
    connection: Box<dyn Connection>,
    /// The `BEGIN`, which is sent with the first statement to save a round trip.
    begin: Option<Step>,
}

impl<'a> Transaction<'a> {
    pub(super) async fn begin(database: &'a Database, access: Access) -> Result<Self, LedgerError> {
        Ok(Self {
            database,
            connection: database.connect().await?,
            begin: Some(Step::Begin(access)),
        })
    }

    pub(super) fn database(&self) -> &'a Database {
        self.database
    }

    pub(super) async fn query(&mut self, statement: Statement) -> Result<Vec<Row>, LedgerError> {
        Ok(self
            .send(vec![Step::Run(Arc::new(statement))])
            .await?
            .pop()
            .unwrap_or_default())
    }

    pub(super) async fn batch(&mut self, sql: &'static str) -> Result<(), LedgerError> {
        self.send(vec![Step::Batch(sql)]).await.map(drop)
    }

    /// Runs a script's statements as part of this transaction.
    pub(super) async fn run(&mut self, script: &Script) -> Result<Results, LedgerError> {
        let rows = self.send(script.statements().collect()).await?;
        Ok(script.results(rows, self.database.now()))
    }

    pub(super) async fn commit(mut self) -> Result<(), LedgerError> {
        let (_, now) = self.connection.run(vec![Step::Commit]).await?;
        self.database.set_clock(now);
        Ok(())
    }

    async fn send(&mut self, steps: Vec<Step>) -> Result<Vec<Vec<Row>>, LedgerError> {
        let steps = self.begin.take().into_iter().chain(steps).collect();
        Ok(self.connection.run(steps).await?.0)
    }
}
