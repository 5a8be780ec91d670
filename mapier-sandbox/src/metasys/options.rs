//! What kind of site to stand in for.

use std::io;
use std::time::Duration;

use jiff::SignedDuration;

use super::{Metasys, Quirk};
use crate::Listen;

/// A version of the API, which decides the shape of value events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// One object an event, with no subscription id.
    V4,
    /// One object an event, with `subscriptionIds`.
    V5,
    /// v6 on release 14.0: an array, with no subscription id.
    V6Release14,
    /// v6 from release 14.1: an array, with a `subscriptionId` in each element.
    V6,
}

impl Version {
    pub(super) fn number(self) -> u8 {
        match self {
            Self::V4 => 4,
            Self::V5 => 5,
            Self::V6Release14 | Self::V6 => 6,
        }
    }
}

/// The settings of a [`Metasys`] stand-in. The defaults are the documented ones.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    pub(super) version: Version,
    pub(super) listen: Listen,
    pub(super) token_lifetime: Duration,
    pub(super) buffer_time: Duration,
    pub(super) value_heartbeat: Duration,
    pub(super) activity_heartbeat: Duration,
    pub(super) max_batch_entries: usize,
    pub(super) clock_offset: SignedDuration,
    pub(super) link_origin: Option<String>,
    quirks: Vec<Quirk>,
}

impl Builder {
    pub(super) fn new(version: Version) -> Self {
        Self {
            version,
            listen: Listen::default(),
            token_lifetime: Duration::from_secs(30 * 60),
            buffer_time: Duration::from_secs(30),
            value_heartbeat: Duration::from_secs(30),
            activity_heartbeat: Duration::from_secs(120),
            max_batch_entries: usize::MAX,
            clock_offset: SignedDuration::ZERO,
            link_origin: None,
            quirks: Vec::new(),
        }
    }

    /// Sets the port, and whether to serve TLS.
    pub fn listen(mut self, listen: Listen) -> Self {
        self.listen = listen;
        self
    }

    /// How long a token is said to last: 30 minutes by default. On v4 it lasts an hour at most.
    pub fn token_lifetime(mut self, lifetime: Duration) -> Self {
        self.token_lifetime = lifetime;
        self
    }

    /// How long a stream outlives its connection: 30 s by default.
    pub fn buffer_time(mut self, time: Duration) -> Self {
        self.buffer_time = time;
        self
    }

    /// The heartbeat periods of value and activity subscriptions: 30 s and 120 s by default.
    pub fn heartbeats(mut self, values: Duration, activities: Duration) -> Self {
        self.value_heartbeat = values;
        self.activity_heartbeat = activities;
        self
    }

    /// Answers a larger batch with 400. By default there is no limit.
    pub fn max_batch_entries(mut self, entries: usize) -> Self {
        self.max_batch_entries = entries;
        self
    }

    /// Runs the site's clock this many seconds ahead of the machine's, or behind if negative.
    pub fn clock_offset(mut self, seconds: i64) -> Self {
        self.clock_offset = SignedDuration::from_secs(seconds);
        self
    }

    /// Names another origin in subscription locations and page links, as a site behind a proxy does.
    pub fn link_origin(mut self, origin: impl Into<String>) -> Self {
        self.link_origin = Some(origin.into());
        self
    }

    /// Makes the site behave in another way that the vendor's documents allow. Quirks add up.
    pub fn quirk(mut self, quirk: Quirk) -> Self {
        self.quirks.push(quirk);
        self
    }

    /// Starts the site on the current Tokio runtime.
    ///
    /// # Errors
    /// Fails if the port cannot be bound.
    pub async fn start(self) -> io::Result<Metasys> {
        Metasys::start(self).await
    }

    /// How long a token really lasts.
    pub(super) fn session_lifetime(&self) -> Duration {
        match self.version {
            Version::V4 => self.token_lifetime.min(Duration::from_secs(60 * 60)),
            _ => self.token_lifetime,
        }
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}
