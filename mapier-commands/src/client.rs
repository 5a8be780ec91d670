//! [`Client`], through which an application sends commands and reads its queues.

mod batch;
mod builder;
mod delivery;
mod entries;
mod event_log;
mod lease_writer;
mod overview;
mod queue;
mod subscription;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::oneshot;

pub use self::batch::BatchOptions;
pub use self::builder::ClientBuilder;
pub use self::delivery::Delivery;
pub use self::event_log::{EventLog, LogEntry, LogPage};
pub use self::queue::Queue;
pub use self::subscription::Subscription;
use crate::database::Script;
use crate::key::Key;
use crate::ledger::{load, subscriptions, workers};
use crate::record::{Intent, SendOptions, Submission};
use crate::tracker::{Limits, Phase};
use crate::worker::{BatchRun, Call, Message, Shared};
use crate::{
    Account, Command, Entry, Error, Events, Handle, Health, InboundMessage, Ledger, LedgerError,
    fresh_key, key, validate_key,
};

/// How long [`Client::ready`] waits by default.
const READY_WAIT: Duration = Duration::from_secs(30);
/// How often [`Client::recover`] checks whether the other workers have renewed their leases.
const RECOVERY_POLL: Duration = Duration::from_millis(100);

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
pub struct Client(Arc<ClientInner>);

struct ClientInner {
    shared: Arc<Shared>,
    ledger: Ledger,
    limits: Limits,
    max_window: usize,
}

impl Drop for ClientInner {
    fn drop(&mut self) {
        self.shared.advance(Phase::Draining);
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

    /// Waits for up to 30 s until a lane is up, whether this client's or a listener's. Sending does
    /// not need this, because a first attempt waits for a lane by itself.
    ///
    /// # Errors
    /// [`Error::Unauthenticated`] for a bad API key; [`Error::StreamDown`] if no lane came up in time.
    pub async fn ready(&self) -> Result<(), Error> {
        let Limits {
            stream_wait,
            timeout,
            ..
        } = self.0.limits;
        self.shared()
            .ready(
                stream_wait.unwrap_or(READY_WAIT),
                timeout.unwrap_or(Duration::MAX),
            )
            .await
    }

    /// Records the command under `key`, and sends it unless the ledger already answers for that key.
    ///
    /// Derive the key from what the command is for, such as an order's number: then a retry, a
    /// restart or a second worker sends nothing twice. This returns once the record is durable.
    /// The command then waits in the ledger until the line has room, through any outage. Commands to
    /// one conversation are posted in the order of the calls.
    ///
    /// ```
    #[doc = example_setup!()]
    /// let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// let handle = client.send("order-2481", hello).await?;
    /// assert_eq!(handle.settled().await?.verdict(), Verdict::Done);
    ///
    /// // The key now belongs to that text.
    /// let other = client.send("order-2481", Command::text(CONVERSATION, "Sorry!")).await;
    /// assert!(matches!(other, Err(Error::BodyDiffers { .. })));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::BodyDiffers`] if the key belongs to another command. After [`Error::Ledger`] the
    /// record may have been written all the same, and then it is sent: call again with the same key.
    ///
    /// # Cancel safety
    /// The command is either not recorded, or recorded and sent. The same key tells which.
    pub async fn send(&self, key: &str, command: Command) -> Result<Handle, Error> {
        self.send_single(key, &command, Intent::Send).await
    }

    /// Sends under a key that is made up here. Nothing keeps a second call from sending again.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub async fn send_without_key(&self, command: Command) -> Result<Handle, Error> {
        self.send_single(&fresh_key(), &command, Intent::Send).await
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
        self.send_single(&key::for_reply(external_id, slot), &command, Intent::Reply)
            .await
    }

    /// Sends again a command that is not done. The ledger has erased its text, so give it again.
    ///
    /// The key answers for all its tries: done if any is done, else unknown if any is, else as the
    /// latest. So each call adds a try only while that answer is not done. If a try is open, or an
    /// earlier retry was or may have been sent, the call follows that one.
    ///
    /// ```
    #[doc = example_setup!()]
    /// # sandbox.script([Plan::settle("expired")]);
    /// let hello = Command::text(CONVERSATION, "Your order is on its way.");
    /// let mut outcome = client.send("order-2481", hello.clone()).await?.settled().await?;
    /// if outcome.retry_advice() == RetryAdvice::Worthwhile {
    ///     outcome = client.retry("order-2481", hello).await?.settled().await?;
    /// }
    /// assert_eq!((outcome.verdict(), outcome.tries()), (Verdict::Done, 2));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::RetryRefused`] if the command was or may have been sent, or would fail the same way.
    pub async fn retry(&self, key: &str, command: Command) -> Result<Handle, Error> {
        self.send_single(key, &command, Intent::Retry).await
    }

