//! Runs SQL on SQLite or PostgreSQL, and knows nothing about commands.
//!
//! All work is a [`Script`]: writes in one transaction, then reads that see them and everything else
//! committed by then. A script is sent whole, so it costs one round trip, and no lock is held while
//! this process thinks. That is why a row is changed by comparing its version, not by locking it.

#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres")),
    expect(dead_code, reason = "some of this serves only one of the databases")
)]

mod backend;
mod clock;
#[cfg(feature = "test-hooks")]
pub mod hooks;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
mod script;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;
mod value;

use std::convert::Infallible;
use std::ffi::OsStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use self::backend::Backend;
pub(crate) use self::backend::{Access, Connection, Dialect, FORMAT, Step};
use self::clock::LedgerClock;
pub(crate) use self::location::IfMissing;
use self::location::Location;
pub(crate) use self::script::{Output, Results, Script};
pub(crate) use self::statement::{Statement, fields};
pub(crate) use self::value::{Row, ToValue, Value, unreadable};
use crate::stamp::Stamp;
use crate::{LedgerError, LedgerErrorKind, lock};

/// Long enough for a database to restart.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);
/// The pause before a script that has failed is run again.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The pause after a poll that found nothing and `took` this long, so that a slow one is rare.
pub(crate) fn idle_pause(took: Duration) -> Duration {
    (5 * took).clamp(Duration::from_millis(100), Duration::from_secs(2))
}

pub(crate) struct Database {
    backend: Arc<dyn Backend>,
    clock: Mutex<LedgerClock>,
    patience: Mutex<Duration>,
    writes_fail_since: Mutex<Option<Instant>>,
    /// Set while writes have been failing for longer than the patience.
    trouble: watch::Sender<Option<LedgerError>>,
    #[cfg(feature = "test-hooks")]
    hooks: Option<Arc<dyn hooks::Hooks>>,
}

