//! `Subscription` and `Handle`: the caller's side of the driver.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use futures_util::Stream;
use tokio::sync::watch;

use super::TaskHandle;
use super::inbox::{Inbox, ReaderProgress};
use super::task::{Command, SubscriptionCommand};
use crate::{Event, Status, StopReason};

/// The events of one resource, from its creation on, in the order of their versions.
///
/// It is a [`Stream`], and derefs to a [`Handle`] for everything but reading events. It runs
/// whether or not it is read, and stops when it and all its handles are dropped.
///
/// ```
/// # use mapier_fallback::*;
/// # use mapier_sandbox::dual::{Delivery, DualSandbox};
/// # use serde_json::Value;
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let server = DualSandbox::start(Default::default()).await?;
/// # let transport = HttpTransport::route(Request::get(&server.url())?);
/// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
/// let mut job = Fallback::new(binding, transport).subscribe()?;
/// let first = job.next().await.ok_or("it stopped")?;
/// server.change("status", "running", Delivery::Prompt);
/// let second = job.next().await.ok_or("it stopped")?;
/// assert_eq!((&first.data()["version"], &second.data()["version"]), (&0.into(), &1.into()));
/// # Ok(()) }
/// ```
#[must_use = "dropping a subscription stops it"]
pub struct Subscription<E, T = ()> {
    handle: Handle<E, T>,
}

impl<E, T> Subscription<E, T> {
    pub(super) fn new(
        inbox: Arc<Inbox<E>>,
        state: watch::Receiver<Option<T>>,
        task: TaskHandle<E, T>,
    ) -> Self {
        let handle = Handle(Arc::new(HandleInner { inbox, state, task }));
        Self { handle }
    }

    /// The next event, or `None` once it has stopped and every event has been read.
    ///
    /// # Cancel safety
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<Event<E>> {
        poll_fn(|cx| self.poll_event(cx)).await
    }

    /// Reads on until an event is called `name`. A terminal event is found even if it was read before.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// # server.change("status", "running", Delivery::Lost);
    /// let mut job = Fallback::new(binding, transport).subscribe()?;
    /// let limit = std::time::Duration::from_secs(60);
    /// let update = tokio::time::timeout(limit, job.wait_for("update")).await??;
    /// assert_eq!(update.data()["status"], "running");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails with the reason if the subscription stops without one.
    ///
    /// # Cancel safety
    /// Dropping the future, as a timeout does, ends the wait and not the subscription.
    pub async fn wait_for(&mut self, name: &str) -> Result<Event<E>, StopReason>
    where
        E: Clone,
    {
        while let Some(event) = self.next().await {
            if event.name() == name {
                return Ok(event);
            }
        }
        let terminal = self.handle.0.inbox.outcome()?;
        let is_wanted = terminal.name() == name;
        is_wanted.then_some(terminal).ok_or(StopReason::Terminal)
    }

    /// A handle for another task. If only handles are kept, events are no longer queued.
    pub fn handle(&self) -> Handle<E, T> {
        self.handle.clone()
    }

    fn poll_event(&self, cx: &Context<'_>) -> Poll<Option<Event<E>>> {
        let inner = &self.handle.0;
        let (event, progress) = inner.inbox.poll_next(cx);
        match progress {
            Some(ReaderProgress::MadeRoom) => inner.task.send(Command::Resume),
            Some(ReaderProgress::CaughtUp) => inner.send(SubscriptionCommand::Repair),
            None => {}
        }
        event
    }
}

impl<E, T> Stream for Subscription<E, T> {
    type Item = Event<E>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event<E>>> {
        self.poll_event(cx)
    }
}

impl<E, T> Deref for Subscription<E, T> {
    type Target = Handle<E, T>;

    fn deref(&self) -> &Handle<E, T> {
        &self.handle
    }
}

impl<E, T> Drop for Subscription<E, T> {
    fn drop(&mut self) {
        if self.handle.0.inbox.close() {
            self.handle.0.task.send(Command::Resume);
        }
    }
}

impl<E, T> fmt::Debug for Subscription<E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.handle).finish()
    }
}

