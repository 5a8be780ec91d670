//! A ledger in PostgreSQL, which workers on many machines may share.
//!
//! Through a pooler it leaves no state in a session: each setting is local to its transaction, and no
//! statement has a name. A connection that has proved to be [`direct`] keeps its settings and
//! its prepared statements, which only makes it quicker.

mod address;
mod connect;
mod direct;
mod errors;
mod notifications;
mod parameters;
mod server;
mod session;
mod statements;
mod tls;

use std::convert::Infallible;
use std::sync::Arc;

use deadpool::managed::{
    self, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult,
};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use self::address::Address;
use self::session::{Endpoint, Session};
use super::backend::{Backend, Connection, Dialect, RunResult, Step, Trigger};
use crate::{LedgerError, LedgerErrorKind};

const DIALECT: Dialect = Dialect {
    // `to_regclass` would answer from a cache, which a wait for an advisory lock leaves stale.
    find_ledger: "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = 'mapier_meta' AND n.nspname = current_schema()",
    schema: include_str!("../../migrations/postgres/0002_relational.sql"),
    outbox_trigger: Some(Trigger {
        find_missing: "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relname = 'mapier_outbox' AND n.nspname = current_schema()
              AND NOT EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'mapier_notify')
              AND pg_has_role(c.relowner, 'USAGE') AND current_setting('transaction_read_only') = 'off'",
        create: include_str!("../../migrations/postgres/0003_outbox_trigger.sql"),
    }),
};
/// A worker uses one at a time. The rest serve its queues and its callers' reads.
const POOL_SIZE: usize = 4;

pub(super) struct Postgres {
    endpoint: Arc<Endpoint>,
    pool: Pool<Connector>,
}

impl Postgres {
    pub(super) fn new(url: &str) -> Result<Self, LedgerError> {
        let endpoint = Arc::new(Endpoint::new(Address::parse(url)?));
        let pool = Pool::builder(Connector(Arc::clone(&endpoint)))
            .max_size(POOL_SIZE)
            // The connection that was used last has the most statements prepared.
            .queue_mode(QueueMode::Lifo)
            .build()
            .map_err(|error| LedgerError::new(LedgerErrorKind::Other, error))?;
        Ok(Self { endpoint, pool })
    }
}

impl Backend for Postgres {
    fn location(&self) -> String {
        self.endpoint.address.to_string()
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, LedgerError>> {
        async {
            let session = self.pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => error,
                error => LedgerError::new(LedgerErrorKind::Other, error),
            })?;
            Ok(Box::new(Pooled(Some(session))) as Box<dyn Connection>)
        }
        .boxed()
    }

    fn watch_outbox<'a>(&'a self, inserted: &'a Notify) -> BoxFuture<'a, Infallible> {
        notifications::forward(&self.endpoint, inserted).boxed()
    }
}

struct Connector(Arc<Endpoint>);

impl managed::Manager for Connector {
    type Type = Session;
    type Error = LedgerError;

    async fn create(&self) -> Result<Session, LedgerError> {
        Session::open(&self.0).await
    }

    async fn recycle(&self, session: &mut Session, _: &Metrics) -> RecycleResult<LedgerError> {
        if session.is_closed() {
            Err(RecycleError::message("the connection is closed"))
        } else {
            Ok(())
        }
    }
}

/// A session while one caller has it. It is `None` only while it is dropped.
struct Pooled(Option<Object<Connector>>);

impl Connection for Pooled {
    fn run(&mut self, steps: Vec<Step>) -> BoxFuture<'_, Result<RunResult, LedgerError>> {
        async {
            let session = self.0.as_mut().ok_or_else(LedgerError::stopped)?;
            session.run(steps).await
        }
        .boxed()
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some(session) = self.0.take_if(|session| session.is_in_transaction()) {
            // Closing it ends the transaction, and needs no answer from a server that may be gone.
            drop(Object::take(session));
        }
    }
}