    /// What the ledger knows about a key of this account.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn entry(&self, key: &str) -> Result<Option<Entry>, LedgerError> {
        Ok(self
            .0
            .ledger
            .find_in(Some(self.shared().account.id), key)
            .await?
            .pop())
    }

    /// A handle for a key that the ledger holds, whichever client sent it. If that client is gone,
    /// this one finishes the command.
    ///
    /// ```
    #[doc = example_setup!()]
    /// client.send("order-2481", Command::text(CONVERSATION, "It has shipped.")).await?;
    ///
    /// let other = Client::connect(account, ledger).await?;
    /// let handle = other.follow("order-2481").await?.expect("the ledger has the key");
    /// assert_eq!(handle.settled().await?.verdict(), Verdict::Done);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the client has stopped.
    pub async fn follow(&self, key: &str) -> Result<Option<Handle>, Error> {
        if validate_key(key).is_err() {
            return Ok(None);
        }
        match self
            .call(self.original_key(key).await?, None, BatchRun::default())
            .await?
            .await
        {
            Err(Error::NoSuchKey { .. }) => Ok(None),
            handle => handle.map(Some),
        }
    }

    /// Takes over commands whose clients are gone, and gives their handles: up to 10,000, or 16 MiB
    /// of them, so call it until it gives none. It first waits up to 3 s, until each other client
    /// has either shown that it lives or lost its lease.
    ///
    /// It leaves the rows of a batch that never left, and those that wait in the outbox. A client
    /// recovers by itself unless it was built with [`recover(false)`](ClientBuilder::recover).
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the client has stopped.
    pub async fn recover(&self) -> Result<Vec<Handle>, Error> {
        let shared = self.shared();
        let began = shared.database.now();
        loop {
            shared.check_running()?;
            let select = workers::select_unconfirmed(
                shared.account.id,
                shared.id,
                began,
                shared.database.now(),
            );
            if shared.database.read(select).await?.is_empty() {
                break;
            }
            tokio::time::sleep(RECOVERY_POLL).await;
        }
        let (answer, handles) = oneshot::channel();
        shared.send(Message::Recover(answer));
        Ok(handles.await.map_err(|_| shared.stop_error())??)
    }

    /// How the client is doing: its lanes, its window, and why it is not sending. It does not wait.
    ///
    /// ```
    #[doc = example_setup!()]
    /// client.ready().await?;
    /// assert_eq!(client.health().paused, None);
    /// # Ok(()) }
    /// ```
    pub fn health(&self) -> Health {
        self.shared().health()
    }

    /// Fails, with the cause, once the client has begun to stop.
    ///
    /// # Errors
    /// [`Error::ShutDown`], or what ended its stream.
    pub fn check_running(&self) -> Result<(), Error> {
        self.shared().check_running()
    }

    /// The ledger that it works on.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// Its account, as `MAPIER_ACCOUNT` would name it.
    pub fn account(&self) -> &str {
        self.shared().account.label()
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
    /// ```
    #[doc = example_setup!()]
    /// let mut verdicts = client.verdicts().await?;
    /// client.send("order-2481", Command::text(CONVERSATION, "It has shipped.")).await?;
    ///
    /// let entry = verdicts.next().await?;
    /// assert_eq!((entry.key(), entry.verdict()), ("order-2481", Some(Verdict::Done)));
    /// entry.ack().await?;
    /// # Ok(()) }
    /// ```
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
        let (shared, spec) = (self.shared(), subscription.checked_spec()?);
        let mut script = Script::default();
        let specs = std::slice::from_ref(spec);
        subscriptions::renew(
            &mut script,
            shared.account.id,
            shared.id,
            specs,
            shared.database.now(),
        );
        shared.database.run(&script).await?;
        shared.send(Message::Subscribed(spec.clone()));
        Ok(Queue::new(self.clone(), subscription.clone()))
    }

    /// Every frame that this client hears from now on, with its lanes' ups, downs and gaps.
    ///
    /// While there is a subscriber, the client keeps lanes of its own, even beside a listener. If it
    /// had none, [`ready`](Self::ready) waits for the first.
    pub fn events(&self) -> Events {
        let events = self.shared().subscribers().everything.subscribe();
        self.shared().send(Message::NewSubscriber);
        events
    }

    /// This client's lanes' ups and downs, its pauses, and the gaps when no worker on the ledger had
    /// a lane.
    pub fn lane_events(&self) -> Events {
        self.shared().subscribers().lanes.subscribe()
    }

    /// Takes no more commands, finishes the open ones and the deliveries in hand for up to `grace`,
    /// and stops. What is still open then stays in the ledger for the next client. A listener also
    /// keeps its lanes for up to 5 s, until the workers that rely on it have others.
    ///
    /// ```
    #[doc = example_setup!()]
    /// client.send("order-2481", Command::text(CONVERSATION, "It has shipped.")).await?;
    /// client.shutdown(Duration::from_secs(35)).await?;
    /// assert_eq!(ledger.status().await?.done, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the last steps could not be written. The ledger still holds nothing false.
    pub async fn shutdown(&self, grace: Duration) -> Result<(), LedgerError> {
        self.shared().stop(Phase::Draining, grace).await
    }

    /// The same as [`shutdown`](Self::shutdown), but sends nothing that has not begun: for Ctrl-C.
    ///
    /// # Errors
    /// As for [`shutdown`](Self::shutdown).
    pub async fn interrupt(&self, grace: Duration) -> Result<(), LedgerError> {
        self.shared().stop(Phase::Interrupted, grace).await
    }

    async fn send_single(
        &self,
        key: &str,
        command: &Command,
        intent: Intent,
    ) -> Result<Handle, Error> {
        let submission = self
            .submission(key, command, intent, SendOptions::default())
            .await?;
        self.submit(submission, BatchRun::default()).await?.await
    }

    async fn submission(
        &self,
        key: &str,
        command: &Command,
        intent: Intent,
        options: SendOptions,
    ) -> Result<Submission, Error> {
        validate_key(key)?;
        let key = self.original_key(key).await?;
        Submission::new(&key, command, intent, options, self.shared().database.now())
    }

    /// Maps the key under which a retry went to Mapier back to the caller's original key. Any other
    /// key is returned as it is, without a read of the ledger.
    async fn original_key(&self, key: &str) -> Result<Key, LedgerError> {
        let Shared {
            database, account, ..
        } = &**self.shared();
        let mut keys = vec![key.into()];
        if key::may_be_of_retry(key) {
            keys = load::original_keys(database, Some(account.id), keys).await?;
        }
        Ok(keys.swap_remove(0))
    }

    async fn submit(
        &self,
        submission: Submission,
        batch_run: BatchRun,
    ) -> Result<PendingHandle, Error> {
        self.call(Arc::clone(&submission.key), Some(submission), batch_run)
            .await
    }

    /// Waits until the worker has capacity, and hands it the call. The worker then finishes the
    /// call even if the caller goes away.
    async fn call(
        &self,
        key: Key,
        submission: Option<Submission>,
        batch_run: BatchRun,
    ) -> Result<PendingHandle, Error> {
        let shared = self.shared();
        let room = shared
            .reserve_capacity(
                submission
                    .as_ref()
                    .map_or(0, |submission| submission.body.len()),
            )
            .await?;
        // A handler that holds a delivery may still reply while the worker drains.
        if !(submission
            .as_ref()
            .is_some_and(|submission| submission.intent == Intent::Reply)
            && shared.is_draining())
        {
            shared.check_running()?;
        }
        let (answer, answered) = oneshot::channel();
        shared.send(Message::Call(Call {
            key,
            submission,
            batch_run,
            room,
            answer,
        }));
        Ok(PendingHandle(answered, Arc::clone(shared)))
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }
}

/// Resolves to the [`Handle`] once the worker has recorded the call.
struct PendingHandle(oneshot::Receiver<Result<Handle, Error>>, Arc<Shared>);

impl Future for PendingHandle {
    type Output = Result<Handle, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = Pin::new(&mut self.0).poll(cx);
        answer.map(|answer| answer.unwrap_or_else(|_| Err(self.1.stop_error())))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("base_url", &self.shared().account.base_url)
            .field("ledger", &self.0.ledger)
            .finish_non_exhaustive()
    }
}
