//! The stream: a thin driver between the event source, the calls and the machine.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use jiff::Timestamp;
use mapier_stream::{Cause, Clock, Connector, Event as SourceEvent, EventSource, Refusal};
use tokio::task::{JoinError, JoinSet};

use crate::api::Api;
use crate::decode::{Frame, values::decode_read};
use crate::machine::{Call, FinalRefusal, Machine, Reconnect, Reply};
use crate::source::{self, TokenUsed};
use crate::tokens::{Credentials, Tokens};
use crate::{
    Builder, Checkpoint, Error, Event, Failure, Point, Subject, Subscription, UnknownEvent, Update,
};

/// The events of a Metasys site, across drops, expired tokens and lost streams.
///
/// It reads, reconnects and subscribes while [`next`](Self::next) is being called, so a slow reader
/// slows the server down and fills no queue. Only the token is kept fresh in the background.
///
/// Dropping it closes the connection. The server then keeps the stream for about 30 s, in which a
/// [`Checkpoint`] resumes it.
///
/// It is also a [`Stream`] of the same events, which ends after its first error.
///
/// ```
/// # use {mapier_sandbox::metasys::{Metasys, Version}, metasys_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let site = Metasys::builder(Version::V6).start().await?;
/// site.set_value("zone-1", "presentValue", 21.5);
/// let mut stream = MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD)
///     .connect()
///     .await?;
/// stream.subscribe("zone-1".parse::<Point>()?);
/// let current = loop {
///     if let Event::Update(update) = stream.next().await? {
///         break update;
///     }
/// };
/// assert!(current.readings().all(|reading| reading.value == Value::Float(21.5)));
/// # Ok(()) }
/// ```
pub struct MetasysStream {
    /// The error, once it has stopped.
    running: Result<Running, Error>,
    machine: Machine,
    tokens: Tokens,
    is_terminated: bool,
}

type LoginWait = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

struct Running {
    source: EventSource,
    clock: Clock,
    token_used: Arc<TokenUsed>,
    /// Ends with the error of a failed login, or with a login that is newer than the open connection.
    login: LoginWait,
    /// Holds at most one task. Dropping a `JoinSet` aborts its tasks.
    call: JoinSet<Result<Reply, Failure>>,
    _token_task: JoinSet<()>,
}

impl MetasysStream {
    /// Starts on a stream from the API at `base_url`, which ends in `/api/v4`, `/api/v5` or
    /// `/api/v6`. The account's access type must be API.
    pub fn builder(
        base_url: impl Into<String>,
        username: impl Into<String>,
        password: impl Into<String>,
    ) -> Builder {
        let credentials = Credentials {
            username: username.into(),
            password: password.into().into(),
        };
        Builder::new(base_url.into(), credentials)
    }

    pub(crate) async fn start(
        api: Api,
        connector: Connector,
        credentials: Credentials,
        machine: Machine,
    ) -> Result<Self, Error> {
        let request = api.stream_request()?;
        let (tokens, token_used) = (Tokens::new(api), Arc::default());
        let mut source =
            source::build(request, connector, tokens.clone(), Arc::clone(&token_used))?;
        source.set_last_event_id(machine.resume_id().unwrap_or_default());
        let mut token_task = JoinSet::new();
        token_task.spawn(tokens.clone().keep_fresh(credentials));
        tokens.current().await?;
        let running = Running {
            source,
            clock: Clock::new(),
            token_used,
            login: Box::pin(tokens.clone().login_after(None)),
            call: JoinSet::new(),
            _token_task: token_task,
        };
        Ok(Self {
            running: Ok(running),
            machine,
            tokens,
            is_terminated: false,
        })
    }

    /// Asks for a [`Point`] or for [`Activities`](crate::Activities), from now on.
    ///
    /// The request goes out while the stream is read, and the points that wait by then share
    /// batches. The answer is an [`Event::Subscribed`], [`Event::Delayed`] or [`Event::Refused`].
    /// A subject that is subscribed already keeps its handle.
    ///
    /// ```
    /// # use {mapier_sandbox::metasys::{Metasys, Version}, metasys_stream::*};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let site = Metasys::builder(Version::V6).start().await?;
    /// # let mut stream = MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD).connect().await?;
    /// let limit = stream.subscribe(Point::new("zone-1", "highLimit")?);
    /// while !stream.is_live(limit) {
    ///     println!("{:?}", stream.next().await?);
    /// }
    /// assert!(stream.unsubscribe(limit));
    /// # Ok(()) }
    /// ```
    pub fn subscribe(&mut self, subject: impl Into<Subject>) -> Subscription {
        self.machine.subscribe(subject.into())
    }

