use std::sync::Arc;
use std::time::Duration;

use mapier_stream::{Policy, ResponseStream};

use crate::events::Audience;
use crate::ledger::job::{Kind, job};
use crate::rules::accounts::{self, Credentials};
use crate::rules::capture::Topic;
use crate::tracker::Limits;
use crate::worker::{Recovery, Worker};
use crate::{Account, Client, Error, Events, Ledger, Subscription};

/// The settings of a [`Client`].
#[derive(Debug)]
#[must_use]
pub struct ClientBuilder {
    pub(crate) account: Account,
    pub(crate) ledger: Ledger,
    pub(crate) limits: Limits,
    pub(crate) lanes: usize,
    pub(crate) concurrency: usize,
    pub(crate) batch_window: usize,
    pub(crate) recovery: Recovery,
    pub(crate) topics: Vec<Topic>,
    pub(crate) audience: Audience,
    policy: Policy,
}

impl ClientBuilder {
    pub(super) fn new(account: Account, ledger: Ledger) -> Self {
        Self {
            account,
            ledger,
            limits: Limits::default(),
            lanes: 2,
            concurrency: 64,
            batch_window: 1024,
            recovery: Recovery::All,
            topics: Vec::new(),
            audience: Audience::default(),
            policy: Policy::default(),
        }
    }

    /// Gives each command this long, from its first attempt, for its resends and its settlement.
    ///
    /// Without it, resends go on for the [resend window](Self::resend_window), and a settlement is
    /// awaited for 6 minutes from the `202`: Mapier may take 5 to dispatch a command.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.limits.timeout = Some(timeout);
        self
    }

    /// How long after its first attempt a command may be resent; 10 minutes by default.
    ///
    /// Mapier does not say how long it remembers a key. A window longer than that can send twice.
    pub fn resend_window(mut self, window: Duration) -> Self {
        self.limits.resend_window = window;
        self
    }

    /// How long a first attempt waits for a lane before the command is given up as not done; 30 s
    /// by default. Once a dial has failed, a shorter [`timeout`](Self::timeout) bounds it too.
    pub fn stream_wait(mut self, wait: Duration) -> Self {
        self.limits.stream_wait = wait;
        self
    }

    /// How long a recorded command may wait for its first attempt before it is given up as not
    /// done; an hour by default, so that a long outage does not end in a burst of old messages.
    pub fn stale_after(mut self, age: Duration) -> Self {
        self.limits.stale_after = age;
        self
    }

    /// How long one POST may take; 30 s by default.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.limits.request_timeout = timeout;
        self
    }

    /// How many POSTs may be under way at once; 64 by default. A conversation has one at a time.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// How many commands of a [`Client::send_all`] may be unsettled at once; 1,024 by default.
    ///
    /// Mapier lets a command expire if it is not dispatched in 30 s. If a batch ends in `expired`
    /// verdicts, lower this to what the line sends in that time.
    pub fn batch_window(mut self, commands: usize) -> Self {
        self.batch_window = commands;
        self
    }

    /// How many connections to hold to the response stream; 2 by default. Beside another worker on
    /// the same ledger, each holds one.
    pub fn lanes(mut self, lanes: usize) -> Self {
        self.lanes = lanes;
        self
    }

    /// Each lane's timeouts and backoff.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = policy;
        self
    }

    /// Whether to finish the commands that other clients left open, now and whenever one dies.
    /// That is the default. With `false` the client finishes only the keys that it is given.
    pub fn recover(mut self, recover: bool) -> Self {
        self.recovery = if recover {
            Recovery::All
        } else {
            Recovery::Own
        };
        self
    }

    /// Stores for this subscription from the very first frame. [`Client::subscribe`] then reads it.
    pub fn subscribe<T>(mut self, subscription: &Subscription<T>) -> Self {
        self.topics.push(subscription.topic.clone());
        self
    }

    /// As [`Client::events`], from the very first.
    pub fn events(&mut self) -> Events {
        self.audience.everything.subscribe()
    }

    /// As [`Client::lane_events`], from the very first.
    pub fn lane_events(&mut self) -> Events {
        self.audience.lanes.subscribe()
    }

    /// Joins the ledger, starts to open the stream, and takes over what others left open. It does
    /// not wait for the stream: [`Client::ready`] does.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the API key would cross the network unencrypted.
    pub async fn connect(self) -> Result<Client, Error> {
        let stream = ResponseStream::builder(&self.account)
            .lanes(self.lanes)
            .policy(self.policy.clone());
        let (credentials, recovery) = (Credentials::of(&self.account), self.recovery);
        let account = self
            .ledger
            .run(
                Kind::Write,
                job(move |txn| accounts::resolve(txn, &credentials)),
            )
            .await?;
        let stream = stream.start()?;
        let worker = Worker::new(self, account);
        let joined = worker.heartbeat();
        tokio::spawn(Arc::clone(&worker).run(stream));
        // From here on, a failure drops the client, and the worker leaves.
        let client = Client::new(worker);
        joined.await?;
        if recovery == Recovery::All {
            client.worker().recover(recovery).await?;
        }
        Ok(client)
    }
}
