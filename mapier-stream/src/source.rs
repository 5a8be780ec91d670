//! The event source: a thin driver around the reconnect machine.

mod builder;
mod event;
#[cfg(feature = "json")]
mod json;
mod retry;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use http::{HeaderMap, StatusCode, Version};
use sse_wire::Kind;

pub use self::builder::EventSourceBuilder;
pub use self::event::{Error, Event, OwnedEvent};
#[cfg(feature = "json")]
pub use self::json::JsonStream;
pub use self::retry::Attempt;
use self::retry::Retries;
use crate::net::{BoxFuture, Input, Link};
use crate::{
    Action, BoxError, Cause, Clock, ConfigError, Ending, Phase, Policy, Reconnector, Request,
};

type HeaderHook = Box<dyn Fn(Attempt) -> BoxFuture<Result<HeaderMap, BoxError>> + Send + Sync>;

/// An event whose message, if it is one, still lies in the framer.
type Step = Result<Option<Event<()>>, Error>;

/// The events of one SSE endpoint, across connections.
///
/// A drop is an event, not an error: the source reconnects with backoff and `Last-Event-ID`. It
/// works only while it is read, so a slow reader slows the server down and loses nothing. Dropping
/// it closes the connection.
///
/// ```
/// # use mapier_stream::{Event, EventSource};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mapier_stream::BoxError> {
/// # let server = mapier_sandbox::Server::replaying("data: hello\n\nevent: goodbye\ndata:\n\n").await?;
/// # let url = server.url();
/// let mut source = EventSource::get(&url)?;
/// while let Some(event) = source.next().await? {
///     match event {
///         Event::Message(message) if message.name() == "goodbye" => break,
///         Event::Message(message) => println!("{}: {}", message.name(), message.data()),
///         Event::Disconnected { cause, retry_in } => eprintln!("{cause}; back in {retry_in:?}"),
///         _ => {}
///     }
/// }
/// # Ok(()) }
/// ```
///
/// It is also a [`Stream`] of [`OwnedEvent`]s.
pub struct EventSource {
    link: Link,
    machine: Reconnector,
    clock: Clock,
    request: Request,
    fresh_headers: Option<HeaderHook>,
    retries: Retries,
    skip_oversized: bool,
    /// Bytes that the machine has not heard of. Telling it later spares each chunk a clock reading.
    has_new_bytes: bool,
    /// How many messages the open connection has brought.
    delivered: u64,
    /// What the framer found last.
    item: Option<Kind>,
    is_stopped: bool,
}

impl EventSource {
    /// A source that reads `url` with the default settings.
    ///
    /// # Errors
    /// Fails if the URL cannot be used.
    pub fn get(url: &str) -> Result<Self, ConfigError> {
        Self::new(Request::get(url)?)
    }

    /// A source for any request, with the default settings.
    ///
    /// # Errors
    /// As [`EventSourceBuilder::build`].
    pub fn new(request: Request) -> Result<Self, ConfigError> {
        Self::builder(request).build()
    }

    /// Starts on a source for any request.
    pub fn builder(request: Request) -> EventSourceBuilder {
        EventSourceBuilder::new(request)
    }

