//! Why an attempt failed or a connection ended.

use std::sync::Arc;

use http::StatusCode;

use super::{Refusal, TransportError, TransportErrorKind};
use crate::{Ending, Timeout};

/// Why an attempt failed or a connection ended.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The server ended the stream in good order.
    #[error("the server ended the stream")]
    Ended,
    /// The network failed.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// The server answered with another status than a stream's.
    #[error(transparent)]
    Refused(Refusal),
    /// A limit of the [`Policy`](crate::Policy) was reached.
    #[error("{}", describe(*.0))]
    TimedOut(Timeout),
    /// The reply has another type than an event stream.
    #[error(
        "{url} sent {found}, not an event stream; check the URL and any proxy{}",
        quoted(reply)
    )]
    #[non_exhaustive]
    NotAnEventStream {
        /// The URL, without its secrets.
        url: String,
        /// What came instead.
        found: String,
        /// The status, the headers and the start of the body.
        reply: Refusal,
    },
    /// The stream ended with text that is no event, which is how some servers report a failure.
    #[error("{url} sent text in place of an event: {}", reply.excerpt())]
    #[non_exhaustive]
    StrayText {
        /// The URL, without its secrets.
        url: String,
        /// The text, as its body.
        reply: Refusal,
    },
    /// A redirect cannot be followed safely.
    #[error("{url} redirects {reason}; use the stream's final URL")]
    #[non_exhaustive]
    Redirect {
        /// The URL, without its secrets.
        url: String,
        /// What is wrong with the redirect.
        reason: &'static str,
    },
    /// The caller's hook for fresh headers failed.
    #[error("cannot make the request's headers")]
    Headers(#[source] HookError),
    /// The caller asked for a new connection.
    #[error("the client closed the connection")]
    Requested,
}

type HookError = Arc<dyn std::error::Error + Send + Sync>;

impl Cause {
    /// The server's reply, if it refused.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// What the server sent in place of events: a refusal, a body of another type, or stray text.
    pub fn reply(&self) -> Option<&Refusal> {
        match self {
            Self::NotAnEventStream { reply, .. } | Self::StrayText { reply, .. } => Some(reply),
            _ => self.refusal(),
        }
    }

    /// The status, if the server refused.
    pub fn status(&self) -> Option<StatusCode> {
        self.refusal().map(Refusal::status)
    }

    /// What the reconnect machine needs to know of this.
    pub(crate) fn ending(&self) -> Ending {
        match self.refusal() {
            Some(refusal) if refusal.status() == StatusCode::TOO_MANY_REQUESTS => {
                Ending::Throttled(refusal.retry_after())
            }
            Some(refusal) => Ending::Refused(refusal.retry_after()),
            None => Ending::Dropped,
        }
    }

    /// Whether another attempt may succeed.
    pub(crate) fn is_transient(&self, has_been_open: bool) -> bool {
        match self {
            Self::Transport(error) => match error.kind() {
                TransportErrorKind::Config | TransportErrorKind::Compression => false,
                // At first this means a wrong setting; later, a captive portal or a late renewal.
                TransportErrorKind::Certificate
                | TransportErrorKind::ClientCertificate
                | TransportErrorKind::NoCommonCipher => has_been_open,
                _ => true,
            },
            Self::Refused(refusal) => refusal.is_transient(),
            Self::NotAnEventStream { .. } | Self::Redirect { .. } => false,
            Self::Ended
            | Self::StrayText { .. }
            | Self::TimedOut(_)
            | Self::Headers(_)
            | Self::Requested => true,
        }
    }
}

fn quoted(reply: &Refusal) -> String {
    match reply.excerpt() {
        "" => String::new(),
        excerpt => format!(". It said: {excerpt}"),
    }
}

fn describe(timeout: Timeout) -> String {
    match timeout {
        Timeout::Connect(limit) => {
            format!("the server was not reached within {limit:.1?}, the connect timeout")
        }
        Timeout::FirstByte(limit) => format!(
            "the server was silent for {limit:.1?}, the idle timeout; a proxy that buffers responses is a likely cause"
        ),
        Timeout::Idle(limit) => format!("the stream was silent for {limit:.1?}, the idle timeout"),
    }
}