    /// Ends a subscription, and says whether there was one. No more of its updates are delivered.
    ///
    /// The server can delete only a whole batch, so it goes on sending a point until the last of
    /// its batch is ended or the stream is replaced.
    pub fn unsubscribe(&mut self, subscription: Subscription) -> bool {
        self.machine.unsubscribe(subscription)
    }

    /// Every subscription, oldest first.
    pub fn subscriptions(&self) -> Vec<(Subscription, Subject)> {
        self.machine.subscriptions()
    }

    /// Whether the stream is open, the server has accepted the subscription, and its current value
    /// or its missed activities have been delivered.
    pub fn is_live(&self, subscription: Subscription) -> bool {
        self.running.is_ok() && self.machine.is_live(subscription)
    }

    /// The position just after the latest event that [`next`](Self::next) gave, with every
    /// subscription. Its cost grows with their number, so take one on a timer, not for each event.
    ///
    /// ```
    /// # use {mapier_sandbox::metasys::{Metasys, Version}, metasys_stream::*};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let site = Metasys::builder(Version::V6).start().await?;
    /// # let builder = || MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD);
    /// let mut stream = builder().connect().await?;
    /// let zone = stream.subscribe("zone-1".parse::<Point>()?);
    /// let stored = serde_json::to_string(&stream.checkpoint())?;
    /// drop(stream);
    ///
    /// let stream = builder().resume(serde_json::from_str(&stored)?).connect().await?;
    /// assert_eq!(stream.subscriptions()[0].0, zone);
    /// # Ok(()) }
    /// ```
    pub fn checkpoint(&self) -> Checkpoint {
        self.machine.checkpoint()
    }

    /// Reads a point once, as an [`Event::Notification`] asks. The future borrows nothing, so it
    /// can run beside the stream.
    ///
    /// ```
    /// # use {mapier_sandbox::metasys::{Metasys, Version}, metasys_stream::*};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let site = Metasys::builder(Version::V6).start().await?;
    /// # let mut stream = MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD).connect().await?;
    /// # site.set_value("zone-1", "units", "unitEnumSet.degC");
    /// let update = stream.read(&"zone-1:units".parse()?).await?;
    /// assert!(update.readings().all(|reading| reading.value == Value::Text("unitEnumSet.degC")));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails if the server refuses or does not answer. The read is not repeated.
    pub fn read(&self, point: &Point) -> impl Future<Output = Result<Update, Failure>> + use<> {
        let object_id = point.object_id().to_owned();
        let reply = self.tokens.clone().call(Call::read(point));
        async move {
            let body = reply.await?.body;
            let json = str::from_utf8(&body).ok();
            json.and_then(|json| decode_read(json, &object_id).ok())
                .ok_or(Failure::Malformed("the value of an attribute"))
        }
    }

    /// Waits for the next event.
    ///
    /// # Errors
    /// An error means that the stream has stopped for good, and later calls repeat it. A
    /// [`checkpoint`](Self::checkpoint) can still be taken.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it may stand in `select!`.
    pub async fn next(&mut self) -> Result<Event, Error> {
        poll_fn(|cx| self.poll_event(cx)).await
    }

    #[inline]
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event, Error>> {
        loop {
            let running = self.running.as_mut().map_err(|error| error.clone())?;
            running.run_calls(&mut self.machine, &self.tokens);
            if let Some(event) = self.machine.poll_event() {
                return Poll::Ready(Ok(event));
            }
            match ready!(running.poll_input(cx, &mut self.machine, &self.tokens)) {
                Ok(Some(event)) => return Poll::Ready(Ok(event)),
                Ok(None) => {}
                Err(error) => self.running = Err(error),
            }
        }
    }
}

impl Stream for MetasysStream {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.is_terminated {
            return Poll::Ready(None);
        }
        let item = ready!(self.poll_event(cx));
        self.is_terminated = item.is_err();
        Poll::Ready(Some(item))
    }
}

impl FusedStream for MetasysStream {
    fn is_terminated(&self) -> bool {
        self.is_terminated
    }
}

impl Running {
    /// Finishes and starts calls without waiting, so that a stream that is never idle cannot starve
    /// them.
    #[inline]
    fn run_calls(&mut self, machine: &mut Machine, tokens: &Tokens) {
        if !self.call.is_empty()
            && let Some(ended) = self.call.try_join_next()
        {
            self.end_call(machine, ended);
        }
        if machine.call_due().is_some()
            && let Some(call) = machine.poll_call(self.clock.now())
        {
            self.call = JoinSet::new();
            self.call.spawn(tokens.clone().call(call));
        }
    }