impl Database {
    /// The database at a file's path, a `postgres://` URL or `memory`. It connects when first used.
    #[cfg_attr(
        not(feature = "sqlite"),
        expect(unused_variables, reason = "only a file is made by connecting")
    )]
    pub(crate) fn at(location: &OsStr, if_missing: IfMissing) -> Result<Self, LedgerError> {
        match Location::parse(location)? {
            #[cfg(feature = "sqlite")]
            Location::Memory => Ok(Self::memory()),
            #[cfg(feature = "sqlite")]
            Location::File(path) => Ok(Self::new(Arc::new(sqlite::Sqlite::file(path, if_missing)))),
            #[cfg(feature = "postgres")]
            Location::Postgres(url) => Ok(Self::new(Arc::new(postgres::Postgres::new(&url)?))),
            #[cfg(not(feature = "sqlite"))]
            Location::Memory | Location::File(_) => Err(needs_feature("sqlite")),
            #[cfg(not(feature = "postgres"))]
            Location::Postgres(_) => Err(needs_feature("postgres")),
        }
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn memory() -> Self {
        Self::new(Arc::new(sqlite::Sqlite::memory()))
    }

    fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            clock: Mutex::new(LedgerClock::new()),
            patience: Mutex::new(DEFAULT_PATIENCE),
            writes_fail_since: Mutex::new(None),
            trouble: watch::Sender::new(None),
            #[cfg(feature = "test-hooks")]
            hooks: None,
        }
    }

    /// Retries a script until it works or the patience runs out. A commit that reports an error may
    /// still have taken effect, so the script must be idempotent.
    pub(crate) async fn run(&self, script: &Script) -> Result<Results, LedgerError> {
        // The patience runs from the first failure, not from the start, since this process may have
        // been suspended during the first try.
        let mut failed_at = None;
        loop {
            match self.run_once(script).await {
                Err(_)
                    if failed_at.get_or_insert_with(Instant::now).elapsed() < self.patience() =>
                {
                    sleep(RETRY_PAUSE).await;
                }
                result => return result,
            }
        }
    }

    /// [Runs](Self::run) a script of this one read, and gives its rows.
    pub(crate) async fn read(&self, statement: Statement) -> Result<Vec<Row>, LedgerError> {
        let mut script = Script::default();
        let rows = script.read(statement);
        Ok(self.run(&script).await?.take(rows))
    }

    /// [Runs](Self::run) a script of this one write, and gives its rows.
    pub(crate) async fn write(&self, statement: Statement) -> Result<Vec<Row>, LedgerError> {
        let mut script = Script::default();
        let rows = script.write(statement);
        Ok(self.run(&script).await?.take(rows))
    }

    pub(crate) async fn run_once(&self, script: &Script) -> Result<Results, LedgerError> {
        if script.is_empty() {
            return Ok(script.results(Vec::new(), self.now()));
        }
        let began = Instant::now();
        let result = self
            .execute(script)
            .await
            .map_err(|error| self.locate(error));
        if script.has_writes() {
            self.note_write(result.as_ref().err());
        }
        let (rows, now) = result?;
        lock(&self.clock).set(now, began.elapsed());
        Ok(script.results(rows, self.with_test_clock(now)))
    }

    async fn execute(&self, script: &Script) -> Result<backend::RunResult, LedgerError> {
        let running = async { self.backend.connect().await?.run(script.steps()).await };
        #[cfg(feature = "test-hooks")]
        if let Some(hooks) = &self.hooks {
            return hooks::around(&**hooks, script, running).await;
        }
        running.await
    }

    fn note_write(&self, error: Option<&LedgerError>) {
        let mut since = lock(&self.writes_fail_since);
        let Some(error) = error else {
            *since = None;
            self.trouble
                .send_if_modified(|trouble| trouble.take().is_some());
            return;
        };
        tracing::debug!(error = format_args!("{error:#}"), "the ledger failed");
        if since.get_or_insert_with(Instant::now).elapsed() >= self.patience()
            && self.trouble.send_replace(Some(error.clone())).is_none()
        {
            tracing::warn!(
                error = format_args!("{error:#}"),
                "nothing more is sent, and settlements are held in memory, until the ledger works again"
            );
        }
    }

    /// A connection for a transaction of several round trips, which only a migration needs.
    pub(crate) async fn connect(&self) -> Result<Box<dyn Connection>, LedgerError> {
        self.backend.connect().await
    }

    /// Notifies `inserted` of new rows in the outbox, if the database can tell. The caller must also poll.
    pub(crate) async fn watch_outbox(&self, inserted: &Notify) -> Infallible {
        self.backend.watch_outbox(inserted).await
    }

    pub(crate) fn dialect(&self) -> &'static Dialect {
        self.backend.dialect()
    }

    /// The time on the database's clock, as last read and advanced since. No two calls give the same.
    pub(crate) fn now(&self) -> Stamp {
        let mut clock = lock(&self.clock);
        let estimate = self.with_test_clock(clock.estimate());
        clock.rising(estimate)
    }

    #[cfg_attr(
        not(feature = "test-hooks"),
        expect(clippy::unused_self, reason = "only a test moves the clock")
    )]
    fn with_test_clock(&self, time: Stamp) -> Stamp {
        #[cfg(feature = "test-hooks")]
        if let Some(hooks) = &self.hooks {
            return hooks.clock(time.into()).into();
        }
        time
    }

    /// Sets the clock to a time that the database has reported.
    pub(crate) fn set_clock(&self, now: Stamp) {
        lock(&self.clock).set(now, Duration::ZERO);
    }

    pub(crate) fn patience(&self) -> Duration {
        *lock(&self.patience)
    }

    pub(crate) fn set_patience(&self, patience: Duration) {
        *lock(&self.patience) = patience;
    }

    /// The error, if writes have been failing for longer than the patience.
    pub(crate) fn trouble(&self) -> Option<LedgerError> {
        self.trouble.borrow().clone()
    }

    /// Runs `wait`, but fails once writes have been failing for longer than the patience.
    pub(crate) async fn unless_failing<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<T, LedgerError> {
        let mut trouble = self.trouble.subscribe();
        tokio::select! {
            biased;
            output = wait => Ok(output),
            error = trouble.wait_for(Option::is_some) => {
                Err(error.ok().and_then(|error| error.clone()).unwrap_or_else(LedgerError::stopped))
            }
        }
    }

    /// Where it is, without any secret.
    pub(crate) fn location(&self) -> String {
        self.backend.location()
    }

    pub(crate) fn locate(&self, error: LedgerError) -> LedgerError {
        error.at(&self.location().into())
    }
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn needs_feature(name: &str) -> LedgerError {
    LedgerError::new(
        LedgerErrorKind::InvalidLocation,
        format_args!("it needs the `{name}` feature of mapier-commands"),
    )
}

/// The error for a ledger whose format is not [`FORMAT`].
pub(crate) fn newer_format(found: &str) -> LedgerError {
    LedgerError::new(
        LedgerErrorKind::NewerFormat,
        format_args!("its format is version {found}, and this release reads up to {FORMAT}"),
    )
}
