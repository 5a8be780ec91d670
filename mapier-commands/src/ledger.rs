pub(crate) mod job;
pub(crate) mod txn;
mod watchers;
mod writer;

use std::ffi::OsStr;
use std::fmt;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{oneshot, watch};

use self::job::{Answer, Job, Kind, WithSequel, job};
use self::watchers::Watchers;
use self::writer::{Message, Status, Writer};
use crate::rules::accounts::{self, Credentials};
use crate::rules::{admission, archive};
use crate::stamp::Stamp;
use crate::store::{self, Cursor, IfMissing, LedgerError, Memory, Store};
use crate::{Account, Command, Entry, Error, lock};

/// Long enough for a database to restart.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);

/// The record of every command: what was asked, how far it came, and its verdict.
///
/// Clones share one connection and one thread, which does all the blocking work. The methods here
/// need no API key and never contact Mapier.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let ledger = mapier_commands::Ledger::open("memory").await?; // or a path, or postgres://...
/// for entry in ledger.list(None, 100).await?.entries {
///     println!("{}: {:?}", entry.key(), entry.verdict());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Ledger(Arc<Link>);

struct Link {
    messages: mpsc::Sender<Message>,
    status: Arc<Status>,
    crew: watch::Sender<()>,
    queues: watch::Sender<()>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.messages.send(Message::Close).ok();
    }
}

/// Some of a ledger's entries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The entries, oldest first.
    pub entries: Vec<Entry>,
    /// Where the next page starts; `None` after the last.
    pub next: Option<Cursor>,
}

