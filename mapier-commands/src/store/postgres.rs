mod address;
mod connect;
mod errors;
mod session;
mod tls;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;

use self::address::Address;
use self::errors::classify;
use self::session::{Session, Wake};
use super::{Access, Cursor, Found, IfMissing, LedgerError, LedgerErrorKind, Row, Store, Table};

/// How long one exchange with the server may take, connecting included.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(15);

/// After a restart of the server, a worker that lacks its lock may only be slower to reconnect.
const RECONNECT_GRACE: Duration = Duration::from_secs(5);

/// The write lock is named after the ledger's first table.
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock('mapier_meta'::regclass::oid::int, 0)";
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// A store in PostgreSQL, which workers on many machines may share.
///
/// It holds one connection. Writers take turns and each commits all its pending work at once, so
/// more would only wait; and this one carries the workers' session locks and `LISTEN`.
pub(super) struct Postgres {
    address: Address,
    if_missing: IfMissing,
    wake: Wake,
    session: Option<Session>,
    /// Made on the ledger's thread: an async caller could not drop it.
    runtime: Option<Runtime>,
    present: HashSet<i64>,
    reconnected_at: Option<Instant>,
    has_written: bool,
}

impl Postgres {
    pub(super) fn new(url: &str, if_missing: IfMissing) -> Result<Self, LedgerError> {
        Ok(Self {
            address: Address::parse(url)?,
            if_missing,
            wake: Arc::new(|| {}),
            session: None,
            runtime: None,
            present: HashSet::new(),
            reconnected_at: None,
            has_written: false,
        })
    }

    fn connect(&mut self) -> Result<(), LedgerError> {
        let runtime = match self.runtime.take() {
            Some(runtime) => runtime,
            None => tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("mapier-postgres")
                .enable_all()
                .build()
                .map_err(|error| LedgerError::new(LedgerErrorKind::Other, error))?,
        };
        let connecting = Session::open(
            &self.address,
            self.if_missing,
            &self.present,
            Arc::clone(&self.wake),
        );
        self.session = Some(block_on(self.runtime.insert(runtime), connecting)?);
        self.reconnected_at = (!self.present.is_empty()).then(Instant::now);
        // Tables that vanish later are a fault, not a reason to start afresh.
        self.if_missing = IfMissing::Fail;
        Ok(())
    }

    /// Runs one exchange. A session that fails is dropped, which also ends its transaction.
    fn with<T>(
        &mut self,
        exchange: impl AsyncFnOnce(&mut Session) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, LedgerError> {
        let (Some(runtime), Some(session)) = (&self.runtime, &mut self.session) else {
            return Err(LedgerError::new(
                LedgerErrorKind::Unreachable,
                "the connection was lost",
            ));
        };
        block_on(runtime, async {
            exchange(session).await.map_err(|error| classify(&error))
        })
        .inspect_err(|_| self.session = None)
    }
}

fn block_on<T>(
    runtime: &Runtime,
    work: impl Future<Output = Result<T, LedgerError>>,
) -> Result<T, LedgerError> {
    runtime.block_on(async {
        let silent = |_| {
            LedgerError::new(
                LedgerErrorKind::Unreachable,
                format_args!("no answer in {EXCHANGE_TIMEOUT:?}"),
            )
        };
        tokio::time::timeout(EXCHANGE_TIMEOUT, work)
            .await
            .map_err(silent)?
    })
}

impl Store for Postgres {
    fn location(&self) -> String {
        self.address.to_string()
    }

