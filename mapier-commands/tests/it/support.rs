mod injector;
pub(crate) mod simulation;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mapier_commands::{Account, Client, ClientBuilder, Command, Entry, Ledger, Outcome, Stage};
use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox};
use tempfile::TempDir;

pub(crate) use self::injector::{Fault, FaultInjector, When};

/// A timeout for a wait that is meant to run out.
pub(crate) const SHORT: Duration = Duration::from_millis(300);
/// A limit that is not meant to be reached, even on a loaded machine.
pub(crate) const LONG: Duration = Duration::from_secs(100);
pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Backend {
    Memory,
    Sqlite,
    #[cfg(feature = "postgres")]
    Postgres,
    /// PostgreSQL through a pooler in transaction mode.
    #[cfg(feature = "postgres")]
    PgBouncer,
}

/// A sandbox and an empty place for a ledger.
pub(crate) struct TestEnv {
    pub(crate) backend: Backend,
    pub(crate) sandbox: Sandbox,
    pub(crate) location: String,
    pub(crate) directory: TempDir,
    /// How far the clock of every ledger here is ahead, in seconds.
    clock_step: Arc<Mutex<i64>>,
    memory: Ledger,
}

impl TestEnv {
    pub(crate) async fn new(backend: Backend) -> Self {
        let directory = TempDir::new().unwrap();
        let location = match backend {
            Backend::Memory => "memory".to_owned(),
            Backend::Sqlite => directory.path().join("ledger.db").display().to_string(),
            #[cfg(feature = "postgres")]
            Backend::Postgres | Backend::PgBouncer => {
                let schema = format!("test_{}", mapier_commands::fresh_key().replace('-', ""));
                let url = server_url(matches!(backend, Backend::PgBouncer));
                postgres(&server_url(false))
                    .await
                    .batch_execute(&format!("CREATE SCHEMA {schema}"))
                    .await
                    .unwrap();
                format!("{url}?options=-csearch_path%3D{schema}")
            }
        };
        Self {
            backend,
            sandbox: Sandbox::start().await.unwrap(),
            location,
            directory,
            clock_step: Arc::default(),
            memory: Ledger::memory(),
        }
    }

    /// Opens the ledger as another process would, with a fault injector.
    pub(crate) async fn ledger_with_injector(&self) -> (Ledger, FaultInjector) {
        let ledger = match self.backend {
            Backend::Memory => self.memory.clone(),
            Backend::Sqlite => Ledger::open(&self.location).await.unwrap(),
            #[cfg(feature = "postgres")]
            Backend::Postgres | Backend::PgBouncer => {
                // One server makes one ledger at a time, and those that wait there would fill the pooler.
                static OPENING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
                let _turn = OPENING.lock().await;
                Ledger::open(&self.location).await.unwrap()
            }
        };
        let injector = FaultInjector::new(Arc::clone(&self.clock_step));
        (ledger.with_hooks(Arc::new(injector.clone())), injector)
    }

    /// Runs SQL as an application would, and gives each row's columns as text, joined by `|`.
    pub(crate) async fn sql(&self, sql: &str) -> Vec<String> {
        #[cfg(feature = "postgres")]
        if let Some((_, options)) = self.location.split_once('?') {
            let client = postgres(&format!("{}?{options}", server_url(false))).await;
            let messages = client.simple_query(sql).await.unwrap();
            let rows = messages.iter().filter_map(|message| match message {
                tokio_postgres::SimpleQueryMessage::Row(row) => Some(row),
                _ => None,
            });
            let columns = |row: &tokio_postgres::SimpleQueryRow| {
                (0..row.len())
                    .map(|index| row.get(index).unwrap_or_default())
                    .collect::<Vec<_>>()
                    .join("|")
            };
            return rows.map(columns).collect();
        }
        let (location, sql) = (self.location.clone(), sql.to_owned());
        tokio::task::spawn_blocking(move || sqlite(&location, &sql))
            .await
            .unwrap()
    }

