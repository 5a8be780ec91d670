//! The status of a subscription, and why it stopped.

use std::fmt;

/// The status of a subscription.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    /// The stream has yet to open, or the first snapshot has yet to come.
    Connecting,
    /// The stream is open, and its events are delivered as they come.
    Live,
    /// The stream is down and is being tried again.
    Reconnecting,
    /// Only polls bring changes: the stream is degraded or refused, or there is none.
    Polling,
    /// It has stopped, and will not start again.
    Stopped,
}

/// The stream or the polls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Channel {
    /// The event stream.
    Stream,
    /// The request for a snapshot.
    Poll,
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stream => "stream",
            Self::Poll => "poll",
        })
    }
}

/// Why a subscription stopped. If there are several reasons, this is the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StopReason {
    /// A terminal event was delivered, which may be one that means failure.
    #[error("the subscription ended with a terminal event")]
    Terminal,
    /// The server answered with a status that is not retried.
    #[error("the server refused the {channel} with HTTP {status}; check the URL and credentials")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The channel that got it.
        channel: Channel,
        /// Whether the stream had ever carried bytes.
        was_live: bool,
    },
    /// The policy's `max_duration` has passed.
    #[error("the subscription reached its `max_duration`")]
    MaxDuration,
    /// One more poll would have exceeded the policy's `max_polls`.
    #[error("the subscription reached its `max_polls`")]
    MaxPolls,
    /// The caller stopped it.
    #[error("the subscription was stopped")]
    Manual,
    /// The driver's task is gone: the runtime shut down, or the binding or the transport panicked.
    #[error("the subscription's task ended early, by a panic or with its runtime")]
    Aborted,
}
