//! One connection to PostgreSQL: its tables, its statements, its locks and its notifications.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::task::AbortHandle;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Error, Row, Statement};

use super::address::Address;
use super::connect::Connection;
use super::errors::classify;
use crate::store::{IfMissing, LedgerError, LedgerErrorKind, Table};

pub(super) type Wake = Arc<dyn Fn() + Send + Sync>;

/// The advisory lock under which tables are made: `IF NOT EXISTS` alone fails in a race.
const SCHEMA_LOCK: &str = "pg_advisory_xact_lock(hashtext('mapier'), 1)";

/// - A worker that is frozen while it holds the write lock is thrown out before the others give up.
/// - Every query has an index, which a plan made while the tables were empty would pass over.
/// - A record is on disk before its POST leaves, whatever the server's default.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '8s';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) struct Session {
    pub(super) connection: Connection,
    statements: HashMap<String, Statement>,
    channel: String,
    waker: AbortHandle,
}

impl Session {
    pub(super) async fn open(
        address: &Address,
        if_missing: IfMissing,
        present: &HashSet<i64>,
        wake: Wake,
    ) -> Result<Self, LedgerError> {
        let connection = address.connect().await?;
        if let Some(path) = address.search_path() {
            let sql = "SELECT set_config('search_path', $1, false)";
            let set = connection.client.execute(sql, &[&path]).await;
            set.map_err(|error| classify(&error))?;
        }
        let notified = Arc::clone(&connection.notified);
        let waker = tokio::spawn(async move {
            loop {
                notified.notified().await;
                wake();
            }
        });
        let mut session = Self {
            connection,
            statements: HashMap::new(),
            channel: String::new(),
            waker: waker.abort_handle(),
        };
        match session.prepare(if_missing, present).await {
            Ok(true) => Ok(session),
            Ok(false) => Err(LedgerError::new(
                LedgerErrorKind::Missing,
                "the database holds no ledger",
            )),
            Err(error) => Err(classify(&error)),
        }
    }

    /// Returns whether the tables are there.
    async fn prepare(
        &mut self,
        if_missing: IfMissing,
        present: &HashSet<i64>,
    ) -> Result<bool, Error> {
        if self.first_table().await?.is_none() {
            if if_missing == IfMissing::Fail {
                return Ok(false);
            }
            let tables = Table::ALL.map(Table::name).map(|table| {
                format!(
                    r#"CREATE TABLE IF NOT EXISTS {table} (
                        position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, key text COLLATE "C" NOT NULL UNIQUE,
                        list text COLLATE "C", rank bigint NOT NULL, value text NOT NULL);
                    CREATE INDEX IF NOT EXISTS {table}_lists ON {table} (list, rank, position) WHERE list IS NOT NULL;"#
                )
            });
            self.connection
                .client
                .batch_execute(&format!(
                    "BEGIN; SELECT {SCHEMA_LOCK}; {} COMMIT",
                    tables.concat()
                ))
                .await?;
        }
        self.connection.client.batch_execute(SETTINGS).await?;
        for worker in present {
            self.set_present(*worker, true).await?;
        }
        // Channels belong to the whole database, where other schemas may hold other ledgers.
        self.channel = format!("mapier_{}", self.first_table().await?.unwrap_or_default());
        self.connection
            .client
            .batch_execute(&format!("LISTEN {}", self.channel))
            .await?;
        Ok(true)
    }

    /// The id of the ledger's first table, if it is there.
    async fn first_table(&self) -> Result<Option<u32>, Error> {
        self.connection
            .client
            .query_one_scalar("SELECT to_regclass($1)::oid", &[&Table::Meta.name()])
            .await
    }

    pub(super) async fn query(
        &mut self,
        sql: String,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Error> {
        if !self.statements.contains_key(&sql) {
            self.statements
                .insert(sql.clone(), self.connection.client.prepare(&sql).await?);
        }
        self.connection
            .client
            .query(&self.statements[&sql], parameters)
            .await
    }

    pub(super) async fn commit(&self, has_written: bool) -> Result<(), Error> {
        let notify = if has_written {
            format!("NOTIFY {};", self.channel)
        } else {
            String::new()
        };
        self.connection
            .client
            .batch_execute(&format!("{notify} COMMIT"))
            .await
    }

    /// The lock is shared, so that a new session need not wait until the server notices that the
    /// worker's old one is gone.
    pub(super) async fn set_present(&mut self, worker: i64, present: bool) -> Result<(), Error> {
        let function = if present {
            "pg_advisory_lock_shared"
        } else {
            "pg_advisory_unlock_shared"
        };
        self.query(format!("SELECT {function}($1)"), &[&worker])
            .await
            .map(drop)
    }

    pub(super) async fn is_present(&mut self, worker: i64) -> Result<bool, Error> {
        let sql = "SELECT 1 WHERE NOT pg_try_advisory_xact_lock($1)";
        Ok(!self.query(sql.to_owned(), &[&worker]).await?.is_empty())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.waker.abort();
    }
}
