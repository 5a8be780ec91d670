//! What a source yields.

use std::fmt;
use std::time::Duration;

use http::HeaderMap;
use sse_wire::EventTooLarge;

use crate::{Cause, Refusal};

/// What an [`EventSource`](crate::EventSource) has to tell. `M` is the message, borrowed or owned.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<M> {
    /// The server accepted a connection.
    Opened {
        /// The response's headers.
        headers: Box<HeaderMap>,
    },
    /// The server sent an event.
    Message(M),
    /// The server sent a comment, which shows that the connection lives.
    /// [`EventSource::comment`](crate::EventSource::comment) has its text.
    Heartbeat,
    /// An event was over the size limit, and the source is set to skip such events.
    Skipped(EventTooLarge),
    /// An attempt failed or a connection ended. The source will try again.
    Disconnected {
        /// Why.
        cause: Box<Cause>,
        /// The wait before the next attempt.
        retry_in: Duration,
    },
}

/// An [`Event`] that borrows nothing, as the source's `Stream` gives it.
pub type OwnedEvent = Event<sse_wire::OwnedEvent>;

impl<M> Event<M> {
    /// The message, if this is one.
    pub fn message(self) -> Option<M> {
        match self {
            Self::Message(message) => Some(message),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn map<N>(self, convert: impl FnOnce(M) -> N) -> Event<N> {
        match self {
            Self::Message(message) => Event::Message(convert(message)),
            Self::Opened { headers } => Event::Opened { headers },
            Self::Heartbeat => Event::Heartbeat,
            Self::Skipped(error) => Event::Skipped(error),
            Self::Disconnected { cause, retry_in } => Event::Disconnected { cause, retry_in },
        }
    }
}

/// Why an [`EventSource`](crate::EventSource) has stopped for good.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// No stream could be opened, and trying again will not help or is not safe.
    Failed(Box<Cause>),
    /// A one-shot stream broke off. What came before is not the whole answer.
    Cut(Box<Cause>),
    /// A one-shot stream ended in good order, but inside a frame, which is discarded.
    HalfFrame,
    /// An event was over the size limit. A resumed stream would only send it again.
    EventTooLarge(EventTooLarge),
    /// A [`JsonStream`](crate::JsonStream) ended without its end marker.
    #[cfg(feature = "json")]
    #[non_exhaustive]
    Unfinished {
        /// The marker.
        marker: String,
    },
    /// A [`JsonStream`](crate::JsonStream) got an event named `error`.
    #[cfg(feature = "json")]
    #[non_exhaustive]
    Reported {
        /// The start of its data, on one line and with the request's secrets blanked.
        text: String,
    },
    /// A [`JsonStream`](crate::JsonStream) got a message that is not of its type.
    #[cfg(feature = "json")]
    #[non_exhaustive]
    Json {
        /// The start of its data, on one line and with the request's secrets blanked.
        text: String,
        /// What serde found wrong.
        source: std::sync::Arc<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    /// What the server sent in place of events: a refusal, a body of another type, or stray text.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Failed(cause) => cause.reply(),
            _ => None,
        }
    }
}

impl From<EventTooLarge> for Error {
    fn from(error: EventTooLarge) -> Self {
        Self::EventTooLarge(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(cause) => cause.fmt(f),
            Self::Cut(_) => {
                f.write_str("the stream broke off before its end, so the answer is incomplete")
            }
            Self::HalfFrame => f.write_str(
                "the stream ended in the middle of an event, so the answer may be incomplete",
            ),
            Self::EventTooLarge(error) => error.fmt(f),
            #[cfg(feature = "json")]
            Self::Unfinished { marker } => write!(
                f,
                "the stream ended before {marker}, so the answer is incomplete"
            ),
            #[cfg(feature = "json")]
            Self::Reported { text } => write!(f, "the server reported a failure: {text}"),
            #[cfg(feature = "json")]
            Self::Json { text, .. } => write!(
                f,
                "the server sent a message that is not the expected JSON: {text}"
            ),
        }
    }
}

// By hand, because a derived `source` would be the box, which does not downcast to what it holds.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Failed(cause) => cause.source(),
            Self::Cut(cause) => Some(&**cause),
            #[cfg(feature = "json")]
            Self::Json { source, .. } => Some(&**source),
            _ => None,
        }
    }
}
