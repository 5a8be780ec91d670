//! Sends a script's steps over one connection, all in one round trip.

use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio_postgres::SimpleQueryMessage;

use super::address::Address;
use super::connect::Connection;
use super::direct;
use super::errors::classify;
use super::statements::{self, Prepared};
use crate::database::backend::{Access, FORMAT, RunResult, Step};
use crate::database::{Row, Statement};
use crate::stamp::Stamp;
use crate::{LedgerError, LedgerErrorKind, lock};

const ROUND_TRIP_TIMEOUT: Duration = Duration::from_secs(15);
/// A plan that was made for a small table can be slow on a large one. So plans are made again each
/// time the connection has been busy for this long: at once after a slow script, and rarely when idle.
const REPLAN_AFTER: Duration = Duration::from_millis(250);

/// Forces index scans. Statistics from before a burst of rows would choose slower plans.
const PLANNER: [&str; 6] = [
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_sort = off",
    "jit = off",
];
/// A worker that freezes before its COMMIT has left is disconnected before the others give up.
const TIMEOUTS: [&str; 2] = [
    "idle_in_transaction_session_timeout = '2s'",
    "lock_timeout = '3s'",
];
const MIGRATION_TIMEOUTS: [&str; 2] = [
    "idle_in_transaction_session_timeout = '30s'",
    "lock_timeout = '10s'",
];
/// The mark by which `mapier_end_stalled_writers` tells a worker's transaction from an application's.
const MARK_AS_WRITER: &str = "pg_advisory_xact_lock_shared('mapier_meta'::regclass::oid::int, 2)";
const END_STALLED: &str = "SELECT mapier_end_stalled_writers();";
const END_STALLED_EVERY: Duration = Duration::from_secs(2);
/// Takes the two locks of format 1: the one for making tables, and the one that all writers take.
const LOCK_FOR_MIGRATION: &str = "
    SELECT pg_advisory_xact_lock(hashtext('mapier'), 1);
    SELECT pg_advisory_xact_lock(c.oid::int, 0) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = 'mapier_meta' AND n.nspname = current_schema();";
const COMMIT: &str =
    "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, pg_backend_pid(); COMMIT";

/// What the sessions of one ledger share.
pub(super) struct Endpoint {
    pub(super) address: Address,
    /// When stalled writers were last looked for. It is kept here because a session that times out
    /// behind such a writer is dropped.
    last_stall_check: Mutex<Instant>,
}

impl Endpoint {
    pub(super) fn new(address: Address) -> Self {
        Self {
            address,
            last_stall_check: Mutex::new(Instant::now()),
        }
    }
}

pub(super) struct Session {
    connection: Connection,
    endpoint: Arc<Endpoint>,
    /// The process id that the server gave at login.
    login_pid: Option<i64>,
    /// Whether no pooler stands in between. That is known after the first commit.
    is_direct: bool,
    /// `None` until the session has its settings, which happens only if it is direct.
    prepared: Option<Prepared>,
    busy_since_planning: Duration,
    is_in_transaction: bool,
    /// The server's time at the last commit.
    now: Stamp,
}

/// What a step is sent as.
enum Request {
    Text(String),
    Statement(Arc<Statement>),
    Commit,
}

enum Reply {
    Nothing,
    Rows(Vec<Row>),
    /// The server's time and process id.
    Committed(Option<(Stamp, i64)>),
}

/// How long a setting lasts.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Transaction,
    Session,
}

impl Session {
    pub(super) async fn open(endpoint: &Arc<Endpoint>) -> Result<Self, LedgerError> {
        let connection = endpoint.address.connect().await?;
        Ok(Self {
            login_pid: direct::login_pid(&connection.client).await,
            connection,
            endpoint: Arc::clone(endpoint),
            is_direct: false,
            prepared: None,
            busy_since_planning: Duration::ZERO,
            is_in_transaction: false,
            now: Stamp::default(),
        })
    }

    pub(super) fn is_closed(&self) -> bool {
        self.connection.client.is_closed()
    }

    /// Also true after a run that failed or was dropped.
    pub(super) fn is_in_transaction(&self) -> bool {
        self.is_in_transaction
    }

    pub(super) fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// Waits for a notification. Returns `false` once the connection has closed.
    pub(super) async fn notified(&mut self) -> bool {
        self.connection.notifications.recv().await.is_some()
    }

    pub(super) async fn run(&mut self, steps: Vec<Step>) -> Result<RunResult, LedgerError> {
        let requests = steps.into_iter().filter_map(|step| self.request(step));
        let requests: Vec<_> = requests.collect();
        let stays_open = std::mem::replace(&mut self.is_in_transaction, true);
        let began = Instant::now();
        // Each is sent when it is first polled, without a wait for the one before.
        let replies = join_all(requests.into_iter().map(|request| self.send(request)));
        let Ok(replies) = tokio::time::timeout(ROUND_TRIP_TIMEOUT, replies).await else {
            let detail = format_args!("no answer in {ROUND_TRIP_TIMEOUT:?}");
            return Err(LedgerError::new(LedgerErrorKind::Unreachable, detail));
        };
        self.busy_since_planning += began.elapsed();
        let mut results = Vec::new();
        for reply in replies {
            match reply.map_err(classify)? {
                Reply::Nothing => {}
                Reply::Rows(rows) => results.push(rows),
                Reply::Committed(Some((now, pid))) => {
                    (self.now, self.is_direct) = (now, self.login_pid == Some(pid));
                }
                Reply::Committed(None) => {
                    let detail = "the server did not tell the time";
                    return Err(LedgerError::new(LedgerErrorKind::Other, detail));
                }
            }
        }
        self.is_in_transaction = stays_open;
        Ok((results, self.now))
    }

