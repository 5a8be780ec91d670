//! The settings, their defaults and the presets.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use mapier_stream::{Exponential, Retry, RetryRules};

use crate::BoxError;

/// When to poll, when to reconnect and when to give up. `None` turns a setting off.
///
/// ```
/// # use {mapier_fallback::Policy, std::time::Duration};
/// let mut policy = Policy::live_state();
/// policy.max_duration = Some(Duration::from_secs(3600));
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Policy {
    /// Whether to open no stream, and poll every `degraded_poll_interval`. Off by default.
    pub poll_only: bool,
    /// Whether to fetch a snapshot as soon as the stream is open, holding events back meanwhile.
    /// On by default; without it the first poll waits for the deadman.
    pub eager: bool,
    /// How long that first poll waits for the stream to open, if the deadman is no shorter: 2 s.
    /// Many servers hold a response's head back until its first event.
    pub first_poll_wait: Option<Duration>,

    /// How long after the last good poll or versioned event the next poll goes out: 10 s.
    pub deadman_delay: Duration,
    /// What the delay is multiplied by for each poll in a row that delivered nothing: 1.5.
    pub deadman_growth: f64,
    /// Where that growth stops: 60 s. It never shortens `deadman_delay`.
    pub deadman_cap: Duration,
    /// The longest time since the last good poll, however busy the stream is: 5 minutes. It bounds
    /// how long a loss that leaves no trace can go unnoticed.
    pub poll_ceiling: Option<Duration>,
    /// The least time from one poll to the next that a gap, a bad frame, a reconnect or a failure
    /// asks for: 1 s.
    pub poll_spacing: Duration,
    /// The limit on one poll, from the moment it is sent: 10 s.
    pub poll_timeout: Option<Duration>,
    /// The wait after a poll that failed or lagged behind: doubling from 1 s to 30 s, full jitter.
    pub poll_backoff: Exponential,
    /// With [`trust_replay`](crate::Binding::trust_replay), how long snapshots that are ahead of the
    /// stream are discarded while it reconnects: 60 s.
    pub replay_wait: Duration,

    /// How many events are held during hydration, or kept to replay on a snapshot: 1,000.
    pub buffer_limit: usize,
    /// How many bytes of such events are kept, counted as they were on the wire: 16 MiB. The event
    /// that crosses the limit is kept too.
    pub buffer_bytes: usize,
    /// After this many polls in a row without a usable snapshot, the held events are delivered
    /// anyway: 3.
    pub hydration_attempts: u32,
    /// How many unread events the driver keeps, beside those of one snapshot: 1,000. Beyond that,
    /// see [`Event::missed`](crate::Event::missed).
    pub unread_limit: usize,
    /// How many bytes of unread events the driver keeps, counted as for `buffer_bytes`: 16 MiB.
    pub unread_bytes: usize,
    /// How long the stream is left unread for a reader that has so many, before the oldest are
    /// dropped: 1 s. With `None` it waits as long as it takes, and time stands still meanwhile: no
    /// poll skips the events that wait, and no timeout or budget runs out.
    pub pause_for_reader: Option<Duration>,
    /// The subscription stops this long after it was made. Off by default.
    pub max_duration: Option<Duration>,
    /// The subscription stops when it would send one poll more than this. Off by default.
    pub max_polls: Option<u32>,

    /// The limit on reaching the server for the stream: 15 s. It does not apply in a browser, which
    /// does not tell when a request has left.
    pub connect_timeout: Option<Duration>,
    /// The longest silence once the stream's request has left: 60 s. A comment ends a silence too.
    pub stale_timeout: Option<Duration>,
    /// The age at which a connection that carried bytes counts as no failure: 5 s.
    pub healthy_after: Duration,
    /// The wait before a reconnect: doubling from 1 s to 30 s, full jitter.
    pub reconnect_backoff: Exponential,
    /// The bounds on the server's `retry` hint: 250 ms to 60 s.
    pub retry_hint_bounds: RangeInclusive<Duration>,
    /// The longest `Retry-After` that is honoured in full, on either channel: 1 hour.
    pub max_retry_after: Duration,
    /// The size limit of one frame: 16 MiB. A larger one is skipped and polled for.
    pub max_event_size: usize,

    /// After this many failed connections in a row the stream counts as degraded: 3.
    pub degraded_after_failures: u32,
    /// The time between polls while degraded or poll-only: 15 s.
    pub degraded_poll_interval: Duration,
    /// The cap of the reconnect backoff while degraded: 60 s.
    pub degraded_reconnect_cap: Duration,
    /// How often a lasting degradation is reported again: 10 minutes.
    pub degradation_reminder: Option<Duration>,

    /// The statuses that are refusals, and so not retried: 401, 403 and 404.
    pub unretryable_statuses: Vec<u16>,
    /// The refusals that first go to the hook that refreshes credentials: 401.
    pub auth_challenge_statuses: Vec<u16>,
    /// The limit on that hook, after which the refusal is final: 30 s.
    pub auth_timeout: Duration,
    /// What a refusal of the stream leads to. A refusal of a poll always stops the subscription.
    pub stream_refusal: StreamRefusal,
    /// How long after a refusal the stream is tried again, in case a deploy caused it: 5 minutes.
    pub refusal_probe_interval: Option<Duration>,
}

/// What to do when the stream is refused, or answered with `204 No Content`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum StreamRefusal {
    /// Keep polling if there is something to poll, else stop.
    #[default]
    Auto,
    /// Stop.
    Stop,
    /// Keep polling.
    KeepPolling,
}

