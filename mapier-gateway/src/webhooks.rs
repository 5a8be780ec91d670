//! Webhooks: the driver, which leases from a durable queue and posts as the dispatcher decides.

mod dispatcher;
mod receiver;
mod secret;
mod webhook;

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Fuse, FutureExt};
use futures_util::stream::{FuturesUnordered, StreamExt};
use mapier_commands::{Activity, Delivery, Error, LedgerError, Queue, StoredEvent, Subscription};
use mapier_stream::http::StatusCode;
use mapier_stream::{ConfigError, Connector, Moment, Request};
use tokio::time::{Instant, sleep, sleep_until};

use self::dispatcher::{Action, Dispatcher};
use self::receiver::Receiver;
pub use self::secret::{InvalidWebhookSecret, WebhookSecret};
use self::webhook::{Item, Webhook};

/// The JSON Pointer to an event's conversation.
const CONVERSATION_POINTER: &str = "/conversationId";
/// The pause after a lease has failed.
const LEDGER_PAUSE: Duration = Duration::from_secs(1);

/// Posts the items of a durable queue to one receiver, signed as Standard Webhooks specifies.
///
/// Delivery is at least once. Up to 32 go at once, in order for each conversation.
///
/// ```
/// use mapier_gateway::{WebhookReport, WebhookSecret, Webhooks};
/// use mapier_stream::{Connector, Request};
/// # use mapier_commands::{Account, Client, Ledger};
/// # use mapier_sandbox::{API_KEY, CONVERSATION, Listen, Sandbox, Server};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// # let client = Client::connect(Account::new(&sandbox.url(), API_KEY)?, Ledger::memory()).await?;
/// # let receiver = Server::start(axum::Router::new().fallback("ok"), Listen::default()).await?;
/// # let (receiver_url, secret) = (receiver.url(), "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX");
///
/// let webhooks = Webhooks::new(Request::post(&receiver_url)?, WebhookSecret::new(secret)?, &Connector::new())?;
/// let queue = client.subscribe(&Webhooks::activity("shop")).await?;
/// let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
/// tokio::spawn(async move { webhooks.forward_activity(queue, |report| _ = sender.send(report)).await });
///
/// client.ready().await?;
/// sandbox.inbound(CONVERSATION, "Hello");
/// assert!(matches!(reports.recv().await, Some(WebhookReport::Accepted { .. })));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Webhooks(Receiver);

/// What happened to one webhook, or to the queue, for the caller to log.
#[derive(Debug)]
#[non_exhaustive]
pub enum WebhookReport {
    /// The receiver has accepted a webhook.
    #[non_exhaustive]
    Accepted {
        /// Its `webhook-id` and its event's name.
        label: String,
        /// The receiver's answer.
        status: StatusCode,
    },
    /// A webhook was not accepted, and stays in the queue.
    #[non_exhaustive]
    Failed {
        /// Its `webhook-id` and its event's name.
        label: String,
        /// The receiver's status, or why there was none.
        cause: String,
        /// The least time until its next try.
        retry_in: Duration,
    },
    /// The queue could not be read. It is tried again.
    LedgerFailed(LedgerError),
}

/// The receiver has answered 410, which ends forwarding.
#[derive(Debug, thiserror::Error)]
#[error(
    "{url} answered 410 Gone, so it wants no more webhooks; the unsent ones stay in the ledger"
)]
#[non_exhaustive]
pub struct ReceiverGone {
    /// The receiver, without credentials or a query.
    pub url: String,
}

impl Webhooks {
    /// Each webhook is a copy of `request`, with a body and the signature headers added.
    ///
    /// # Errors
    /// Fails if the request has headers or credentials that would cross the network unencrypted.
    pub fn new(
        request: Request,
        secret: WebhookSecret,
        connector: &Connector,
    ) -> Result<Self, ConfigError> {
        Receiver::new(request, secret, connector).map(Self)
    }

    /// A subscription to the queue with this name, for [`forward_activity`](Self::forward_activity).
    pub fn activity(name: &str) -> Subscription<Activity> {
        Subscription::activity(name).order_by(CONVERSATION_POINTER)
    }

    /// A subscription to the queue with this name, for [`forward_events`](Self::forward_events).
    pub fn events(name: &str) -> Subscription<StoredEvent> {
        Subscription::events(name).order_by(CONVERSATION_POINTER)
    }