    fn request(&mut self, step: Step) -> Option<Request> {
        Some(match step {
            Step::Begin(access) => {
                // One message ends a transaction and begins the next, so that a pooler, which lets go
                // of the server between transactions, never does so in the middle of a script.
                let was_open = std::mem::replace(&mut self.is_in_transaction, true);
                let commit = if was_open { "COMMIT;" } else { "" };
                let preamble = self.preamble(access);
                Request::Text(format!(
                    "{commit}BEGIN ISOLATION LEVEL READ COMMITTED; {preamble}"
                ))
            }
            Step::Run(statement) => Request::Statement(statement),
            Step::Batch(sql) => Request::Text(sql.to_owned()),
            Step::Commit => {
                self.is_in_transaction = false;
                Request::Commit
            }
            // Old rows stay until the server vacuums.
            Step::Scrub => return None,
        })
    }

    /// The statements with which a transaction starts.
    fn preamble(&mut self, access: Access) -> String {
        let mut sql = match access {
            Access::Inspect => return self.settings(Scope::Transaction, &TIMEOUTS),
            Access::Migrate => {
                return self.settings(Scope::Transaction, &MIGRATION_TIMEOUTS) + LOCK_FOR_MIGRATION;
            }
            Access::Read | Access::Write => self.script_settings(),
            Access::WriteWithoutSync => {
                self.script_settings() + "SET LOCAL synchronous_commit = off;"
            }
        };
        _ = write!(sql, "SELECT mapier_require_format('{FORMAT}')");
        if access != Access::Read {
            _ = write!(sql, ", {MARK_AS_WRITER};");
            let mut last_stall_check = lock(&self.endpoint.last_stall_check);
            if last_stall_check.elapsed() >= END_STALLED_EVERY {
                *last_stall_check = Instant::now();
                sql += END_STALLED;
            }
        }
        sql
    }

    /// A direct session gets its settings once, and any other in each transaction.
    fn script_settings(&mut self) -> String {
        let all = || [&PLANNER[..], &TIMEOUTS].concat();
        if !self.is_direct {
            self.settings(Scope::Transaction, &all())
        } else if self.prepared.is_none() {
            self.prepared = Some(Prepared::default());
            self.settings(Scope::Session, &all()) + "SET plan_cache_mode = force_generic_plan;"
        } else if self.busy_since_planning >= REPLAN_AFTER {
            self.busy_since_planning = Duration::ZERO;
            "DISCARD PLANS;".to_owned()
        } else {
            String::new()
        }
    }

    /// The SQL that applies these settings, the ledger's schema, and durable commits.
    fn settings(&self, scope: Scope, settings: &[&str]) -> String {
        let is_local = scope == Scope::Transaction;
        let mut sql = String::new();
        if let Some(path) = self.endpoint.address.search_path() {
            let quoted = path.replace('\\', r"\\").replace('\'', "''");
            _ = write!(
                sql,
                "SELECT set_config('search_path', E'{quoted}', {is_local});"
            );
        }
        // The ledger is in the first schema of the path, even if a later one holds another ledger.
        // A record is on disk before its POST leaves, whatever the server's default.
        _ = write!(
            sql,
            "SELECT set_config('search_path', coalesce(quote_ident(current_schema()), ''), {is_local}),
                set_config('synchronous_commit',
                    coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), {is_local});"
        );
        for setting in settings {
            let scope = if is_local { "LOCAL" } else { "SESSION" };
            _ = write!(sql, "SET {scope} {setting};");
        }
        sql
    }

    async fn send(&self, request: Request) -> Result<Reply, tokio_postgres::Error> {
        let client = &self.connection.client;
        match request {
            Request::Text(sql) => client.batch_execute(&sql).await.map(|()| Reply::Nothing),
            Request::Statement(statement) => {
                let rows = statements::run(client, self.prepared.as_ref(), &statement).await?;
                Ok(Reply::Rows(rows))
            }
            Request::Commit => {
                let time_and_pid = |message: &SimpleQueryMessage| {
                    let SimpleQueryMessage::Row(row) = message else {
                        return None;
                    };
                    let number = |column: usize| row.try_get(column).ok()??.parse().ok();
                    Some((Stamp(number(0)?), number(1)?))
                };
                let messages = client.simple_query(COMMIT).await?;
                Ok(Reply::Committed(messages.iter().find_map(time_and_pid)))
            }
        }
    }
}
