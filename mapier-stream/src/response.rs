//! Mapier's response stream.

mod account;
mod delivery;
mod driver;
mod error;
mod event;
mod queue;
mod suspend_detector;

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use http::Method;
use sse_wire::BytesFramer;
use tokio::task::AbortHandle;
use tracing::Instrument;

pub use self::account::Account;
pub use self::delivery::{Delivery, OwnedDelivery};
use self::driver::Driver;
pub use self::error::ResponseError;
pub use self::event::{LaneDown, OwnedResponseEvent, ResponseEvent};
use self::queue::{Batch, Queue};
use crate::lanes::Lanes;
use crate::net::Link;
use crate::{ConfigError, Moment, Policy};

/// The events of a Mapier account, merged from two connections so that one drop loses nothing.
///
/// A task of its own reads the lanes and queues up to 16 MiB for the caller. Past that, reading
/// pauses; what is lost then is reported as a [`Gap`](crate::Gap). Dropping the stream closes
/// its connections.
///
/// ```
/// # use {mapier_sandbox::{API_KEY, CONVERSATION, Sandbox}, mapier_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// let mut stream = ResponseStream::start(&Account::new(&sandbox.url(), API_KEY)?)?;
/// loop {
///     match stream.next().await? {
///         ResponseEvent::LaneUp { .. } => _ = sandbox.inbound(CONVERSATION, "Hello"),
///         ResponseEvent::Frame(frame) => {
///             assert!(matches!(frame.decode()?, mapier_types::Frame::Message(_)));
///             break;
///         }
///         ResponseEvent::Gap(gap) => eprintln!("{gap}"),
///         _ => {}
///     }
/// }
/// # Ok(()) }
/// ```
///
/// It is also a [`Stream`] of [`OwnedResponseEvent`]s, which ends after its first error:
///
/// ```
/// # use {mapier_sandbox::{API_KEY, CONVERSATION, Sandbox}, mapier_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// # let stream = ResponseStream::start(&Account::new(&sandbox.url(), API_KEY)?)?;
/// # sandbox.wait_until(|stats| stats.streams_open > 0).await;
/// # sandbox.inbound_burst(3).await;
/// use futures_util::{StreamExt, TryStreamExt};
///
/// let frames = stream.try_filter_map(async |event| Ok(event.frame()));
/// let frames: Vec<OwnedDelivery> = frames.take(3).try_collect().await?;
/// assert!(frames[2].data().contains("message 2"));
/// # Ok(()) }
/// ```
pub struct ResponseStream {
    batch: Batch,
    queue: Queue,
    driver: AbortHandle,
    is_terminated: bool,
}

/// The settings of a [`ResponseStream`].
///
/// ```
/// # use {mapier_sandbox::{API_KEY, CONVERSATION, Sandbox}, mapier_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// let account = Account::new(&sandbox.url(), API_KEY)?;
/// let mut stream = ResponseStream::builder(&account).lanes(1).max_event_size(1 << 20).start()?;
/// assert!(matches!(stream.next().await?, ResponseEvent::LaneUp { lanes_up: 1, .. }));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ResponseStreamBuilder {
    account: Account,
    lanes: usize,
    policy: Policy,
    idle_timeout_is_fixed: bool,
    known_good: bool,
    max_event_size: usize,
}

impl ResponseStream {
    /// Starts to connect, with the default settings.
    ///
    /// # Errors
    /// As [`ResponseStreamBuilder::start`].
    ///
    /// # Panics
    /// Panics outside a Tokio runtime.
    pub fn start(account: &Account) -> Result<Self, ConfigError> {
        Self::builder(account).start()
    }

    /// Starts from the default settings.
    pub fn builder(account: &Account) -> ResponseStreamBuilder {
        ResponseStreamBuilder {
            account: account.clone(),
            lanes: 2,
            policy: Policy::default(),
            idle_timeout_is_fixed: false,
            known_good: false,
            max_event_size: sse_wire::DEFAULT_MAX_EVENT_SIZE,
        }
    }