    fn end_call(&self, machine: &mut Machine, ended: Result<Result<Reply, Failure>, JoinError>) {
        let reply = ended.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and the token task with it.
            Err(_) => Err(Failure::NoToken),
        });
        machine.handle_reply(self.clock.now(), reply);
    }

    /// Hands one input to the machine. Returns an event if the input itself is one.
    fn poll_input(
        &mut self,
        cx: &mut Context<'_>,
        machine: &mut Machine,
        tokens: &Tokens,
    ) -> Poll<Result<Option<Event>, Error>> {
        // The source comes first, so the other inputs count only when the reader has caught up.
        if let Poll::Ready(outcome) = self.poll_source(cx, machine, tokens) {
            return Poll::Ready(outcome);
        }
        if let Poll::Ready(Some(ended)) = self.call.poll_join_next(cx) {
            self.end_call(machine, ended);
            return Poll::Ready(Ok(None));
        }
        // A new login may not extend the open stream, which could then expire without notice. So
        // reconnect with the new token.
        if self.login.as_mut().poll(cx)?.is_ready() {
            self.source.reset_backoff();
            return Poll::Ready(self.reconnect(machine, tokens));
        }
        ready!(self.clock.poll_until(cx, machine.poll_timeout()));
        Poll::Ready(
            match machine.handle_caught_up(self.clock.now(), Timestamp::now()) {
                Some(Reconnect) => self.reconnect(machine, tokens),
                None => Ok(None),
            },
        )
    }

    fn poll_source(
        &mut self,
        cx: &mut Context<'_>,
        machine: &mut Machine,
        tokens: &Tokens,
    ) -> Poll<Result<Option<Event>, Error>> {
        self.source.policy_mut().idle_timeout = Some(machine.idle_timeout());
        // The source keeps its state and its waker itself, so a new future for each poll works.
        // Its `Stream` implementation would copy each message.
        let event = ready!(pin!(self.source.next()).poll(cx)).map_err(Error::Stream)?;
        Poll::Ready(match event {
            Some(SourceEvent::Message(message)) => {
                let frame = Frame {
                    name: message.name(),
                    id: message.own_id().unwrap_or_default(),
                    data: message.data(),
                };
                if machine.handle_frame(frame) {
                    self.source.reset_backoff();
                }
                Ok(None)
            }
            Some(SourceEvent::Opened { .. }) => {
                let generation = self.token_used.generation();
                self.login = Box::pin(tokens.clone().login_after(Some(generation)));
                machine.handle_connected(self.clock.now(), Timestamp::now());
                Ok(Some(Event::Connected))
            }
            Some(SourceEvent::Disconnected { cause, retry_in }) => {
                self.disconnected(machine, tokens, cause, retry_in)
            }
            Some(SourceEvent::Skipped(error)) => Ok(Some(oversized(&error))),
            Some(_) => Ok(None),
            None => Err(Error::stream_refused(204, "")),
        })
    }

    fn reconnect(
        &mut self,
        machine: &mut Machine,
        tokens: &Tokens,
    ) -> Result<Option<Event>, Error> {
        self.source.reconnect();
        self.disconnected(machine, tokens, Box::new(Cause::Requested), Duration::ZERO)
    }

    fn disconnected(
        &mut self,
        machine: &mut Machine,
        tokens: &Tokens,
        cause: Box<Cause>,
        retry_in: Duration,
    ) -> Result<Option<Event>, Error> {
        self.login = Box::pin(tokens.clone().login_after(None));
        let status = cause.status().map(|status| status.as_u16());
        if let Err(FinalRefusal { status }) = machine.handle_disconnected(self.clock.now(), status)
        {
            let message = cause.refusal().map_or("", Refusal::excerpt);
            return Err(Error::stream_refused(status, message));
        }
        if status == Some(401) {
            tokens.reject(self.token_used.generation());
        }
        (self.source).set_last_event_id(machine.resume_id().unwrap_or_default());
        Ok(Some(Event::Disconnected { cause, retry_in }))
    }
}

fn oversized(problem: &impl ToString) -> Event {
    Event::Unknown(UnknownEvent {
        name: String::new(),
        id: String::new(),
        data: String::new(),
        problem: Some(problem.to_string()),
    })
}

impl fmt::Debug for MetasysStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetasysStream")
            .field("source", &self.running.as_ref().map(|r| &r.source))
            .field("last_event_id", &self.machine.resume_id())
            .finish_non_exhaustive()
    }
}
