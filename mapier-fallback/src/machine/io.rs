//! The machine's input and output types.

use std::time::Duration;

use crate::{Channel, Diagnostic, Event, Status, StopReason};

slotmap::new_key_type! {
    /// Names one subscription of a [`Machine`](super::Machine). It is never reused.
    pub struct SubscriptionId;
}

/// What the machine needs to know of a response's head.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Head {
    /// The HTTP status.
    pub status: u16,
    /// The `Content-Type` header. Join several with commas; the last type counts.
    pub content_type: Option<String>,
    /// The wait that a `Retry-After` header asks for.
    pub retry_after: Option<Duration>,
}

impl Head {
    /// A head with neither header.
    pub fn new(status: u16) -> Self {
        Self {
            status,
            content_type: None,
            retry_after: None,
        }
    }

    /// Sets the content type.
    #[must_use]
    pub fn content_type(mut self, content_type: &str) -> Self {
        self.content_type = Some(content_type.to_owned());
        self
    }

    /// Sets the wait that the server asks for.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }
}

impl From<u16> for Head {
    fn from(status: u16) -> Self {
        Self::new(status)
    }
}

/// What the driver must do, or pass on.
#[derive(Debug)]
pub enum Action<E> {
    /// Request the stream, and report with `handle_stream_head` or `handle_stream_end`.
    Connect {
        /// The value for `Last-Event-ID`.
        last_event_id: Option<String>,
    },
    /// Drop the stream, or the request for it, and report nothing more of it.
    Disconnect,
    /// Drop this subscription's poll, and report nothing more of it.
    CancelPoll(SubscriptionId),
    /// Try to renew the credentials, and report with `handle_refresh`.
    Refresh {
        /// The status of the refusal.
        status: u16,
        /// The channel that got it.
        channel: Channel,
    },
    /// Drop the renewal of credentials that is under way, and report nothing more of it.
    CancelRefresh,
    /// Deliver an event.
    Event(SubscriptionId, Event<E>),
    /// The state has changed: read it with `state`. It follows the events that changed it.
    StateChanged(SubscriptionId),
    /// The status has changed, to any but [`Status::Stopped`].
    StatusChanged(SubscriptionId, Status),
    /// The subscription is over and forgotten. This is the last action that names it.
    Stopped(SubscriptionId, StopReason),
    /// Log something about a subscription, or with `None` about the stream.
    Diagnostic(Option<SubscriptionId>, Box<Diagnostic>),
}