    /// Waits for the next event. A message is lent, without a copy, until the next call.
    ///
    /// `None` means that the server said 204, or that a one-shot stream is complete.
    ///
    /// # Errors
    /// An error means that the source has stopped for good. Later calls give `None`.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it may stand in `select!`.
    #[inline]
    pub async fn next(&mut self) -> Result<Option<Event<sse_wire::Event<'_>>>, Error> {
        let step = poll_fn(|cx| self.poll_step(cx)).await?;
        Ok(step.map(|event| event.map(|()| self.link.framer.event())))
    }

    /// The text of the comment, if the event that was returned last is an [`Event::Heartbeat`].
    pub fn comment(&self) -> Option<&str> {
        (self.item == Some(Kind::Comment)).then(|| self.link.framer.comment())
    }

    /// The HTTP version and status of the response that the last [`Event::Opened`] reported.
    pub fn status_line(&self) -> Option<(Version, StatusCode)> {
        self.link.status_line
    }

    /// The id that the next attempt would resume from. Store it to resume in another process.
    pub fn last_event_id(&self) -> &str {
        self.link.framer.last_event_id()
    }

    /// Sets the id that the next attempt resumes from. An empty one starts afresh.
    pub fn set_last_event_id(&mut self, id: &str) {
        self.link.framer.set_last_event_id(id);
    }

    /// How long the server asked to wait before reconnecting, as of the last connection's end. A
    /// caller that resumes a one-shot stream with another source should wait this long.
    pub fn retry_hint(&self) -> Option<Duration> {
        self.machine.retry_hint()
    }

    /// The timeouts and the backoff, which may be changed while the source runs.
    pub fn policy_mut(&mut self) -> &mut Policy {
        self.machine.policy_mut()
    }

    /// Says that the connection has done useful work, so that its drop costs at most the backoff's
    /// first step, however short its life.
    pub fn reset_backoff(&mut self) {
        self.machine.reset_backoff();
    }

    /// Drops the connection with whatever is unread, and sends the request again after the usual
    /// wait. A one-shot source does so too, although its request may have had its effect.
    pub fn reconnect(&mut self) {
        self.close_link();
        self.machine
            .handle_closed(self.clock.now(), Ending::Dropped);
    }

    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Step> {
        loop {
            let found = self.link.framer.advance();
            self.item = found.unwrap_or_default();
            let event = match found {
                Ok(Some(Kind::Event)) => {
                    self.delivered += 1;
                    Event::Message(())
                }
                Ok(Some(Kind::Comment)) => Event::Heartbeat,
                Err(error) if self.skip_oversized => Event::Skipped(error),
                Err(error) => return Poll::Ready(self.stop(Some(error.into()))),
                Ok(None) => match self.link.poll_input(cx) {
                    Poll::Ready(Input::Bytes) => {
                        self.has_new_bytes = true;
                        continue;
                    }
                    Poll::Ready(Input::Opened(headers)) => self.opened(headers),
                    Poll::Ready(Input::Closed(cause)) => return Poll::Ready(self.closed(cause)),
                    Poll::Pending if self.is_stopped => return Poll::Ready(Ok(None)),
                    // Only after the body, so that a slow reader is not taken for a silent server.
                    Poll::Pending => match ready!(self.poll_action(cx)) {
                        Action::Connect => {
                            self.connect();
                            continue;
                        }
                        Action::Close(timeout) => {
                            return Poll::Ready(self.closed(Box::new(Cause::TimedOut(timeout))));
                        }
                    },
                },
            };
            return Poll::Ready(Ok(Some(event)));
        }
    }

    fn poll_action(&mut self, cx: &mut Context<'_>) -> Poll<Action> {
        self.update_machine();
        loop {
            // A timer takes a millisecond even when it is due, and events may be lost meanwhile.
            if !matches!(self.machine.phase(), Phase::Waiting { until } if until <= self.clock.now())
            {
                ready!(self.clock.poll_until(cx, self.machine.poll_timeout()));
            }
            self.machine.handle_timeout(self.clock.now());
            if let Some(action) = self.machine.poll_action() {
                return Poll::Ready(action);
            }
        }
    }

    fn update_machine(&mut self) {
        if std::mem::take(&mut self.has_new_bytes) {
            self.machine.handle_bytes(self.clock.now());
        }
        if self.link.is_awaiting_response() {
            self.machine.handle_sent(self.clock.now());
        }
        if let Some(hint) = self.link.framer.take_retry() {
            self.machine.set_retry_hint(Some(hint));
        }
    }

    fn connect(&mut self) {
        let request = self.request.clone();
        let fresh = self
            .fresh_headers
            .as_ref()
            .map(|hook| hook(self.retries.next_attempt()));
        self.link.connect(async move {
            let Some(fresh) = fresh else {
                return Ok(request);
            };
            Ok(request.headers(fresh.await.map_err(|error| Cause::Headers(error.into()))?))
        });
    }

    fn opened(&mut self, headers: Box<HeaderMap>) -> Event<()> {
        self.machine.handle_opened(self.clock.now());
        self.retries.handle_opened();
        Event::Opened { headers }
    }

    fn closed(&mut self, cause: Box<Cause>) -> Step {
        let cause = (self.link.stray_text(self.delivered > 0)).map_or(cause, Box::new);
        if self.link.is_open() && self.retries.one_shot {
            let error = match *cause {
                Cause::StrayText { .. } => Some(Error::Failed(cause)),
                Cause::Ended => self.link.framer.is_mid_frame().then_some(Error::HalfFrame),
                _ => Some(Error::Cut(cause)),
            };
            return self.stop(error);
        }
        let now = self.clock.now();
        if !self.link.is_open() && !self.retries.handle_failure(now, &cause) {
            let is_finished = cause.status() == Some(StatusCode::NO_CONTENT);
            return self.stop((!is_finished).then_some(Error::Failed(cause)));
        }
        let is_completed = matches!(*cause, Cause::Ended)
            && self.delivered > 0
            && !self.link.framer.is_mid_frame();
        self.close_link();
        if is_completed {
            self.machine.handle_completed(now);
        } else {
            self.machine.handle_closed(now, cause.ending());
        }
        let retry_in = self.machine.retry_in(now);
        tracing::info!(url = self.request.shown_url(), %cause, ?retry_in, "reconnecting");
        Ok(Some(Event::Disconnected { cause, retry_in }))
    }

    fn close_link(&mut self) {
        self.update_machine();
        self.link.close();
        (self.delivered, self.item) = (0, None);
    }

    /// The request with the headers that the hook made for it, whose secrets a server may quote.
    #[cfg(feature = "json")]
    fn sent_request(&self) -> &Request {
        self.link.request().unwrap_or(&self.request)
    }

    fn stop(&mut self, error: Option<Error>) -> Step {
        tracing::debug!(
            url = self.request.shown_url(),
            ?error,
            "the stream has stopped"
        );
        self.close_link();
        self.is_stopped = true;
        error.map_or(Ok(None), Err)
    }
}

impl Stream for EventSource {
    type Item = Result<OwnedEvent, Error>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let step = ready!(self.poll_step(cx)).transpose();
        Poll::Ready(step.map(|step| Ok(step?.map(|()| self.link.framer.take_event()))))
    }
}

impl FusedStream for EventSource {
    fn is_terminated(&self) -> bool {
        self.is_stopped
    }
}

impl fmt::Debug for EventSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventSource")
            .field("request", &self.request)
            .field("phase", &self.machine.phase())
            .finish_non_exhaustive()
    }
}
