mod builder;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};

pub use self::builder::ClientBuilder;
use crate::ledger::job::{Kind, job};
use crate::rules::admission::{Intent, Offer};
use crate::rules::archive;
use crate::tracker::Phase;
use crate::worker::{Recovery, Worker};
use crate::{
    Account, Command, Entry, Error, Events, Handle, InboundMessage, Ledger, LedgerError, Outcome,
    Queue, Subscription, fresh_key, key, lock,
};

/// Sends commands and follows each to its verdict. Clones share one worker.
///
/// When the last clone is dropped, open commands are still finished in the background, for as long
/// as the runtime lives. Before the program ends, call [`shutdown`](Self::shutdown).
///
/// ```
/// use mapier_commands::{Account, Client, Command, Ledger, Verdict};
/// # use mapier_sandbox::{API_KEY, CONVERSATION, Sandbox};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
///
/// let client = Client::connect(Account::new(&sandbox.url(), API_KEY)?, Ledger::memory()).await?;
/// let hello = Command::text(CONVERSATION, "Your order is on its way.");
/// for _ in 0..2 {
///     let outcome = client.send("order-2481", hello.clone()).await?.settled().await?;
///     assert_eq!(outcome.verdict(), Verdict::Done);
/// }
/// assert_eq!(sandbox.stats().sent, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Attachment>);

struct Attachment(Arc<Worker>);

impl Drop for Attachment {
    fn drop(&mut self) {
        self.0.advance(Phase::Draining);
    }
}

impl Client {
    /// Connects with the default settings. See [`ClientBuilder::connect`].
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the API key would cross the network unencrypted.
    pub async fn connect(account: Account, ledger: Ledger) -> Result<Self, Error> {
        Self::builder(account, ledger).connect().await
    }

    /// Starts from the default settings.
    pub fn builder(account: Account, ledger: Ledger) -> ClientBuilder {
        ClientBuilder::new(account, ledger)
    }

    /// Waits until a lane is up. Sending does not need this: a first attempt waits by itself.
    ///
    /// # Errors
    /// [`Error::Unauthenticated`] for a bad API key; [`Error::StreamDown`] if no lane came up in time.
    pub async fn ready(&self) -> Result<(), Error> {
        self.worker().ready().await
    }

    /// Records the command under `key`, and sends it unless the ledger already answers for that key.
    ///
    /// Derive the key from what the command is for, such as an order's number: then a retry, a
    /// restart or a second worker sends nothing twice. This returns once the record is durable.
    /// Commands to one conversation are posted in the order of the calls.
    ///
    /// # Errors
    /// [`Error::BodyDiffers`] if the key belongs to another command. After [`Error::Ledger`] the
    /// record may have been written all the same, and then it is sent: call again with the same key.
    ///
    /// # Cancel safety
    /// The command is either not recorded, or recorded and sent. The same key tells which.
    pub async fn send(&self, key: &str, command: Command) -> Result<Handle, Error> {
        self.offer(key.to_owned(), command, Intent::Send).await
    }

