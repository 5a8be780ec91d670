//! Hears the outbox's trigger, on a connection of its own.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::session::{Endpoint, Session};
use crate::LedgerError;
use crate::database::{Access, Step};

/// The channel is named after the table's id, so that each ledger in a database has its own.
const LISTEN: &str = "DO $$ BEGIN
    EXECUTE format('LISTEN %I', 'mapier_outbox_' || 'mapier_outbox'::regclass::oid); END $$";
const RECONNECT_PAUSE: Duration = Duration::from_secs(2);

/// Passes each notification on to `inserted`. Behind a pooler it holds no connection, and does nothing.
pub(super) async fn forward(endpoint: &Arc<Endpoint>, inserted: &Notify) -> Infallible {
    loop {
        match listen(endpoint).await {
            Ok(Some(mut session)) => {
                while session.notified().await {
                    inserted.notify_one();
                }
            }
            Ok(None) => return std::future::pending().await,
            Err(error) => tracing::debug!("cannot listen for rows of the outbox: {error:#}"),
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

/// `None` behind a pooler, where `LISTEN` would stay on a connection that other clients get.
async fn listen(endpoint: &Arc<Endpoint>) -> Result<Option<Session>, LedgerError> {
    let mut session = Session::open(endpoint).await?;
    let begin = Step::Begin(Access::Inspect);
    session.run(vec![begin.clone(), Step::Commit]).await?;
    if !session.is_direct() {
        return Ok(None);
    }
    let steps = vec![begin, Step::Batch(LISTEN), Step::Commit];
    session.run(steps).await?;
    Ok(Some(session))
}

#[cfg(test)]
mod tests;
