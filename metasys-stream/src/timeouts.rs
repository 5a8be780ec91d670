//! How long each kind of silence may last.

use std::time::Duration;

/// How long the server may say nothing before the client acts.
///
/// The time in which the reader is busy elsewhere does not count.
///
/// ```
/// # use {metasys_stream::Timeouts, std::time::Duration};
/// let mut timeouts = Timeouts::default();
/// timeouts.first_value = Duration::from_secs(30);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeouts {
    /// A connection that carries values is replaced after this long without a byte.
    ///
    /// 75 s by default: two and a half of their heartbeats.
    pub values: Duration,
    /// The same for a connection that carries only alarms and audits, or nothing.
    ///
    /// 300 s by default: two and a half of their heartbeats.
    pub activities: Duration,
    /// A point is asked for again if its current value has not come after this long, and a new
    /// stream is given up if its `hello` has not.
    ///
    /// 10 s by default: the value should come as quickly as a read. A point that stays silent
    /// gets twice as long each time, up to eight times this.
    pub first_value: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            values: Duration::from_secs(75),
            activities: Duration::from_secs(300),
            first_value: Duration::from_secs(10),
        }
    }
}

impl Timeouts {
    /// The step in which silence is counted.
    pub(crate) fn tick(&self) -> Duration {
        let shortest = self.values.min(self.activities).min(self.first_value);
        (shortest / 10).clamp(Duration::from_millis(10), Duration::from_secs(1))
    }
}

/// How long a subscription may be silent: three heartbeats, where a connection gets two and a half.
/// So a dead connection is resumed before its subscriptions are made again.
pub(crate) fn subscription_timeout(connection_timeout: Duration) -> Duration {
    connection_timeout.saturating_add(connection_timeout / 5)
}
