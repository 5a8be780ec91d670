//! Runs the machine on a task, with the same code on Tokio and in a browser.

mod hooks;
mod inbox;
mod pause;
mod poll_gate;
mod queue;
mod requests;
mod subscription;
mod task;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{mpsc, watch};

use self::hooks::Hooks;
use self::inbox::{Inbox, Publisher};
pub use self::poll_gate::PollGate;
pub use self::subscription::{Handle, Subscription};
use self::task::{Command, Task};
use crate::machine::Machine;
use crate::runtime::{self, BoxFuture};
use crate::{
    Binding, Channel, ConfigError, Decode, Diagnostic, MaybeSend, MaybeSync, Policy, Transport,
};

/// Joins a [`Binding`] to a [`Transport`], and starts one subscription or a stream for many.
///
/// ```
/// # use mapier_fallback::*;
/// # use mapier_sandbox::dual::{Delivery, DualSandbox};
/// # use serde_json::Value;
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// # let server = DualSandbox::start(Default::default()).await?;
/// let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
/// let transport = HttpTransport::route(Request::get(&server.url())?);
/// let mut job = Fallback::new(binding, transport).subscribe()?;
/// let first = job.next().await.ok_or("it stopped")?;
/// assert_eq!(first.origin(), Origin::Poll);
/// # Ok(()) }
/// ```
#[must_use]
pub struct Fallback<X, S, E = S, T = ()> {
    binding: Binding<S, E, T>,
    transport: X,
    gate: PollGate,
    hooks: Hooks,
}

impl<X, S, E, T> Fallback<X, S, E, T>
where
    X: Transport,
    S: Decode + 'static,
    E: Decode + Clone + MaybeSend + 'static,
    T: MaybeSend + MaybeSync + 'static,
{
    /// Makes no request yet.
    pub fn new(binding: Binding<S, E, T>, transport: X) -> Self {
        Self {
            binding,
            transport,
            gate: PollGate::default(),
            hooks: Hooks::default(),
        }
    }

    /// Sends polls through a gate that others share, instead of through a default one of its own.
    pub fn poll_gate(mut self, gate: PollGate) -> Self {
        self.gate = gate;
        self
    }

    /// Calls `renew` when a request gets one of the policy's `auth_challenge_statuses`, with the
    /// status and the channel. If it gives `true`, the request is repeated at once.
    ///
    /// Requests refused meanwhile share its answer. It is not called again until some request has
    /// succeeded, and is dropped after the policy's `auth_timeout`.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// # server.set_faults(|faults| faults.token = Some("fresh".into()));
    /// let (set_token, token) = tokio::sync::watch::channel("expired");
    /// let transport = transport.prepare(move |request| {
    ///     let token = *token.borrow();
    ///     async move { Ok(request.bearer(token)?) }
    /// });
    /// let mut job = Fallback::new(binding, transport)
    ///     .on_auth_challenge(move |_status, _channel| {
    ///         set_token.send_replace("fresh");
    ///         async { true }
    ///     })
    ///     .subscribe()?;
    /// assert!(job.next().await.is_some());
    /// # Ok(()) }
    /// ```
    pub fn on_auth_challenge<F>(
        mut self,
        renew: impl Fn(u16, Channel) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = bool> + MaybeSend + 'static,
    {
        self.hooks.renew = Some(Arc::new(move |(status, channel)| -> BoxFuture<_> {
            Box::pin(renew(status, channel))
        }));
        self
    }

    /// Hands diagnostics to `report` instead of to `tracing`, each with the key of the subscription
    /// that it concerns, if it concerns one. It must not block; a panic in it affects nothing else.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// # server.set_faults(|faults| faults.poll_status = Some(500));
    /// let (log, mut logged) = tokio::sync::mpsc::channel(16);
    /// let _job = Fallback::new(binding, transport)
    ///     .on_diagnostic(move |_key, diagnostic| {
    ///         if !diagnostic.is_routine() {
    ///             _ = log.try_send(diagnostic);
    ///         }
    ///     })
    ///     .subscribe()?;
    /// assert!(matches!(logged.recv().await, Some(Diagnostic::PollFailed(_))));
    /// # Ok(()) }
    /// ```
    pub fn on_diagnostic(
        mut self,
        report: impl FnMut(Option<&str>, Diagnostic) + MaybeSend + 'static,
    ) -> Self {
        self.hooks.report = Some(Box::new(report));
        self
    }

    /// Stops everything once `signal` is ready, such as a cancellation token's `cancelled_owned()`.
    /// If it is ready from the start, no request is made.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// let shutdown = tokio::time::sleep(std::time::Duration::from_millis(10));
    /// let job = Fallback::new(binding, transport).stop_on(shutdown).subscribe()?;
    /// assert_eq!(job.stopped().await, StopReason::Manual);
    /// # Ok(()) }
    /// ```
    pub fn stop_on(mut self, signal: impl Future<Output = ()> + MaybeSend + 'static) -> Self {
        self.hooks.stop = Some(Box::pin(signal));
        self
    }

    /// Starts a subscription that has the stream to itself.
    ///
    /// # Errors
    /// Fails if the binding, its policy or the transport cannot work.
    ///
    /// # Panics
    /// Panics outside a Tokio runtime, unless it runs in a browser.
    pub fn subscribe(mut self) -> Result<Subscription<E, T>, ConfigError> {
        self.binding.rules.key = None;
        Ok(self.spawn()?.subscribe(""))
    }

    /// Starts a stream for many subscriptions, each with its own version gate and polls.
    ///
    /// # Errors
    /// Fails if the binding [reads no keys](Binding::key), or as [`subscribe`](Self::subscribe) does.
    ///
    /// # Panics
    /// Panics outside a Tokio runtime, unless it runs in a browser.
    pub fn share(self) -> Result<SharedStream<E, T>, ConfigError> {
        if self.binding.rules.key.is_none() {
            return Err(ConfigError::NoKey);
        }
        self.spawn()
    }

    fn spawn(self) -> Result<SharedStream<E, T>, ConfigError> {
        self.transport.check().map_err(ConfigError::Transport)?;
        let (commands, received) = mpsc::unbounded_channel();
        let shared = SharedStream {
            task: TaskHandle {
                commands,
                stream_refused: Arc::default(),
            },
            policy: Arc::clone(&self.binding.rules.settings.policy),
            can_poll: self.binding.can_poll(),
        };
        let task = Task::new(
            Machine::new(self.binding, runtime::random_seed())?,
            requests::Requests::new(self.transport, self.gate),
            self.hooks,
            received,
            Arc::clone(&shared.task.stream_refused),
        );
        runtime::spawn(task.run());
        Ok(shared)
    }
}

impl<X, S, E, T> fmt::Debug for Fallback<X, S, E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fallback")
            .field("binding", &self.binding)
            .field("gate", &self.gate)
            .finish_non_exhaustive()
    }
}