    fn begin(&mut self, access: Access) -> Result<Timestamp, LedgerError> {
        if self
            .session
            .as_ref()
            .is_none_or(|session| session.connection.client.is_closed())
        {
            self.connect()?;
        }
        self.has_written = false;
        let begin = if access == Access::Write {
            BEGIN_WRITE
        } else {
            BEGIN_READ
        };
        let sql = format!("{begin}; SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint");
        let replies =
            self.with(async |session| session.connection.client.simple_query(&sql).await)?;
        let now = replies.iter().rev().find_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => {
                Timestamp::from_millisecond(row.get(0)?.parse().ok()?).ok()
            }
            _ => None,
        });
        now.ok_or_else(|| {
            LedgerError::new(LedgerErrorKind::Other, "the server did not tell the time")
        })
    }

    fn get(&mut self, table: Table, keys: &[String]) -> Result<Vec<Found>, LedgerError> {
        let sql = format!("{} WHERE key = ANY($1)", select(table));
        self.with(async |session| {
            session
                .query(sql, &[&keys])
                .await?
                .iter()
                .map(found)
                .collect()
        })
    }

    fn scan(
        &mut self,
        table: Table,
        list: Option<&str>,
        after: Cursor,
        limit: usize,
    ) -> Result<Vec<Found>, LedgerError> {
        let (select, limit) = (select(table), i64::try_from(limit).unwrap_or(i64::MAX));
        self.with(async |session| {
            let rows = if let Some(list) = list {
                let sql = format!("{select} WHERE list = $1 AND (rank, position) > ($2, $3) ORDER BY rank, position LIMIT $4");
                session.query(sql, &[&list, &after.rank, &after.position, &limit]).await?
            } else {
                let sql = format!("{select} WHERE position > $1 ORDER BY position LIMIT $2");
                session.query(sql, &[&after.position, &limit]).await?
            };
            rows.iter().map(found).collect()
        })
    }

    fn write(&mut self, table: Table, rows: &[Row], deleted: &[String]) -> Result<(), LedgerError> {
        self.has_written = true;
        let sql = format!(
            "WITH deleted AS (DELETE FROM {table} WHERE key = ANY($5))
             INSERT INTO {table} (key, list, rank, value)
             SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[])
             ON CONFLICT (key) DO UPDATE SET list = excluded.list, rank = excluded.rank, value = excluded.value",
            table = table.name()
        );
        let (keys, lists, ranks, values): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = rows
            .iter()
            .map(|row| (&row.key, &row.list, row.rank, &row.value))
            .collect();
        self.with(async |session| {
            session
                .query(sql, &[&keys, &lists, &ranks, &values, &deleted])
                .await
                .map(drop)
        })
    }

    fn commit(&mut self) -> Result<(), LedgerError> {
        let has_written = self.has_written;
        self.with(async |session| session.commit(has_written).await)
    }

    fn rollback(&mut self) {
        self.with(async |session| session.connection.client.batch_execute("ROLLBACK").await)
            .ok();
    }

    fn set_present(&mut self, worker: i64, present: bool) -> Result<(), LedgerError> {
        // Noted first: if the exchange fails, the next session starts from this set.
        let changed = if present {
            self.present.insert(worker)
        } else {
            self.present.remove(&worker)
        };
        if changed {
            self.with(async |session| session.set_present(worker, present).await)
        } else {
            Ok(())
        }
    }

    fn is_present(&mut self, worker: i64) -> Result<bool, LedgerError> {
        let in_grace = self
            .reconnected_at
            .is_some_and(|at| at.elapsed() < RECONNECT_GRACE);
        Ok(in_grace
            || self.present.contains(&worker)
            || self.with(async |session| session.is_present(worker).await)?)
    }

    fn watch(&mut self, wake: Box<dyn Fn() + Send + Sync>) -> Duration {
        self.wake = wake.into();
        // Only for a notification that is lost with its connection.
        Duration::from_secs(1)
    }
}

fn select(table: Table) -> String {
    format!("SELECT key, rank, position, value FROM {}", table.name())
}

fn found(row: &tokio_postgres::Row) -> Result<Found, tokio_postgres::Error> {
    Ok(Found {
        key: row.try_get(0)?,
        cursor: Cursor {
            rank: row.try_get(1)?,
            position: row.try_get(2)?,
        },
        value: row.try_get(3)?,
    })
}
