//! What a resource's snapshots and events mean.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;

use crate::{BoxError, ConfigError, Event, IntoVersion, InvalidVersion, Policy, Version};

/// Says how to read one kind of resource: how a snapshot `S` becomes events with payloads `E`,
/// where versions are found, which events end it, and how both are reduced to a state `T`.
///
/// The server must keep a rising version for each resource, put it on snapshots and events, and
/// make a snapshot at a version include the effect of every event up to that version.
///
/// ```
/// use mapier_fallback::Binding;
///
/// #[derive(Clone, serde::Deserialize)]
/// struct Job {
///     version: u64,
///     finished: bool,
/// }
///
/// let binding = Binding::snapshot_events(|job: Job| {
///     [(if job.finished { "done" } else { "progress" }, job)]
/// })
/// .version(|job| job.version)
/// .terminal(["done"]);
/// ```
#[must_use]
pub struct Binding<S, E = S, T = ()> {
    pub(crate) rules: Rules<S, E>,
    pub(crate) reducer: Option<Reducer<S, E, T>>,
}

type ToEvents<S, E> = Arc<dyn Fn(S) -> Vec<Event<E>> + Send + Sync>;
type ReadVersion<A> = Arc<dyn Fn(&A) -> Result<Option<Version>, InvalidVersion> + Send + Sync>;
type ReadKey<E> = Arc<dyn Fn(&Event<E>) -> Cow<'_, str> + Send + Sync>;
type Filter = Arc<dyn Fn(sse_wire::Event<'_>) -> bool + Send + Sync>;
type Compare = Arc<dyn Fn(&Version, &Version) -> Ordering + Send + Sync>;
type Apply<E, T> = Arc<dyn Fn(&mut T, &Event<E>) -> Result<(), BoxError> + Send + Sync>;

pub(crate) struct Rules<S, E> {
    /// `None` if there is nothing to poll.
    pub(crate) to_events: Option<ToEvents<S, E>>,
    pub(crate) snapshot_version: Option<ReadVersion<S>>,
    pub(crate) event_version: Option<ReadVersion<Event<E>>>,
    pub(crate) key: Option<ReadKey<E>>,
    pub(crate) settings: Settings,
}

#[derive(Clone, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is an option of its own"
)]
pub(crate) struct Settings {
    pub(crate) order: Order,
    pub(crate) terminal: Vec<CompactString>,
    pub(crate) ignored: Vec<Filter>,
    pub(crate) repairs_leaps: bool,
    pub(crate) versionless: bool,
    pub(crate) trusts_replay: bool,
    pub(crate) reduces_across_gaps: bool,
    pub(crate) policy: Arc<Policy>,
}

#[derive(Clone, Default)]
pub(crate) struct Order {
    pub(crate) custom: Option<Compare>,
    pub(crate) dense: bool,
}

impl Order {
    #[inline]
    pub(crate) fn compare(&self, left: &Version, right: &Version) -> Ordering {
        match &self.custom {
            Some(compare) => compare(left, right),
            None => left.compare(right),
        }
    }
}

pub(crate) struct Reducer<S, E, T> {
    pub(crate) init: Arc<dyn Fn(&S) -> T + Send + Sync>,
    pub(crate) apply: Apply<E, T>,
}

impl<S> Binding<S> {
    /// Each new snapshot is delivered whole, as one event called `name`.
    pub fn snapshot_event(name: &str) -> Self {
        let name = CompactString::new(name);
        Self::new(Some(Arc::new(move |snapshot| {
            vec![Event::new(&name, snapshot)]
        })))
    }
}

impl<E> Binding<(), E> {
    /// There is nothing to poll: the stream is all there is, and what it loses stays lost.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// let mut job = Fallback::new(Binding::<(), Value>::push_only(), transport).subscribe()?;
    /// job.watch_status().wait_for(|status| *status == Status::Live).await?;
    /// server.change("status", "running", Delivery::Prompt);
    /// assert_eq!(job.next().await.ok_or("it stopped")?.origin(), Origin::Stream);
    /// # Ok(()) }
    /// ```
    pub fn push_only() -> Self {
        Self::new(None)
    }
}

