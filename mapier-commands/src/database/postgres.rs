//! A ledger in PostgreSQL, which workers on many machines may share.
//!
//! It leaves no state in a session, so it works through a pooler in transaction mode: each setting
//! is local to its transaction, and no statement has a name.

mod address;
mod connect;
mod errors;
mod statements;
mod tls;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use deadpool::managed::{self, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio_postgres::{Client, SimpleQueryMessage};

use self::address::Address;
use self::errors::classify;
use super::backend::{Access, Answer, Backend, Connection, Dialect, FORMAT, Step};
use super::value::Row;
use crate::stamp::Stamp;
use crate::{LedgerError, LedgerErrorKind, lock};

const DIALECT: Dialect = Dialect {
    // `to_regclass` would answer from a cache, which a wait for an advisory lock leaves stale.
    find_ledger: "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = 'mapier_meta' AND n.nspname = current_schema()",
    schema: include_str!("../../migrations/postgres/0002_relational.sql"),
};
/// A worker uses one at a time. The rest serve its queues and its callers' reads.
const POOL_SIZE: usize = 4;
/// How long one round trip may take.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(15);

/// Puts the ledger in the first schema of the path, even if a later one holds another ledger.
const FIRST_SCHEMA: &str =
    "SELECT set_config('search_path', coalesce(quote_ident(current_schema()), ''), true);";
/// Every query follows an index, which statistics from before a burst of rows would pass over.
const PLANNER: &str = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_sort = off; SET LOCAL jit = off;";
/// A worker that freezes before its COMMIT has left is thrown out before the others give up.
const TIMEOUTS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = '2s'; SET LOCAL lock_timeout = '3s';";
/// A record is on disk before its POST leaves, whatever the server's default.
const DURABLE: &str = "SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off';";
/// The mark by which `mapier_end_stalled_writers` knows a worker's transaction from an application's.
const WRITING: &str = "SELECT pg_advisory_xact_lock_shared('mapier_meta'::regclass::oid::int, 2);";
const END_STALLED: &str = "SELECT mapier_end_stalled_writers();";
const END_STALLED_EVERY: Duration = Duration::from_secs(2);
/// Takes the two locks of format 1: the one for making tables, and the one that all writers take.
const MIGRATE: &str = "
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '10s';
    SELECT pg_advisory_xact_lock(hashtext('mapier'), 1);
    SELECT pg_advisory_xact_lock(c.oid::int, 0) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = 'mapier_meta' AND n.nspname = current_schema();";
const COMMIT: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint; COMMIT";

pub(super) struct Postgres {
    address: Arc<Address>,
    pool: Pool<Connector>,
    ended_stalled_at: Arc<Mutex<Instant>>,
}

impl Postgres {
    pub(super) fn new(url: &str) -> Result<Self, LedgerError> {
        let address = Arc::new(Address::parse(url)?);
        let pool = Pool::builder(Connector(Arc::clone(&address))).max_size(POOL_SIZE);
        let pool =
            (pool.build()).map_err(|error| LedgerError::new(LedgerErrorKind::Other, error))?;
        Ok(Self {
            address,
            pool,
            ended_stalled_at: Arc::new(Mutex::new(Instant::now())),
        })
    }
}

impl Backend for Postgres {
    fn location(&self) -> String {
        self.address.to_string()
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Connection>, LedgerError>> {
        async {
            let connection = self.pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => error,
                error => LedgerError::new(LedgerErrorKind::Other, error),
            })?;
            let session = Session {
                connection: Some(connection),
                address: Arc::clone(&self.address),
                ended_stalled_at: Arc::clone(&self.ended_stalled_at),
                is_in_transaction: false,
                now: Stamp::default(),
            };
            Ok(Box::new(session) as Box<dyn Connection>)
        }
        .boxed()
    }
}

struct Connector(Arc<Address>);

impl managed::Manager for Connector {
    type Type = connect::Connection;
    type Error = LedgerError;

    async fn create(&self) -> Result<Self::Type, LedgerError> {
        self.0.connect().await
    }

    async fn recycle(
        &self,
        connection: &mut Self::Type,
        _: &Metrics,
    ) -> RecycleResult<LedgerError> {
        if connection.client.is_closed() {
            Err(RecycleError::message("the connection is closed"))
        } else {
            Ok(())
        }
    }
}

/// A connection while one caller has it.
struct Session {
    connection: Option<Object<Connector>>,
    address: Arc<Address>,
    ended_stalled_at: Arc<Mutex<Instant>>,
    is_in_transaction: bool,
    /// The server's time at the last commit.
    now: Stamp,
}

