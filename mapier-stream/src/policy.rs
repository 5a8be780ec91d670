//! The timeouts and the backoff of one connection.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::{Backoff, Exponential};

/// When to give a connection up, and when to make the next.
///
/// ```
/// # use {mapier_stream::Policy, std::time::Duration};
/// let mut policy = Policy::default();
/// policy.idle_timeout = Some(Duration::from_secs(300));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The limit on reaching the server: DNS, TCP, the proxy and TLS.
    ///
    /// 15 s by default.
    pub connect_timeout: Option<Duration>,
    /// The longest silence once the request has left. Any byte of the body ends a silence, a
    /// comment too.
    ///
    /// 60 s by default: four missed heartbeats at the 15 s that the HTML standard suggests.
    /// A `ResponseStream` fits this default to the heartbeat that it sees, and keeps any other value.
    pub idle_timeout: Option<Duration>,
    /// The age at which a connection counts as healthy. Only shorter ones grow the backoff.
    ///
    /// 5 s by default, so that a server that ends connections by age causes no waiting.
    pub healthy_after: Duration,
    /// Whether a connection must also have carried a byte to count as healthy.
    ///
    /// Off by default: a quiet server with no heartbeat is not a failing one.
    pub healthy_needs_bytes: bool,
    /// Whether the backoff's first step also follows a healthy connection.
    ///
    /// Off by default, because events may be lost while no connection is open.
    pub pause_after_healthy: bool,
    /// The bounds on a server's `retry` hint: 100 ms to 5 minutes by default.
    pub retry_hint_bounds: RangeInclusive<Duration>,
    /// The wait after a failure: [`Exponential`] from 1 s to 30 s by default.
    pub backoff: Arc<dyn Backoff>,
}

impl Policy {
    /// The policy for a request that makes the server think first, as a language model does.
    ///
    /// It allows 30 s to reach the server, and 10 minutes for the head and for each silence.
    pub fn patient() -> Self {
        Self {
            connect_timeout: Some(Duration::from_secs(30)),
            idle_timeout: Some(Duration::from_secs(600)),
            ..Self::default()
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            connect_timeout: Some(Duration::from_secs(15)),
            idle_timeout: Some(Duration::from_secs(60)),
            healthy_after: Duration::from_secs(5),
            healthy_needs_bytes: false,
            pause_after_healthy: false,
            retry_hint_bounds: Duration::from_millis(100)..=Duration::from_secs(300),
            backoff: Arc::new(Exponential::default()),
        }
    }
}
