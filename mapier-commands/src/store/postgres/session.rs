//! One connection to PostgreSQL: its tables, its statements, its locks and its notifications.

use std::collections::{HashMap, HashSet};
use std::error::Error as _;
use std::future::poll_fn;
use std::sync::Arc;

use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::TlsStream;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Connection, Error, NoTls, Row, Socket, Statement};

use super::address::Address;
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
    pub(super) client: Client,
    statements: HashMap<String, Statement>,
    /// Tells this session's notifications from those of others.
    name: String,
    channel: String,
    connection: AbortHandle,
}

impl Session {
    pub(super) async fn open(
        address: &Address,
        if_missing: IfMissing,
        present: &HashSet<i64>,
        wake: Wake,
    ) -> Result<Self, LedgerError> {
        let connected = match address.tls()? {
            Some(tls) => address
                .config
                .connect(tls)
                .await
                .map(|parts| Self::new(parts, wake)),
            None => address
                .config
                .connect(NoTls)
                .await
                .map(|parts| Self::new(parts, wake)),
        };
        let mut session = connected.map_err(|error| classify(&error))?;
        session.check_encoding().await?;
        match session.prepare(if_missing, present).await {
            Ok(true) => Ok(session),
            Ok(false) => Err(LedgerError::new(
                LedgerErrorKind::Missing,
                "the database holds no ledger",
            )),
            Err(error) => Err(classify(&error)),
        }
    }

    fn new<T>((client, mut connection): (Client, Connection<Socket, T>), wake: Wake) -> Self
    where
        T: TlsStream + Unpin + Send + 'static,
    {
        let name = crate::fresh_key();
        let own_name = name.clone();
        let connection = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if matches!(message, AsyncMessage::Notification(note) if note.payload() != own_name)
                {
                    wake();
                }
            }
        });
        Self {
            client,
            statements: HashMap::new(),
            name,
            channel: String::new(),
            connection: connection.abort_handle(),
        }
    }

    /// In another encoding, one emoji would fail the transaction of every command beside it.
    async fn check_encoding(&self) -> Result<(), LedgerError> {
        let encoding: String = self
            .client
            .query_one_scalar("SHOW server_encoding", &[])
            .await
            .map_err(|error| classify(&error))?;
        if encoding == "UTF8" || encoding == "SQL_ASCII" {
            return Ok(());
        }
        Err(LedgerError::new(
            LedgerErrorKind::Other,
            format_args!("its encoding is {encoding}; use a database in UTF8"),
        ))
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
            self.client
                .batch_execute(&format!(
                    "BEGIN; SELECT {SCHEMA_LOCK}; {} COMMIT",
                    tables.concat()
                ))
                .await?;
        }
        self.client.batch_execute(SETTINGS).await?;
        for worker in present {
            self.set_present(*worker, true).await?;
        }
        // Channels belong to the whole database, where other schemas may hold other ledgers.
        self.channel = format!("mapier_{}", self.first_table().await?.unwrap_or_default());
        self.client
            .batch_execute(&format!("LISTEN {}", self.channel))
            .await?;
        Ok(true)
    }

    /// The id of the ledger's first table, if it is there.
    async fn first_table(&self) -> Result<Option<u32>, Error> {
        self.client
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
                .insert(sql.clone(), self.client.prepare(&sql).await?);
        }
        self.client.query(&self.statements[&sql], parameters).await
    }

    pub(super) async fn commit(&self, has_written: bool) -> Result<(), Error> {
        let notify = if has_written {
            format!("NOTIFY {}, '{}';", self.channel, self.name)
        } else {
            String::new()
        };
        self.client.batch_execute(&format!("{notify} COMMIT")).await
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
        // Otherwise a connection that waits for a silent server would stay open.
        self.connection.abort();
    }
}

pub(super) fn classify(error: &Error) -> LedgerError {
    let Some(refusal) = error.as_db_error() else {
        let cause = error
            .source()
            .map(|cause| format!(": {cause}"))
            .unwrap_or_default();
        let hint = if cause.contains("certificate") {
            "; for a private CA, add sslrootcert=FILE to the URL"
        } else {
            ""
        };
        return LedgerError::new(
            LedgerErrorKind::Unreachable,
            format_args!("{error}{cause}{hint}"),
        );
    };
    let code = refusal.code();
    let kind = match code.code().get(..2) {
        _ if *code == SqlState::DISK_FULL => LedgerErrorKind::Full,
        _ if *code == SqlState::LOCK_NOT_AVAILABLE => LedgerErrorKind::Locked,
        _ if *code == SqlState::INSUFFICIENT_PRIVILEGE => LedgerErrorKind::Denied,
        _ if *code == SqlState::INVALID_CATALOG_NAME => LedgerErrorKind::Missing,
        // Classes of SQLSTATE: authorization; connection, resources and shutdown; internal errors.
        Some("28") => LedgerErrorKind::Denied,
        Some("08" | "53" | "57") => LedgerErrorKind::Unreachable,
        Some("XX") => LedgerErrorKind::Corrupt,
        _ => LedgerErrorKind::Other,
    };
    // The server's DETAIL can quote a row, so only its message is kept.
    LedgerError::new(kind, refusal.message())
}