impl Ledger {
    /// Opens the ledger at a file's path (SQLite), a `postgres://` URL or `memory`, and makes it if
    /// it is not there. A new file is private to the user.
    ///
    /// # Errors
    /// Fails if the ledger cannot be reached or read, or has a newer format.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self, LedgerError> {
        Self::with_store(store::open(location, IfMissing::Create)?).await
    }

    /// The same as [`open`](Self::open), but makes nothing.
    ///
    /// # Errors
    /// Also fails, with [`Missing`](crate::LedgerErrorKind::Missing), if there is no ledger.
    pub async fn open_existing(location: impl AsRef<OsStr>) -> Result<Self, LedgerError> {
        Self::with_store(store::open(location, IfMissing::Fail)?).await
    }

    /// A ledger that ends with the process. After a restart, only Mapier's own memory of a key
    /// keeps a command from being sent twice.
    pub fn memory() -> Self {
        Self::start(Box::new(Memory::default()), true)
    }

    /// A ledger on any store.
    ///
    /// # Errors
    /// Fails if the store cannot be read, or has a newer format.
    pub async fn with_store(store: Box<dyn Store>) -> Result<Self, LedgerError> {
        let ledger = Self::start(store, false);
        ledger.run(Kind::Read, job(|_| Ok(()))).await?;
        Ok(ledger)
    }

    fn start(mut store: Box<dyn Store>, has_opened: bool) -> Self {
        let (messages, received) = mpsc::channel();
        let waker = messages.clone();
        let look_every = store.watch(Box::new(move || drop(waker.send(Message::Wake))));
        let status = Arc::new(Status {
            location: store.location().into(),
            patience: Mutex::new(DEFAULT_PATIENCE),
            clock: Mutex::new((Timestamp::now().into(), Instant::now())),
            trouble: watch::Sender::new(None),
        });
        let watchers = Watchers::default();
        let link = Link {
            messages,
            status: Arc::clone(&status),
            crew: watchers.crew.clone(),
            queues: watchers.queues.clone(),
        };
        let writer = Writer {
            store,
            watchers,
            status,
            look_every,
            has_opened,
            last_write: Duration::ZERO,
        };
        // Without the thread the channel closes, and every call fails with an error that says so.
        std::thread::Builder::new()
            .name("mapier-ledger".to_owned())
            .spawn(move || writer.run(&received))
            .ok();
        Self(Arc::new(link))
    }

    /// Sets how long a failing store is tried before callers get the error; 10 s by default.
    /// Settlements are kept and written afterwards, however long it takes.
    pub fn set_patience(&self, patience: Duration) {
        *lock(&self.0.status.patience) = patience;
    }

    /// Up to `limit` entries of all accounts, from the start or after an earlier page.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn list(&self, after: Option<Cursor>, limit: usize) -> Result<Page, LedgerError> {
        self.run(
            Kind::Read,
            job(move |txn| archive::list(txn, after.unwrap_or(Cursor::START), limit)),
        )
        .await
    }

    /// The entries with this key: one for each account that has used it.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn find(&self, key: &str) -> Result<Vec<Entry>, LedgerError> {
        let key = key.to_owned();
        self.run(Kind::Read, job(move |txn| archive::find(txn, &key)))
            .await
    }

    /// Says what [`Client::send`](crate::Client::send) would do with each row, and changes nothing.
    ///
    /// A row's answer is `Ok(None)` if it would be sent anew, `Ok(Some(entry))` if that entry would
    /// answer for it, or the error that it would get. Rows are not compared with each other.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn check(
        &self,
        account: &Account,
        rows: &[(String, Command)],
    ) -> Result<Vec<Result<Option<Entry>, Error>>, LedgerError> {
        let (credentials, rows) = (Credentials::of(account), rows.to_vec());
        self.run(
            Kind::Read,
            job(move |txn| {
                let account = accounts::resolve(txn, &credentials)?;
                admission::check(txn, &account, &rows)
            }),
        )
        .await
    }

    /// Shrinks the entries that closed at least `older_than` ago, and returns how many.
    ///
    /// Each keeps its key, its command id, its body's hash and its verdict, so sending it again
    /// still sends nothing. Open entries are never touched.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written. What was pruned until then stays pruned.
    pub async fn prune(&self, older_than: Duration) -> Result<u64, LedgerError> {
        let (mut pruned, mut next) = (0, Some(Cursor::START));
        while let Some(after) = next {
            let step = self
                .run(
                    Kind::Write,
                    job(move |txn| archive::prune(txn, after, older_than)),
                )
                .await?;
            (pruned, next) = (pruned + step.0, step.1);
        }
        Ok(pruned)
    }

    /// Proves that the ledger can be written, by writing to it.
    ///
    /// # Errors
    /// Fails if it cannot.
    pub async fn probe(&self) -> Result<(), LedgerError> {
        self.run(
            Kind::Write,
            job(|txn| admission::next_sequence(txn).map(drop)),
        )
        .await
    }

    /// Queues the job at once. It runs whether or not its answer is awaited.
    pub(crate) fn run<J: Job>(&self, kind: Kind, job: J) -> Answer<J::Output> {
        self.run_then(kind, job, |output| output)
    }

    /// The same, with a sequel. Sequels run on the ledger's thread after the commit, in the order
    /// of their jobs, and must not block.
    pub(crate) fn run_then<J: Job, T: Send + 'static>(
        &self,
        kind: Kind,
        job: J,
        sequel: impl FnOnce(Result<J::Output, LedgerError>) -> Result<T, LedgerError> + Send + 'static,
    ) -> Answer<T> {
        let (sender, answer) = oneshot::channel();
        let sequel = |output| drop(sender.send(sequel(output)));
        self.0
            .messages
            .send(Message::Job(
                kind,
                Box::new(WithSequel {
                    job,
                    output: None,
                    sequel,
                }),
            ))
            .ok();
        Answer(answer)
    }

    pub(crate) fn now(&self) -> Stamp {
        let (stamp, read_at) = *lock(&self.0.status.clock);
        stamp + read_at.elapsed()
    }

    /// Bounds a wait that depends on the ledger: it fails once writes have been failing for longer
    /// than the patience.
    pub(crate) async fn unless_in_trouble<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<T, LedgerError> {
        let mut trouble = self.0.status.trouble.subscribe();
        tokio::select! {
            biased;
            output = wait => Ok(output),
            error = trouble.wait_for(Option::is_some) => {
                Err(error.ok().and_then(|error| error.clone()).unwrap_or_else(LedgerError::stopped))
            }
        }
    }

    pub(crate) fn crew_changes(&self) -> watch::Receiver<()> {
        self.0.crew.subscribe()
    }

    pub(crate) fn queue_changes(&self) -> watch::Receiver<()> {
        self.0.queues.subscribe()
    }
}

/// Where the ledger is, without any password.
impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.status.location)
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ledger")
            .field(&self.0.status.location)
            .finish()
    }
}
