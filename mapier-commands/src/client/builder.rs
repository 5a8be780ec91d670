//! The settings of a client, and how it starts its worker.

use std::sync::Arc;
use std::time::Duration;

use mapier_stream::Policy;
use mapier_stream::http::Method;

use super::{Client, ClientInner};
use crate::events::Subscribers;
use crate::ledger::accounts;
use crate::tracker::Limits;
use crate::worker::{MAX_OPEN, Settings, Shared, Worker};
use crate::{Account, Error, Events, Ledger, Subscription};

/// The settings of a [`Client`].
///
/// ```
#[doc = example_setup!()]
/// let client = Client::builder(account, ledger)
///     .rate(30, Duration::from_secs(60))
///     .timeout(Duration::from_secs(120))
///     .serve_outbox(true)
///     .connect()
///     .await?;
/// client.ready().await?;
/// assert!(client.health().is_heard);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct ClientBuilder {
    ledger: Ledger,
    settings: Settings,
    subscribers: Subscribers,
    /// A setting that cannot work, which `connect` reports.
    config_error: Option<Error>,
}

impl ClientBuilder {
    pub(super) fn new(account: Account, ledger: Ledger) -> Self {
        let settings = Settings {
            account,
            policy: Policy::default(),
            limits: Limits::default(),
            lanes: 2,
            concurrency: 64,
            max_window: 1024,
            interval: None,
            recovers: true,
            serves_outbox: false,
            may_listen: true,
            specs: Vec::new(),
        };
        Self {
            ledger,
            settings,
            subscribers: Subscribers::default(),
            config_error: None,
        }
    }

    /// Gives each command this long, from its first attempt, for its resends and its settlement.
    ///
    /// Without it, resends go on for the [resend window](Self::resend_window), and a settlement is
    /// awaited for 6 minutes from the `202`: Mapier may take 5 to dispatch a command.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.limits.timeout = Some(timeout);
        self
    }

    /// How long after its first attempt a command may be resent; 10 minutes by default.
    ///
    /// Mapier does not say how long it remembers a key. A window longer than that can send twice.
    pub fn resend_window(mut self, window: Duration) -> Self {
        self.settings.limits.resend_window = window;
        self
    }

    /// Gives a command up once it has waited this long for a lane. By default it waits out the outage.
    /// Once a dial has failed, a shorter [`timeout`](Self::timeout) bounds a single command's wait too.
    pub fn stream_wait(mut self, wait: Duration) -> Self {
        self.settings.limits.stream_wait = Some(wait);
        self
    }

    /// Gives a single command up as not done once it has waited this long while the line sent nothing;
    /// an hour by default, so that a long outage does not end in a burst of old messages. Rows of a
    /// batch and of the outbox never go stale.
    pub fn stale_after(mut self, age: Duration) -> Self {
        self.settings.limits.stale_after = age;
        self
    }

    /// How long one POST may take; 30 s by default.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.settings.limits.request_timeout = timeout;
        self
    }

    /// How many POSTs may be under way at once; 64 by default. A conversation has one at a time.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.settings.concurrency = concurrency.clamp(1, MAX_OPEN);
        self
    }

    /// The most commands that this client has under way at once; 1,024 by default. Below that, the
    /// window follows the line by itself.
    pub fn batch_window(mut self, commands: usize) -> Self {
        self.settings.max_window = commands.clamp(1, MAX_OPEN);
        self
    }

    /// Starts no more than this many commands in each `period`, evenly spaced, even if the line could
    /// take more. It bounds this client alone.
    pub fn rate(mut self, commands: u32, period: Duration) -> Self {
        self.settings.interval = Some(period / commands.max(1));
        self
    }

    /// How many connections to hold to the response stream; 2 by default. A client that can rely on
    /// a listener holds none.
    pub fn lanes(mut self, lanes: usize) -> Self {
        self.settings.lanes = lanes;
        self
    }

    /// Whether to take one of the account's two listener places if one is free, and keep lanes open
    /// for the other workers. That is the default; turn it off in a process that lives for moments.
    pub fn listener(mut self, may_listen: bool) -> Self {
        self.settings.may_listen = may_listen;
        self
    }

    /// Whether to send the rows of the table `mapier_outbox` and of detached batches; off by default.
    ///
    /// The first such worker binds the outbox to its base URL and account. One that does not match
    /// takes none of those rows, and says so in [`Health::outbox_problem`](crate::Health::outbox_problem).
    pub fn serve_outbox(mut self, serve: bool) -> Self {
        self.settings.serves_outbox = serve;
        self
    }

    /// Each lane's timeouts and backoff.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.settings.policy = policy;
        self
    }

    /// Whether to finish the commands that other clients left open, now and whenever one dies.
    /// That is the default. With `false` the client finishes only the keys that it is given.
    pub fn recover(mut self, recover: bool) -> Self {
        self.settings.recovers = recover;
        self
    }

    /// Stores for this subscription from the very first frame. [`Client::subscribe`] then reads it.
    pub fn subscribe<T>(mut self, subscription: &Subscription<T>) -> Self {
        match subscription.checked_spec() {
            Ok(spec) => {
                self.settings.specs.retain(|held| held.queue != spec.queue);
                self.settings.specs.push(spec.clone());
            }
            Err(config_error) => self.config_error = Some(config_error),
        }
        self
    }

    /// As [`Client::events`], from the very first.
    pub fn events(&mut self) -> Events {
        self.subscribers.everything.subscribe()
    }

    /// As [`Client::lane_events`], from the very first.
    pub fn lane_events(&mut self) -> Events {
        self.subscribers.lanes.subscribe()
    }

    /// Joins the ledger, opens the stream unless a listener has it, and takes over what others left
    /// open. It does not wait for the stream: [`Client::ready`] does.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written, or the API key would cross the network unencrypted.
    pub async fn connect(self) -> Result<Client, Error> {
        let Self {
            ledger,
            settings,
            subscribers,
            config_error,
        } = self;
        config_error.map_or(Ok(()), Err)?;
        let service = &settings.account;
        service
            .connector()
            .check(&service.request(Method::GET, "/")?)?;
        let account = accounts::enter(&ledger.database, service).await?;
        let (shared, messages) = Shared::new(Arc::clone(&ledger.database), account, subscribers);
        // If the start fails, this client is dropped, which stops the worker.
        let client = Client(Arc::new(ClientInner {
            shared,
            ledger,
            limits: settings.limits,
            max_window: settings.max_window,
        }));
        Worker::start(settings, client.shared(), messages).await?;
        Ok(client)
    }
}
