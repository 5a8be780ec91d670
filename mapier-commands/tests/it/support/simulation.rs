//! Real clients, a real ledger and the sandbox on Tokio's paused clock, where an hour takes seconds.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use mapier_commands::hooks::{Hooks, Transaction};
use mapier_commands::{
    Account, BatchOptions, Client, ClientBuilder, Command, Connector, Ledger, LedgerError,
    Timestamp, Verdict,
};
use mapier_sandbox::{API_KEY, Sandbox, Settings};
use tokio::time::Instant;

use super::injector::FaultInjector;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);

pub(crate) struct Simulation {
    pub(crate) sandbox: Sandbox,
    ledger: Ledger,
    start: (Timestamp, Instant),
}

/// Reports the paused clock's time, and leaves the other hooks to a fault injector.
struct PausedClock((Timestamp, Instant), FaultInjector);

impl Hooks for PausedClock {
    fn clock(&self, _: Timestamp) -> Timestamp {
        self.0.0 + self.0.1.elapsed()
    }

    fn before<'a>(
        &'a self,
        transaction: Transaction<'a>,
    ) -> BoxFuture<'a, Result<(), LedgerError>> {
        self.1.before(transaction)
    }

    fn after<'a>(&'a self, transaction: Transaction<'a>) -> BoxFuture<'a, Result<(), LedgerError>> {
        self.1.after(transaction)
    }
}

impl Simulation {
    /// A line of this many messages a second, behind an API that answers in 50 ms.
    pub(crate) fn with_line(rate: f64) -> Self {
        let mut settings = Settings::default();
        settings.line_rate = Some(rate);
        settings.reply_delay = Duration::from_millis(50);
        settings.open_delay = Duration::from_millis(300);
        Self {
            sandbox: Sandbox::in_memory(settings),
            ledger: Ledger::memory(),
            start: (Timestamp::now(), Instant::now()),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.start.0 + self.start.1.elapsed()
    }

    pub(crate) fn account(&self) -> Account {
        let dialer = self.sandbox.dialer();
        let connector = Connector::builder().dialer(move |_, _| ready(Ok(dialer.connect())));
        Account::new(&self.sandbox.url(), API_KEY)
            .unwrap()
            .with_connector(connector.build())
    }

    /// The ledger, as one more process has it.
    pub(crate) fn ledger_with_injector(&self) -> (Ledger, FaultInjector) {
        let injector = FaultInjector::new(Arc::default());
        (
            self.ledger
                .with_hooks(Arc::new(PausedClock(self.start, injector.clone()))),
            injector,
        )
    }

    pub(crate) fn builder(&self) -> ClientBuilder {
        Client::builder(self.account(), self.ledger_with_injector().0)
    }

    pub(crate) async fn client(&self) -> Client {
        self.builder().connect().await.unwrap()
    }

    /// What one `mapier send` does.
    pub(crate) async fn send_once(&self, key: &str) -> Verdict {
        let builder = self
            .builder()
            .listener(false)
            .recover(false)
            .stream_wait(30 * SECOND);
        let client = builder.connect().await.unwrap();
        let handle = client.send(key, Command::text(key, key)).await.unwrap();
        let verdict = handle.settled().await.unwrap().verdict();
        client.shutdown(Duration::ZERO).await.unwrap();
        verdict
    }

    /// What one `mapier send --batch` does.
    pub(crate) async fn send_batch(&self, name: &str, count: usize, retries: u32) -> Tally {
        let client = self.builder().recover(false).connect().await.unwrap();
        let tally = run_batch(&client, name, count, retries).await;
        client.shutdown(Duration::ZERO).await.unwrap();
        tally
    }

    /// How many commands Mapier has queued and not settled.
    pub(crate) fn under_way(&self) -> usize {
        let stats = self.sandbox.stats();
        stats.queued - stats.settled
    }

    #[track_caller]
    pub(crate) fn assert_line_was_busy_and_sent(&self, count: usize) {
        let (stats, usage) = (self.sandbox.stats(), self.sandbox.line_usage());
        assert_eq!((stats.sent, stats.expired), (count, 0));
        assert!(usage >= 0.9, "the line was busy {usage:.2} of the time");
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub(crate) done: usize,
    pub(crate) not_done: usize,
    pub(crate) unknown: usize,
}

impl Tally {
    pub(crate) fn all_done(done: usize) -> Self {
        Self {
            done,
            ..Self::default()
        }
    }
}

/// Each row has its key as its text, and goes to one of 500 conversations.
pub(crate) fn rows(name: &str, count: usize) -> impl Iterator<Item = (String, Command)> + use<> {
    let name = name.to_owned();
    (0..count).map(move |row| {
        let key = format!("{name}-{row}");
        (key.clone(), Command::text(format!("c{}", row % 500), key))
    })
}

pub(crate) fn run_batch(
    client: &Client,
    name: &str,
    count: usize,
    retries: u32,
) -> BoxFuture<'static, Tally> {
    let mut options = BatchOptions::default();
    options.retries = retries;
    let outcomes = client.send_batch(rows(name, count), &options);
    let count = |mut tally: Tally, (_, outcome): (_, Result<mapier_commands::Outcome, _>)| {
        match outcome.map(|outcome| outcome.verdict()) {
            Ok(Verdict::Done) => tally.done += 1,
            Ok(Verdict::NotDone) => tally.not_done += 1,
            Ok(Verdict::Unknown) | Err(mapier_commands::Error::ShutDown) => tally.unknown += 1,
            Err(error) => panic!("{error}"),
        }
        ready(tally)
    };
    outcomes.fold(Tally::default(), count).boxed()
}