    /// Posts Mapier's events, verdicts and gaps. It returns once it finds that the queue's client is
    /// stopping, and the POSTs under way are answered.
    ///
    /// # Errors
    /// Fails only if the receiver answers 410.
    ///
    /// # Cancel safety
    /// Dropping the future loses no webhook. Those under way are posted again, under the same id.
    pub async fn forward_activity(
        &self,
        queue: Queue<Activity>,
        report: impl FnMut(WebhookReport),
    ) -> Result<(), ReceiverGone> {
        self.forward(queue, report).await
    }

    /// The same as [`forward_activity`](Self::forward_activity), for Mapier's events alone.
    ///
    /// # Errors
    /// Fails only if the receiver answers 410.
    pub async fn forward_events(
        &self,
        queue: Queue<StoredEvent>,
        report: impl FnMut(WebhookReport),
    ) -> Result<(), ReceiverGone> {
        self.forward(queue, report).await
    }

    async fn forward<T: Item>(
        &self,
        queue: Queue<T>,
        mut report: impl FnMut(WebhookReport),
    ) -> Result<(), ReceiverGone> {
        let origin = Instant::now();
        let now = || Moment::new(origin.elapsed());
        let mut dispatcher = Dispatcher::<Webhook<T>>::new(fastrand::u64(..));
        let (mut posts, mut ending) = (FuturesUnordered::new(), Ok(()));
        // The lease future is never cancelled, or its items could stay leased without being posted.
        let (mut leasing, mut idle_queue) = (pin!(Fuse::terminated()), Some(queue));
        loop {
            while let Some(action) = dispatcher.poll_action() {
                // The first poll queues the write, and dropping the future then frees the event. A
                // write that fails or comes late means only a second delivery under the same id.
                match action {
                    Action::Post(it) => posts.push(self.0.post(it)),
                    Action::Acknowledge(it) => _ = it.delivery.ack().now_or_never(),
                    Action::GiveBack(it) => _ = it.delivery.give_back().now_or_never(),
                    Action::RetryAfter(it, delay) => {
                        _ = it.delivery.retry_after(delay).now_or_never();
                    }
                    Action::StepAside(it, delay) => {
                        _ = it.delivery.step_aside(delay).now_or_never();
                    }
                }
            }
            if dispatcher.has_stopped() {
                return ending;
            }
            if let Some(count) = dispatcher.wants_events()
                && let Some(queue) = idle_queue.take()
            {
                leasing.set(lease(queue, count).fuse());
            }
            let wake_at = dispatcher
                .poll_timeout()
                .map(|at| origin + at.since_origin());
            tokio::select! {
                (queue, leased) = &mut leasing => {
                    idle_queue = Some(queue);
                    match leased {
                        Ok(batch) => dispatcher.handle_events(now(), batch.into_iter().map(Webhook::new)),
                        Err(Error::Ledger(error)) => report(WebhookReport::LedgerFailed(error)),
                        Err(_) => dispatcher.handle_stop(),
                    }
                }
                Some((webhook, result)) = posts.next() => {
                    let label = webhook.label();
                    if matches!(result.status, Ok(StatusCode::GONE)) {
                        ending = Err(ReceiverGone { url: self.0.shown_url() });
                        dispatcher.handle_stop();
                    }
                    match (dispatcher.handle_outcome(now(), webhook, result.outcome), result.status) {
                        (None, Ok(status)) => report(WebhookReport::Accepted { label, status }),
                        (Some(retry_in), status) if ending.is_ok() => {
                            let cause = status.map_or_else(|cause| cause, |it| it.to_string());
                            report(WebhookReport::Failed { label, cause, retry_in });
                        }
                        _ => {}
                    }
                }
                () = sleep_until(wake_at.unwrap_or(origin)), if wake_at.is_some() => {
                    dispatcher.handle_timeout(now());
                }
            }
        }
    }
}

/// Leases up to `count` items, which the queue also limits in bytes.
async fn lease<T>(
    mut queue: Queue<T>,
    count: usize,
) -> (Queue<T>, Result<Vec<Delivery<T>>, Error>) {
    let leased = queue.next_batch(count).await;
    if matches!(leased, Err(Error::Ledger(_))) {
        sleep(LEDGER_PAUSE).await;
    }
    (queue, leased)
}