/// One physical stream that serves many subscriptions. Clones share it.
///
/// The first subscription opens it. It closes once this and all its subscriptions are dropped.
///
/// ```
/// use mapier_fallback::{Binding, Fallback, testing};
///
/// #[derive(Clone, serde::Deserialize)]
/// struct Job {
///     id: String,
///     version: u64,
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), mapier_fallback::ConfigError> {
/// let binding = Binding::<Job>::snapshot_event("job")
///     .version(|job| job.version)
///     .key(|event| event.data().id.as_str().into());
/// let (transport, mut server) = testing::scripted();
/// let jobs = Fallback::new(binding, transport).share()?;
/// let mut import = jobs.subscribe("import");
///
/// let stream = server.next_connect().await.accept();
/// server.next_poll().await.answer(r#"{"id":"import","version":1}"#);
/// stream.event("job", "9", r#"{"id":"export","version":9}"#);
/// stream.event("job", "2", r#"{"id":"import","version":2}"#);
/// assert_eq!(import.next().await.unwrap().data().version, 1);
/// assert_eq!(import.next().await.unwrap().data().version, 2);
/// # Ok(()) }
/// ```
pub struct SharedStream<E, T = ()> {
    task: TaskHandle<E, T>,
    policy: Arc<Policy>,
    can_poll: bool,
}

impl<E, T> SharedStream<E, T> {
    /// Follows the resource with this key. Several subscriptions may have the same one.
    pub fn subscribe(&self, key: &str) -> Subscription<E, T> {
        self.add(key, Arc::clone(&self.policy))
    }

    /// As [`subscribe`](Self::subscribe), with changes to the settings for its polls, buffers and
    /// budgets. Those for the stream, its pauses and refusals are shared, and stay the binding's.
    ///
    /// # Errors
    /// Fails if the changed policy cannot work.
    pub fn subscribe_with(
        &self,
        key: &str,
        tune: impl FnOnce(&mut Policy),
    ) -> Result<Subscription<E, T>, ConfigError> {
        Ok(self.add(key, self.policy.tuned(tune, self.can_poll)?))
    }

    fn add(&self, key: &str, policy: Arc<Policy>) -> Subscription<E, T> {
        let inbox = Arc::new(Inbox::new(&policy));
        let (state, watched) = watch::channel(None);
        let publisher = Publisher {
            inbox: Arc::clone(&inbox),
            state,
        };
        let key = key.into();
        self.task.send(Command::Subscribe {
            key,
            policy,
            publisher,
        });
        Subscription::new(inbox, watched, self.task.clone())
    }
}

impl<E, T> Clone for SharedStream<E, T> {
    fn clone(&self) -> Self {
        Self {
            task: self.task.clone(),
            policy: Arc::clone(&self.policy),
            can_poll: self.can_poll,
        }
    }
}

impl<E, T> fmt::Debug for SharedStream<E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedStream").finish_non_exhaustive()
    }
}

/// Sends commands to the task. The task ends when the last handle is dropped.
struct TaskHandle<E, T> {
    commands: mpsc::UnboundedSender<Command<E, T>>,
    stream_refused: Arc<AtomicBool>,
}

impl<E, T> TaskHandle<E, T> {
    fn send(&self, command: Command<E, T>) {
        // Sending fails only if the task has ended. Its subscriptions were stopped when their
        // `Publisher`s were dropped.
        drop(self.commands.send(command));
    }
}

impl<E, T> Clone for TaskHandle<E, T> {
    fn clone(&self) -> Self {
        Self {
            commands: self.commands.clone(),
            stream_refused: Arc::clone(&self.stream_refused),
        }
    }
}