    /// Waits for the next event. A frame is lent until the next call.
    ///
    /// # Errors
    /// An error means that the stream has stopped for good. A drop, a 404, a 429 or a 5xx is none,
    /// and once a lane has been open, only a 401 is one.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it may stand in `select!`.
    #[inline]
    pub async fn next(&mut self) -> Result<ResponseEvent<Delivery<'_>>, ResponseError> {
        if self.batch.is_empty() {
            poll_fn(|cx| self.queue.poll_take(cx, &mut self.batch)).await?;
        }
        self.batch.pop().ok_or(ResponseError::RuntimeGone)
    }
}

impl ResponseStreamBuilder {
    /// Sets the number of connections, from 1 to 8. With one, every reconnect loses events.
    pub fn lanes(self, lanes: usize) -> Self {
        Self { lanes, ..self }
    }

    /// Sets each lane's timeouts and backoff.
    ///
    /// An idle timeout that is left at its default is fitted to the server's heartbeat: twice the
    /// time between two, within 60 s and 150 s. Any other is kept as it is.
    pub fn policy(self, policy: Policy) -> Self {
        Self {
            idle_timeout_is_fixed: policy.idle_timeout != Policy::default().idle_timeout,
            policy,
            ..self
        }
    }

    /// Sets only the idle timeout of the policy, and keeps it as it is, even at the default's 60 s.
    pub fn idle_timeout(mut self, timeout: Option<Duration>) -> Self {
        self.policy.idle_timeout = timeout;
        self.idle_timeout_is_fixed = true;
        self
    }

    /// Says that the address is known to work, as when another process has had the stream open.
    ///
    /// A 403, a page that is no stream, a bad redirect or an untrusted certificate stops a stream
    /// that has never been open, since a wrong setting is the likely cause. With this it keeps
    /// trying from the first attempt on, and only a 401 stops it.
    pub fn known_good(self, known_good: bool) -> Self {
        Self { known_good, ..self }
    }

    /// Sets the size above which an event is skipped, which is 16 MiB by default.
    pub fn max_event_size(self, max_event_size: usize) -> Self {
        Self {
            max_event_size,
            ..self
        }
    }

    /// Starts to connect.
    ///
    /// # Errors
    /// Fails if the API key would cross the network unencrypted, or the proxy's URL is malformed.
    ///
    /// # Panics
    /// Panics outside a Tokio runtime.
    pub fn start(self) -> Result<ResponseStream, ConfigError> {
        let Self {
            account,
            lanes,
            policy,
            idle_timeout_is_fixed,
            known_good,
            max_event_size,
        } = self;
        let request = account.request(Method::GET, "/v1/response_stream")?;
        let span = tracing::info_span!("response_stream", url = account.base_url());
        let connector = account.connector().clone();
        let new_link = move || {
            Link::new(
                connector.clone(),
                BytesFramer::new().with_max_event_size(max_event_size),
                false,
            )
        };
        let mut machine = Lanes::new(&policy, lanes, Moment::ZERO, fastrand::u64(..));
        if !idle_timeout_is_fixed {
            machine = machine.with_fitted_idle_timeout();
        }
        let queue = Queue::default();
        let driver = tokio::spawn(
            Driver::new(machine, request, known_good, new_link, queue.clone())
                .run()
                .instrument(span),
        );
        Ok(ResponseStream {
            batch: Batch::default(),
            queue,
            driver: driver.abort_handle(),
            is_terminated: false,
        })
    }
}

impl Stream for ResponseStream {
    type Item = Result<OwnedResponseEvent, ResponseError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.is_terminated {
            return Poll::Ready(None);
        }
        // `next` keeps its state and its waker in the stream, so a new future for each poll works.
        let item = ready!(pin!(ResponseStream::next(&mut self)).poll(cx));
        let item = item.map(ResponseEvent::into_owned);
        self.is_terminated = item.is_err();
        Poll::Ready(Some(item))
    }
}

impl FusedStream for ResponseStream {
    fn is_terminated(&self) -> bool {
        self.is_terminated
    }
}

impl Drop for ResponseStream {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl fmt::Debug for ResponseStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseStream").finish_non_exhaustive()
    }
}