/// Watches and controls a [`Subscription`], and keeps it running. Clones are cheap.
///
/// ```
/// # use mapier_fallback::*;
/// # use mapier_sandbox::dual::{Delivery, DualSandbox};
/// # use serde_json::Value;
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let server = DualSandbox::start(Default::default()).await?;
/// # let transport = HttpTransport::route(Request::get(&server.url())?);
/// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
/// let job = Fallback::new(binding, transport).subscribe()?;
/// let handle = job.handle();
/// tokio::spawn(async move { handle.stop() });
/// assert_eq!(job.stopped().await, StopReason::Manual);
/// # Ok(()) }
/// ```
pub struct Handle<E, T = ()>(Arc<HandleInner<E, T>>);

struct HandleInner<E, T> {
    inbox: Arc<Inbox<E>>,
    state: watch::Receiver<Option<T>>,
    task: TaskHandle<E, T>,
}

impl<E, T> Handle<E, T> {
    /// Waits for the terminal event, or gives it at once if it has come. It reads no events.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # server.change("status", "done", Delivery::Lost);
    /// let when_done = |job: Value| (job["status"] == "done").then_some(("done", job));
    /// let binding = Binding::snapshot_events(when_done)
    ///     .version(|job| job["version"].clone())
    ///     .terminal(["done"]);
    /// let job = Fallback::new(binding, transport).subscribe()?;
    /// assert_eq!(job.finished().await?.data()["status"], "done");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Fails with the reason if the subscription stops without one.
    ///
    /// # Cancel safety
    /// Dropping the future, as a timeout does, ends the wait and not the subscription.
    pub async fn finished(&self) -> Result<Event<E>, StopReason>
    where
        E: Clone,
    {
        self.stopped().await;
        self.0.inbox.outcome()
    }

    /// Waits until it has stopped, and says why.
    pub async fn stopped(&self) -> StopReason {
        let mut status = self.watch_status();
        while status.changed().await.is_ok() {}
        self.stop_reason().unwrap_or(StopReason::Aborted)
    }

    /// Why it stopped, if it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.0.inbox.reason()
    }

    /// The [reduced](crate::Binding::reduce) state: `None` until the first snapshot. The channel
    /// closes when the subscription stops, and keeps the last state.
    ///
    /// Events are applied in place, so a borrow of the state holds up the stream while it lasts.
    pub fn watch_state(&self) -> watch::Receiver<Option<T>> {
        self.0.state.clone()
    }

    /// Its present status.
    pub fn status(&self) -> Status {
        *self.0.inbox.status.borrow()
    }

    /// The status as it changes. The channel closes after [`Status::Stopped`].
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// let job = Fallback::new(binding, transport).subscribe()?;
    /// job.watch_status().wait_for(|status| *status == Status::Live).await?;
    /// # Ok(()) }
    /// ```
    pub fn watch_status(&self) -> watch::Receiver<Status> {
        self.0.inbox.status.clone()
    }

    /// Whether the server has refused the stream, so that polls alone are left.
    pub fn is_stream_refused(&self) -> bool {
        self.0.task.stream_refused.load(Ordering::Relaxed)
    }

    /// Asks for a poll now, as after the caller has changed the resource. Only a `Retry-After` and
    /// the poll gate delay it. With nothing to poll, it cuts short the wait before a reconnect.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// let mut job = Fallback::new(binding, transport).subscribe()?;
    /// job.next().await;
    /// server.change("status", "cancelled", Delivery::Lost);
    /// job.nudge();
    /// assert_eq!(job.next().await.ok_or("it stopped")?.data()["status"], "cancelled");
    /// # Ok(()) }
    /// ```
    pub fn nudge(&self) {
        self.0.send(SubscriptionCommand::Nudge);
    }

    /// Stops it. Events that are already queued can still be read.
    pub fn stop(&self) {
        self.0.stop();
    }
}

impl<E, T> Clone for Handle<E, T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<E, T> fmt::Debug for Handle<E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}

impl<E, T> HandleInner<E, T> {
    fn send(&self, command: SubscriptionCommand) {
        self.task
            .send(Command::ForSubscription(Arc::clone(&self.inbox), command));
    }

    fn stop(&self) {
        self.inbox.stop(StopReason::Manual);
        self.send(SubscriptionCommand::Stop);
    }
}

impl<E, T> Drop for HandleInner<E, T> {
    fn drop(&mut self) {
        self.stop();
    }
}
