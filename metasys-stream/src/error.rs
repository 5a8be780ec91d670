//! Why a stream stopped, and why one call failed.

use std::time::Duration;

use mapier_stream::{ConfigError, TransportError, TransportErrorKind};
use serde::Deserialize;

use crate::SourceError;

/// The longest message from the server that a [`Failure`] keeps.
const MAX_MESSAGE_CHARS: usize = 300;

/// Why a stream could not start, or has stopped for good. It never holds a password or a token.
///
/// ```
/// # use {mapier_sandbox::metasys::{Metasys, Version}, metasys_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let site = Metasys::builder(Version::V6).start().await?;
/// let refused = MetasysStream::builder(site.url(), Metasys::USERNAME, "wrong").connect().await;
/// assert!(matches!(refused, Err(Error::PasswordRefused)));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The base URL cannot be that of a Metasys API that streams.
    #[error("the base URL {0}; write it as https://host/api/v6")]
    BaseUrl(&'static str),
    /// A setting cannot work, or the password would cross the network unencrypted.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The server answered 401 to a login. It is not tried again, since that can lock the account.
    #[error("Metasys refused the username or the password (HTTP 401); check both")]
    PasswordRefused,
    /// A login failed for another reason, and for longer than is worth waiting.
    #[error("cannot log in to Metasys{}", advice(.0.status()))]
    Login(#[source] Failure),
    /// The server keeps refusing the stream.
    #[error("Metasys refuses the stream{}", advice(Some(*.status)))]
    #[non_exhaustive]
    StreamRefused {
        /// The status of its last answer.
        status: u16,
        /// That answer, with the server's message.
        #[source]
        cause: Failure,
    },
    /// The stream cannot be opened, and trying again will not help.
    #[error("cannot open the Metasys stream")]
    Stream(#[source] SourceError),
}

impl Error {
    pub(crate) fn stream_refused(status: u16, message: &str) -> Self {
        let cause = Failure::from_status(status, message, None);
        Self::StreamRefused { status, cause }
    }
}

fn advice(status: Option<u16>) -> &'static str {
    match status {
        Some(401 | 403) => " (check that the account's access type is API, and its permissions)",
        Some(404) => " (check that the site serves the API version in the base URL)",
        _ => "",
    }
}

/// Why one call to the API failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The server refused the call, or one entry of a batch.
    #[error("the server answered HTTP {status}{}{message}", if message.is_empty() { "" } else { ": " })]
    #[non_exhaustive]
    Status {
        /// Its status.
        status: u16,
        /// Its message, shortened to one line.
        message: String,
        /// How long it asked to wait.
        retry_after: Option<Duration>,
    },
    /// No reply came.
    #[error(transparent)]
    Network(#[from] TransportError),
    /// The call could not be made from what the server had sent.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// There was no token to make the call with.
    #[error("the client is not logged in")]
    NoToken,
    /// The reply is not what the API describes.
    #[error("the server's reply is not {0}")]
    Malformed(&'static str),
    /// More alarms and audits were missed than are fetched.
    #[error("too many activities were missed to fetch them all")]
    TooMany,
}

impl Failure {
    /// The HTTP status, if the server refused.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the server's certificate is not trusted.
    pub fn is_certificate(&self) -> bool {
        matches!(self, Self::Network(error) if error.kind() == TransportErrorKind::Certificate)
    }

    pub(crate) fn from_status(status: u16, body: &str, retry_after: Option<Duration>) -> Self {
        let message = explanation(body).unwrap_or_else(|| body.to_owned());
        let printable = message.chars().filter(|c| !c.is_control());
        Self::Status {
            status,
            message: printable.take(MAX_MESSAGE_CHARS).collect(),
            retry_after,
        }
    }
}

/// The message in an error's JSON. An entry of a batch has it under `error`, and a whole call at
/// the top level. Each field is optional.
fn explanation(body: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        error: Option<Box<Body>>,
        status_name: Option<String>,
        message: Option<String>,
    }

    let mut body: Body = serde_json::from_str(body).ok()?;
    if let Some(error) = body.error {
        body = *error;
    }
    match (body.message, body.status_name) {
        (Some(message), Some(name)) => Some(format!("{message} ({name})")),
        (message, name) => message.or(name),
    }
}

#[cfg(test)]
mod tests;