impl Policy {
    /// For a job that ends: the default.
    pub fn completion() -> Self {
        let seconds = Duration::from_secs;
        let backoff = Exponential::new(seconds(1), seconds(30)).jitter(1.0);
        Self {
            poll_only: false,
            eager: true,
            first_poll_wait: Some(seconds(2)),
            deadman_delay: seconds(10),
            deadman_growth: 1.5,
            deadman_cap: seconds(60),
            poll_ceiling: Some(seconds(300)),
            poll_spacing: seconds(1),
            poll_timeout: Some(seconds(10)),
            poll_backoff: backoff,
            replay_wait: seconds(60),
            buffer_limit: 1000,
            buffer_bytes: 16 << 20,
            hydration_attempts: 3,
            unread_limit: 1000,
            unread_bytes: 16 << 20,
            pause_for_reader: Some(seconds(1)),
            max_duration: None,
            max_polls: None,
            connect_timeout: Some(seconds(15)),
            stale_timeout: Some(seconds(60)),
            healthy_after: seconds(5),
            reconnect_backoff: backoff,
            retry_hint_bounds: Duration::from_millis(250)..=seconds(60),
            max_retry_after: seconds(3600),
            max_event_size: sse_wire::DEFAULT_MAX_EVENT_SIZE,
            degraded_after_failures: 3,
            degraded_poll_interval: seconds(15),
            degraded_reconnect_cap: seconds(60),
            degradation_reminder: Some(seconds(600)),
            unretryable_statuses: vec![401, 403, 404],
            auth_challenge_statuses: vec![401],
            auth_timeout: seconds(30),
            stream_refusal: StreamRefusal::Auto,
            refusal_probe_interval: Some(seconds(300)),
        }
    }

    /// For state that is followed for hours: a deadman of 2 to 5 minutes, and a poll a minute while
    /// degraded.
    pub fn live_state() -> Self {
        Self {
            deadman_delay: Duration::from_secs(120),
            deadman_cap: Duration::from_secs(300),
            degraded_poll_interval: Duration::from_secs(60),
            ..Self::completion()
        }
    }

    /// For a server that has no stream.
    pub fn poll_only() -> Self {
        Self {
            poll_only: true,
            ..Self::completion()
        }
    }

    /// Whether a response with this status is not retried.
    pub(crate) fn is_refusal(&self, status: u16) -> bool {
        let rules = RetryRules {
            exceptions: &[(&self.unretryable_statuses, Retry::Never)],
            ..self.retry_rules()
        };
        rules.rule(status) == Retry::Never
    }

    pub(crate) fn bound_retry_after(&self, asked: Duration) -> Duration {
        self.retry_rules().bound_retry_after(asked)
    }

    /// Unlike an event source, the fallback retries every status that it was not told to give up on.
    fn retry_rules(&self) -> RetryRules<'static> {
        RetryRules {
            other: Retry::Always,
            longest_retry_after: self.max_retry_after,
            ..RetryRules::DEFAULT
        }
    }

    pub(crate) fn tuned(
        &self,
        tune: impl FnOnce(&mut Self),
        can_poll: bool,
    ) -> Result<Arc<Self>, ConfigError> {
        let mut policy = self.clone();
        tune(&mut policy);
        policy.check(can_poll).map(|()| Arc::new(policy))
    }

    pub(crate) fn check(&self, can_poll: bool) -> Result<(), ConfigError> {
        let keeps_polling = self.stream_refusal == StreamRefusal::KeepPolling;
        let needs_polls = [
            (self.poll_only, "`poll_only`"),
            (keeps_polling, "`StreamRefusal::KeepPolling`"),
        ];
        if let Some((_, needed_by)) = needs_polls.iter().find(|(set, _)| *set && !can_poll) {
            return Err(ConfigError::NothingToPoll { needed_by });
        }
        let intervals = [
            (Some(self.deadman_delay), "deadman_delay"),
            (self.poll_ceiling, "poll_ceiling"),
            (self.poll_timeout, "poll_timeout"),
            (self.connect_timeout, "connect_timeout"),
            (self.stale_timeout, "stale_timeout"),
            (Some(self.degraded_poll_interval), "degraded_poll_interval"),
            (self.degradation_reminder, "degradation_reminder"),
            (Some(self.auth_timeout), "auth_timeout"),
        ];
        let mut zeros = intervals
            .map(|(interval, setting)| (interval == Some(Duration::ZERO), setting))
            .into_iter()
            .chain([
                (self.unread_limit == 0, "unread_limit"),
                (self.unread_bytes == 0, "unread_bytes"),
            ]);
        match zeros.find(|(is_zero, _)| *is_zero) {
            Some((_, setting)) => Err(ConfigError::Zero { setting }),
            None => Ok(()),
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::completion()
    }
}

/// A binding, a policy or a transport that cannot work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The binding does not say how a snapshot's version is read.
    #[error("the binding reads no version from snapshots; call `version`, or else `versionless`")]
    NoVersions,
    /// The binding both reads versions and says that there are none.
    #[error("the binding is `versionless` but reads versions; remove one of the two")]
    VersionsAndVersionless,
    /// A push-only binding was combined with something that needs snapshots.
    #[error("{needed_by} needs snapshots, but the binding is push-only")]
    NothingToPoll {
        /// What needs them.
        needed_by: &'static str,
    },
    /// A stream is to be shared, but its events cannot be told apart.
    #[error("a shared stream needs to know whom each event is for; call `key` on the binding")]
    NoKey,
    /// A setting is zero that would then cause a busy loop or fail every request.
    #[error("the policy's `{setting}` must be above zero")]
    Zero {
        /// The field of [`Policy`].
        setting: &'static str,
    },
    /// The transport could make no request, such as one with a credential over plain HTTP.
    #[error("no request can be made")]
    Transport(#[source] BoxError),
}
