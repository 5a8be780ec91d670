mod rig;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mapier_commands::store::{self, IfMissing};
use mapier_commands::{Account, Client, ClientBuilder, Command, Entry, Ledger, Outcome, Stage};
use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox};
use tempfile::TempDir;

pub(crate) use self::rig::{Fault, Rig, When};
use self::rig::{Rigged, Shelf};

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
}

/// A sandbox and an empty place for a ledger.
pub(crate) struct World {
    pub(crate) backend: Backend,
    pub(crate) sandbox: Sandbox,
    pub(crate) location: String,
    pub(crate) directory: TempDir,
    /// How far the clock of every ledger here is ahead, in seconds.
    clock_step: Arc<Mutex<i64>>,
    memory: Shelf,
}

impl World {
    pub(crate) async fn new(backend: Backend) -> Self {
        let directory = TempDir::new().unwrap();
        let location = match backend {
            Backend::Memory => "memory".to_owned(),
            Backend::Sqlite => directory.path().join("ledger.db").display().to_string(),
            #[cfg(feature = "postgres")]
            Backend::Postgres => {
                let schema = format!("test_{}", mapier_commands::fresh_key().replace('-', ""));
                let url = std::env::var("MAPIER_TEST_POSTGRES_URL")
                    .expect("run this through `cargo xtask test`");
                postgres(&url)
                    .await
                    .batch_execute(&format!("CREATE SCHEMA {schema}"))
                    .await
                    .unwrap();
                format!("{url}?options=-csearch_path%3D{schema}")
            }
        };
        let memory = Shelf::new(store::open("memory", IfMissing::Create).unwrap());
        Self {
            backend,
            sandbox: Sandbox::start().await.unwrap(),
            location,
            directory,
            clock_step: Arc::default(),
            memory,
        }
    }

    /// Opens the ledger as another process would, behind a rig that can fail it.
    pub(crate) async fn rigged_ledger(&self) -> (Ledger, Rig) {
        let place = if self.location == "memory" {
            self.memory.clone()
        } else {
            Shelf::new(store::open(&self.location, IfMissing::Create).unwrap())
        };
        let rig = Rig::default();
        let store = Rigged::new(place, rig.clone(), Arc::clone(&self.clock_step));
        (Ledger::with_store(Box::new(store)).await.unwrap(), rig)
    }

    pub(crate) async fn ledger(&self) -> Ledger {
        self.rigged_ledger().await.0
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
    pub(crate) async fn mortal(
        &self,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Mortal {
        let (ledger, rig) = self.rigged_ledger().await;
        let client = configure(Client::builder(self.account(), ledger.clone()))
            .connect()
            .await
            .unwrap();
        Mortal {
            client,
            ledger,
            rig,
        }
    }

    pub(crate) fn let_pass(&self, time: Duration) {
        *self.clock_step.lock().unwrap() += i64::try_from(time.as_secs()).unwrap();
    }

    pub(crate) fn set_clock_back(&self, time: Duration) {
        *self.clock_step.lock().unwrap() -= i64::try_from(time.as_secs()).unwrap();
    }
}

pub(crate) struct Mortal {
    pub(crate) client: Client,
    pub(crate) ledger: Ledger,
    pub(crate) rig: Rig,
}

impl Mortal {
    /// Nothing more reaches the ledger, and the store sees the process gone.
    pub(crate) async fn kill(self) {
        self.ledger.set_patience(Duration::ZERO);
        self.rig.kill();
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

pub(crate) async fn entry_once(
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
    entry_once(client, key, |entry| entry.stage() == Stage::Closed).await
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(LONG, work)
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