    /// Sends under a key that is made up here. Nothing keeps a second call from sending again.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub async fn send_without_key(&self, command: Command) -> Result<Handle, Error> {
        self.offer(fresh_key(), command, Intent::Send).await
    }

    /// Sends each row as [`send`](Self::send) does, and yields each key with its outcome as it ends.
    ///
    /// Rows are taken only as the [batch window](ClientBuilder::batch_window) has room, so a batch
    /// of any length runs in the same memory.
    pub fn send_all<I: IntoIterator<Item = (String, Command)>>(
        &self,
        rows: I,
    ) -> impl Stream<Item = (String, Result<Outcome, Error>)> + Unpin + use<I> {
        let client = self.clone();
        // Offered one after another, which fixes their order; awaited together, which shares commits.
        let offered = stream::iter(rows).then(move |(key, command)| {
            let client = client.clone();
            async move {
                let offer = Offer::new(key.clone(), command, Intent::Send);
                (key, async { client.worker().offer(offer?).await }.await)
            }
        });
        let settling = offered.map(|(key, recorded)| async move {
            (key, async { Ok(recorded?.await??.settled().await?) }.await)
        });
        Box::pin(settling.buffer_unordered(self.worker().batch_window))
    }

    /// Answers the inbound message with this `externalId`, under a key derived from it and `slot`.
    ///
    /// Each slot is sent once, by whichever worker asks first. The first body wins: a later caller
    /// gets that command's handle, whatever its own text.
    ///
    /// # Errors
    /// As for [`send`](Self::send), but for [`Error::BodyDiffers`].
    pub async fn reply(
        &self,
        external_id: &str,
        slot: u32,
        command: Command,
    ) -> Result<Handle, Error> {
        if external_id.is_empty() {
            return Err(Error::InvalidKey {
                problem: "of a reply needs the message's externalId",
            });
        }
        self.offer(key::for_reply(external_id, slot), command, Intent::Reply)
            .await
    }

    /// Sends again a command that is not done. The ledger has erased its text, so give it again.
    ///
    /// If Mapier had queued it, the retry goes under a key derived from `key`, so calling this
    /// twice retries once. To retry a retry, pass that one's [`Handle::key`].
    ///
    /// # Errors
    /// [`Error::RetryRefused`] if the command has or may have happened, or would fail the same way.
    pub async fn retry(&self, key: &str, command: Command) -> Result<Handle, Error> {
        self.offer(key.to_owned(), command, Intent::Retry).await
    }

    /// What the ledger knows about a key of this account.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn entry(&self, key: &str) -> Result<Option<Entry>, LedgerError> {
        let (account, key) = (Arc::clone(&self.worker().account), key.to_owned());
        let look_up =
            job(move |txn| {
                Ok(archive::look_up(txn, &account.id, &key)?
                    .map(|record| Entry::new(record, &account)))
            });
        self.worker().ledger.run(Kind::Read, look_up).await
    }

    /// A handle for a key that the ledger holds, whichever client sent it. If that client is gone,
    /// this one finishes the command.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the client has stopped.
    pub async fn follow(&self, key: &str) -> Result<Option<Handle>, Error> {
        self.worker().follow(key.to_owned()).await
    }

    /// Takes over up to 10,000 commands whose clients are gone, and gives their handles.
    ///
    /// A client does this by itself unless it was built with [`recover(false)`](ClientBuilder::recover).
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the client has stopped.
    pub async fn recover(&self) -> Result<Vec<Handle>, Error> {
        self.worker().check_running()?;
        Ok(self.worker().recover(Recovery::All).await?.0)
    }

    /// The durable queue of inbound messages. See [`Subscription::inbox`].
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn inbox(&self) -> Result<Queue<InboundMessage<'static>>, Error> {
        self.subscribe(&Subscription::inbox()).await
    }

    /// The durable feed of verdicts, which also brings those that were reached after a deploy.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn verdicts(&self) -> Result<Queue<Entry>, Error> {
        self.subscribe(&Subscription::verdicts()).await
    }

    /// Opens a durable queue, and subscribes to it if this is the first time.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn subscribe<T>(&self, subscription: &Subscription<T>) -> Result<Queue<T>, Error> {
        self.worker().subscribe(&subscription.topic).await?;
        Ok(Queue::new(self.clone(), subscription.clone()))
    }

    /// Every frame that this client hears from now on, with its lanes' ups, downs and gaps.
    ///
    /// While there is a subscriber, the client keeps all its lanes, even beside other workers.
    pub fn events(&self) -> Events {
        lock(&self.worker().audience).everything.subscribe()
    }

    /// This client's lanes' ups and downs, and the gaps when no worker on the ledger had a lane.
    pub fn lane_events(&self) -> Events {
        lock(&self.worker().audience).lanes.subscribe()
    }

    /// Takes no more commands, finishes the open ones and the deliveries in hand for up to `grace`,
    /// and stops. What is still open then stays in the ledger for the next client.
    ///
    /// # Errors
    /// Fails if the last steps could not be written. The ledger still holds nothing false.
    pub async fn shutdown(&self, grace: Duration) -> Result<(), LedgerError> {
        self.worker().stop(Phase::Draining, grace).await
    }

    /// The same as [`shutdown`](Self::shutdown), but sends nothing that has not begun: for Ctrl-C.
    ///
    /// # Errors
    /// As for [`shutdown`](Self::shutdown).
    pub async fn interrupt(&self, grace: Duration) -> Result<(), LedgerError> {
        self.worker().stop(Phase::Interrupted, grace).await
    }

    async fn offer(&self, key: String, command: Command, intent: Intent) -> Result<Handle, Error> {
        self.worker()
            .offer(Offer::new(key, command, intent)?)
            .await?
            .await?
    }

    fn new(worker: Arc<Worker>) -> Self {
        Self(Arc::new(Attachment(worker)))
    }

    pub(crate) fn worker(&self) -> &Arc<Worker> {
        &self.0.0
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Worker {
            account, ledger, ..
        } = &**self.worker();
        f.debug_struct("Client")
            .field("base_url", &account.base_url)
            .field("ledger", ledger)
            .finish_non_exhaustive()
    }
}