    /// Waits until a query gives these rows.
    pub(crate) async fn until_sql(&self, sql: &str, rows: &[&str]) {
        while self.sql(sql).await != rows {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(crate) async fn ledger(&self) -> Ledger {
        self.ledger_with_injector().await.0
    }

    pub(crate) fn account(&self) -> Account {
        Account::new(&self.sandbox.url(), API_KEY).unwrap()
    }

    pub(crate) async fn builder(&self) -> ClientBuilder {
        Client::builder(self.account(), self.ledger().await)
    }

    pub(crate) async fn client(&self) -> Client {
        ready(self.builder().await).await
    }

    /// A client that a test can kill.
    pub(crate) async fn killable(
        &self,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> KillableClient {
        let (ledger, injector) = self.ledger_with_injector().await;
        let client = configure(Client::builder(self.account(), ledger.clone()))
            .connect()
            .await
            .unwrap();
        KillableClient {
            client,
            ledger,
            injector,
        }
    }

    pub(crate) fn advance_clock(&self, time: Duration) {
        *self.clock_step.lock().unwrap() += i64::try_from(time.as_secs()).unwrap();
    }

    pub(crate) fn set_clock_back(&self, time: Duration) {
        *self.clock_step.lock().unwrap() -= i64::try_from(time.as_secs()).unwrap();
    }
}

pub(crate) struct KillableClient {
    pub(crate) client: Client,
    pub(crate) ledger: Ledger,
    pub(crate) injector: FaultInjector,
}

impl KillableClient {
    /// Nothing more reaches the ledger, and its leases run out.
    pub(crate) async fn kill(self) {
        self.ledger.set_patience(Duration::ZERO);
        self.injector.kill();
        self.ledger.probe().await.unwrap_err();
        tokio::spawn(async move { self.client.interrupt(Duration::ZERO).await });
    }
}

pub(crate) async fn ready(builder: ClientBuilder) -> Client {
    let client = builder.connect().await.unwrap();
    client.ready().await.unwrap();
    client
}

pub(crate) fn text(text: &str) -> Command {
    Command::text(CONVERSATION, text)
}

/// Sends a message whose text is its key.
pub(crate) async fn settle(client: &Client, key: &str) -> Outcome {
    client
        .send(key, text(key))
        .await
        .unwrap()
        .settled()
        .await
        .unwrap()
}

pub(crate) async fn wait_for_entry(
    client: &Client,
    key: &str,
    condition: impl Fn(&Entry) -> bool,
) -> Entry {
    loop {
        if let Some(entry) = client.entry(key).await.unwrap().filter(&condition) {
            return entry;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) async fn closed(client: &Client, key: &str) -> Entry {
    wait_for_entry(client, key, |entry| entry.stage() == Stage::Closed).await
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub(crate) async fn with_deadline<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(3 * LONG, work)
        .await
        .expect("the test waited in vain")
}

#[cfg(feature = "postgres")]
pub(crate) async fn postgres(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    client
}

#[cfg(feature = "postgres")]
fn server_url(is_pooled: bool) -> String {
    let name = if is_pooled {
        "MAPIER_TEST_PGBOUNCER_URL"
    } else {
        "MAPIER_TEST_POSTGRES_URL"
    };
    std::env::var(name).expect("run this through `cargo xtask test`")
}

fn sqlite(path: &str, sql: &str) -> Vec<String> {
    use rusqlite::types::Value;
    assert_ne!(
        path, "memory",
        "no other connection reaches a ledger in memory"
    );
    let connection = rusqlite::Connection::open(path).unwrap();
    if !sql.starts_with("SELECT") {
        connection.execute_batch(sql).unwrap();
        return Vec::new();
    }
    let mut select = connection.prepare(sql).unwrap();
    let width = select.column_count();
    let rows = select.query_map([], |row| {
        let text = |index| match row.get_unwrap(index) {
            Value::Text(text) => text,
            Value::Integer(number) => number.to_string(),
            _ => String::new(),
        };
        Ok((0..width).map(text).collect::<Vec<_>>().join("|"))
    });
    rows.unwrap().map(Result::unwrap).collect()
}