impl<S, E> Binding<S, E> {
    /// Each new snapshot is delivered as the names and payloads that `to_events` makes of it, if
    /// any, up to the first terminal one.
    pub fn snapshot_events<I, N>(to_events: impl Fn(S) -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item = (N, E)>,
        N: AsRef<str>,
    {
        Self::new(Some(Arc::new(move |snapshot| {
            let events = to_events(snapshot).into_iter();
            events
                .map(|(name, data)| Event::new(name.as_ref(), data))
                .collect()
        })))
    }

    fn new(to_events: Option<ToEvents<S, E>>) -> Self {
        let rules = Rules {
            to_events,
            snapshot_version: None,
            event_version: None,
            key: None,
            settings: Settings::default(),
        };
        Self {
            rules,
            reducer: None,
        }
    }

    /// Keeps a state: each snapshot replaces it through `init`, and each pushed event changes it
    /// through `apply`. Events made from a snapshot never go through `apply`.
    ///
    /// After a gap, no event is applied until a snapshot has repaired the state.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// let binding = binding.reduce(
    ///     |snapshot| snapshot["progress"].as_u64().unwrap_or(0),
    ///     |progress, event| *progress = event.data()["progress"].as_u64().unwrap_or(*progress),
    /// );
    /// let job = Fallback::new(binding, transport).subscribe()?;
    /// server.change("progress", 40, Delivery::Prompt);
    /// job.watch_state().wait_for(|progress| *progress == Some(40)).await?;
    /// # Ok(()) }
    /// ```
    pub fn reduce<T>(
        self,
        init: impl Fn(&S) -> T + Send + Sync + 'static,
        apply: impl Fn(&mut T, &Event<E>) + Send + Sync + 'static,
    ) -> Binding<S, E, T> {
        self.try_reduce(init, move |state, event| {
            apply(state, event);
            Ok(())
        })
    }

    /// As [`reduce`](Self::reduce), with an `apply` that can fail. A failure, like a panic, is
    /// treated as a gap; it should leave the state as it was.
    pub fn try_reduce<T>(
        self,
        init: impl Fn(&S) -> T + Send + Sync + 'static,
        apply: impl Fn(&mut T, &Event<E>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Binding<S, E, T> {
        Binding {
            rules: self.rules,
            reducer: Some(Reducer {
                init: Arc::new(init),
                apply: Arc::new(apply),
            }),
        }
    }
}

impl<S, E, T> Binding<S, E, T> {
    /// Reads a snapshot's version. A binding that polls needs this or
    /// [`versionless`](Self::versionless).
    pub fn version<V: IntoVersion>(
        mut self,
        read: impl Fn(&S) -> V + Send + Sync + 'static,
    ) -> Self {
        self.rules.snapshot_version = Some(Arc::new(move |snapshot| read(snapshot).into_version()));
        self
    }

    /// Reads a pushed event's version, which by default is [its frame's own id](Version::from_id).
    /// An event without one is delivered each time it comes.
    pub fn event_version<V: IntoVersion>(
        mut self,
        read: impl Fn(&Event<E>) -> V + Send + Sync + 'static,
    ) -> Self {
        self.rules.event_version = Some(Arc::new(move |event| read(event).into_version()));
        self
    }

    /// The server has no versions, so every event and every snapshot is delivered. A snapshot that
    /// an event overtook is fetched again, three times in a row at most.
    pub fn versionless(mut self) -> Self {
        self.rules.settings.versionless = true;
        self
    }

    /// Versions rise by exactly one, so a skipped version proves a loss and causes a poll at once.
    pub fn dense(mut self) -> Self {
        self.rules.settings.order.dense = true;
        self
    }

    /// Versions may rise by more than one, so a skipped version only hints at a loss and causes no
    /// poll. But if the next snapshot is at the version last delivered, its events are delivered as
    /// a repair. Use it to read deltas without a [reducer](Self::reduce).
    pub fn repair_leaps(mut self) -> Self {
        self.rules.settings.repairs_leaps = true;
        self
    }

    /// Replaces [the built-in order](Version::compare). It alone then decides what is newer, across
    /// epochs too.
    pub fn order(
        mut self,
        compare: impl Fn(&Version, &Version) -> Ordering + Send + Sync + 'static,
    ) -> Self {
        self.rules.settings.order.custom = Some(Arc::new(compare));
        self
    }

    /// Names the events that end a subscription. One is delivered, and nothing after it.
    pub fn terminal<N: AsRef<str>>(mut self, names: impl IntoIterator<Item = N>) -> Self {
        self.rules.settings.terminal = names.into_iter().map(CompactString::new).collect();
        self
    }

    /// Names the frames that are no events, such as `ping`. They are dropped without being decoded.
    pub fn ignore<N: AsRef<str>>(self, names: impl IntoIterator<Item = N>) -> Self {
        let names: Vec<_> = names.into_iter().map(CompactString::new).collect();
        self.ignore_if(move |frame| names.iter().any(|name| name == frame.name()))
    }

    /// As [`ignore`](Self::ignore), for frames that their name alone does not tell apart.
    pub fn ignore_if(
        mut self,
        is_no_event: impl Fn(sse_wire::Event<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.rules.settings.ignored.push(Arc::new(is_no_event));
        self
    }

    /// Reads the key of the subscription that an event is for, so that many can share one stream.
    /// An event with a key that nobody has subscribed to is ignored.
    pub fn key(mut self, read: impl Fn(&Event<E>) -> Cow<'_, str> + Send + Sync + 'static) -> Self {
        self.rules.key = Some(Arc::new(read));
        self
    }

    /// The server replays what `Last-Event-ID` asks for, so a reconnect needs no poll.
    ///
    /// A snapshot that is ahead of the stream is then discarded, so that the events up to it are
    /// still delivered. The next one is used if the stream does not replay them, is degraded, or
    /// stays down for the policy's `replay_wait`.
    pub fn trust_replay(mut self) -> Self {
        self.rules.settings.trusts_replay = true;
        self
    }

    /// Goes on applying events after a gap. Right if each event carries the whole state.
    pub fn reduce_across_gaps(mut self) -> Self {
        self.rules.settings.reduces_across_gaps = true;
        self
    }

    /// Replaces the policy, for instance with a preset.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.rules.settings.policy = Arc::new(policy);
        self
    }

    /// Changes single settings of the policy.
    ///
    /// ```
    /// # use mapier_fallback::*;
    /// # use mapier_sandbox::dual::{Delivery, DualSandbox};
    /// # use serde_json::Value;
    /// # #[tokio::main] async fn main() -> Result<(), BoxError> {
    /// # let server = DualSandbox::start(Default::default()).await?;
    /// # let transport = HttpTransport::route(Request::get(&server.url())?);
    /// # let binding = Binding::<Value>::snapshot_event("update").version(|job| job["version"].clone());
    /// let binding = binding.tune(|policy| (policy.poll_only, policy.max_polls) = (true, Some(1)));
    /// let mut job = Fallback::new(binding, transport).subscribe()?;
    /// job.next().await;
    /// job.nudge();
    /// assert_eq!(job.stopped().await, StopReason::MaxPolls);
    /// # Ok(()) }
    /// ```
    pub fn tune(mut self, change: impl FnOnce(&mut Policy)) -> Self {
        change(Arc::make_mut(&mut self.rules.settings.policy));
        self
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Rules { settings, .. } = &self.rules;
        let reads_versions = self.rules.snapshot_version.is_some();
        if settings.versionless && (reads_versions || self.rules.event_version.is_some()) {
            return Err(ConfigError::VersionsAndVersionless);
        }
        if self.can_poll() && !reads_versions && !settings.versionless {
            return Err(ConfigError::NoVersions);
        }
        if !self.can_poll() && self.reducer.is_some() {
            return Err(ConfigError::NothingToPoll {
                needed_by: "a reducer",
            });
        }
        settings.policy.check(self.can_poll())
    }

    pub(crate) fn can_poll(&self) -> bool {
        self.rules.to_events.is_some()
    }

    #[inline]
    pub(crate) fn is_terminal(&self, name: &str) -> bool {
        self.rules.settings.terminal.iter().any(|end| end == name)
    }

    #[inline]
    pub(crate) fn ignores(&self, frame: sse_wire::Event<'_>) -> bool {
        self.rules.settings.ignored.iter().any(|skips| skips(frame))
    }
}

impl<S, E, T> Clone for Binding<S, E, T> {
    fn clone(&self) -> Self {
        Self {
            rules: Rules {
                to_events: self.rules.to_events.clone(),
                snapshot_version: self.rules.snapshot_version.clone(),
                event_version: self.rules.event_version.clone(),
                key: self.rules.key.clone(),
                settings: self.rules.settings.clone(),
            },
            reducer: self.reducer.as_ref().map(|reducer| Reducer {
                init: Arc::clone(&reducer.init),
                apply: Arc::clone(&reducer.apply),
            }),
        }
    }
}

impl<S, E, T> fmt::Debug for Binding<S, E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Binding")
            .field("terminal", &self.rules.settings.terminal)
            .field("policy", &self.rules.settings.policy)
            .finish_non_exhaustive()
    }
}