/// What a step is sent as.
enum Exchange {
    Text(String),
    Statement(Arc<super::Statement>),
    Commit,
}

enum Reply {
    Nothing,
    Rows(Vec<Row>),
    Time(Option<Stamp>),
}

impl Connection for Session {
    fn run(&mut self, steps: Vec<Step>) -> BoxFuture<'_, Result<Answer, LedgerError>> {
        async {
            let exchanges: Vec<_> = steps
                .into_iter()
                .filter_map(|step| self.exchange(step))
                .collect();
            let stays_open = std::mem::replace(&mut self.is_in_transaction, true);
            let client = &self
                .connection
                .as_ref()
                .ok_or_else(LedgerError::stopped)?
                .client;
            // Each is sent when it is first polled, without a wait for the one before.
            let replies = join_all(exchanges.into_iter().map(|exchange| send(client, exchange)));
            let replies = tokio::time::timeout(EXCHANGE_TIMEOUT, replies)
                .await
                .map_err(|_| {
                    LedgerError::new(
                        LedgerErrorKind::Unreachable,
                        format_args!("no answer in {EXCHANGE_TIMEOUT:?}"),
                    )
                })?;
            let mut results = Vec::new();
            for reply in replies {
                match reply.map_err(classify)? {
                    Reply::Nothing => {}
                    Reply::Rows(rows) => results.push(rows),
                    Reply::Time(now) => {
                        self.now = now.ok_or_else(|| {
                            LedgerError::new(
                                LedgerErrorKind::Other,
                                "the server did not tell the time",
                            )
                        })?;
                    }
                }
            }
            self.is_in_transaction = stays_open;
            Ok((results, self.now))
        }
        .boxed()
    }
}

impl Session {
    fn exchange(&mut self, step: Step) -> Option<Exchange> {
        Some(match step {
            Step::Begin(access) => {
                // One message ends a transaction and begins the next, so that a pooler, which lets go
                // of the server between transactions, never does so in the middle of a script.
                let was_open = std::mem::replace(&mut self.is_in_transaction, true);
                let commit = if was_open { "COMMIT;" } else { "" };
                Exchange::Text(format!("{commit}{}", self.begin(access)))
            }
            Step::Run(statement) => Exchange::Statement(statement),
            Step::Batch(sql) => Exchange::Text(sql.to_owned()),
            Step::Commit => {
                self.is_in_transaction = false;
                Exchange::Commit
            }
            // Old rows stay until the server vacuums.
            Step::Scrub => return None,
        })
    }

    fn end_stalled(&self) -> &'static str {
        let mut at = lock(&self.ended_stalled_at);
        if at.elapsed() < END_STALLED_EVERY {
            return "";
        }
        *at = Instant::now();
        END_STALLED
    }

    fn begin(&self, access: Access) -> String {
        let path = self.address.search_path().map_or_else(String::new, |path| {
            let quoted = path.replace('\\', r"\\").replace('\'', "''");
            format!("SELECT set_config('search_path', E'{quoted}', true);")
        });
        let format = format!("SELECT mapier_require_format('{FORMAT}');");
        let rest = match access {
            Access::Read => [PLANNER, TIMEOUTS, &format].concat(),
            Access::Write => [
                PLANNER,
                TIMEOUTS,
                DURABLE,
                &format,
                WRITING,
                self.end_stalled(),
            ]
            .concat(),
            Access::Inspect => TIMEOUTS.to_owned(),
            Access::Migrate => [DURABLE, MIGRATE].concat(),
        };
        format!("BEGIN ISOLATION LEVEL READ COMMITTED; {path}{FIRST_SCHEMA}{rest}")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| self.is_in_transaction) {
            // Closing it ends the transaction, and needs no answer from a server that may be gone.
            drop(Object::take(connection));
        }
    }
}

async fn send(client: &Client, exchange: Exchange) -> Result<Reply, tokio_postgres::Error> {
    match exchange {
        Exchange::Text(sql) => client.batch_execute(&sql).await.map(|()| Reply::Nothing),
        Exchange::Statement(statement) => {
            statements::run(client, &statement).await.map(Reply::Rows)
        }
        Exchange::Commit => {
            let time =
                client
                    .simple_query(COMMIT)
                    .await?
                    .iter()
                    .find_map(|message| match message {
                        SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok().map(Stamp),
                        _ => None,
                    });
            Ok(Reply::Time(time))
        }
    }
}
