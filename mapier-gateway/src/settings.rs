//! The settings of a gateway.

use std::str::FromStr;
use std::time::Duration;

use axum::http::{HeaderValue, Uri};
use mapier_commands::{ClientBuilder, Subscription};
use tokio::sync::Semaphore;

use crate::Token;

/// The settings of a [`Gateway`](crate::Gateway).
///
/// ```
/// use std::time::Duration;
/// # use mapier_commands::{Account, Client, Ledger};
/// # use mapier_gateway::{Gateway, Settings, Token};
/// # use mapier_sandbox::{API_KEY, Sandbox};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// # let (account, ledger) = (Account::new(&sandbox.url(), API_KEY)?, Ledger::memory());
///
/// let settings = Settings::new(Token::random())
///     .retain(Duration::from_secs(7 * 24 * 3600))
///     .allow_origins(["https://app.example.com".parse()?])
///     .max_streams(1000);
/// let client = settings.prepare(Client::builder(account, ledger)).connect().await?;
/// let gateway = Gateway::start(client, settings).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Settings {
    pub(crate) token: Token,
    pub(crate) retain: Duration,
    pub(crate) origins: Vec<Origin>,
    pub(crate) max_streams: usize,
}

impl Settings {
    /// The default of [`max_streams`](Self::max_streams).
    pub const DEFAULT_MAX_STREAMS: usize = 16_384;

    /// The defaults. There is no gateway without a token, since any web page can reach loopback.
    pub fn new(token: Token) -> Self {
        Self {
            token,
            retain: Duration::from_secs(24 * 3600),
            origins: Vec::new(),
            max_streams: Self::DEFAULT_MAX_STREAMS,
        }
    }

    /// How long the event log keeps an entry, and how long other workers keep writing the log after the
    /// last gateway has stopped. It is 24 hours by default, and a second at least.
    pub fn retain(mut self, retain: Duration) -> Self {
        self.retain = retain.max(Duration::from_secs(1));
        self
    }

    /// Lets pages of these origins call the gateway (CORS). They still need the token.
    pub fn allow_origins(mut self, origins: impl IntoIterator<Item = Origin>) -> Self {
        self.origins.extend(origins);
        self
    }

    /// How many streams and waits may be open together; a further one gets a 503. Each needs a socket, so
    /// keep this below the process's limit on open files.
    pub fn max_streams(mut self, max_streams: usize) -> Self {
        self.max_streams = max_streams.min(Semaphore::MAX_PERMITS);
        self
    }

    /// Sets a client up for a gateway: it will send the outbox, and log every event from the first on.
    pub fn prepare(&self, builder: ClientBuilder) -> ClientBuilder {
        builder
            .serve_outbox(true)
            .subscribe(&Subscription::event_log(self.retain))
    }
}

/// Where a web page comes from, such as `https://app.example.com`. It is parsed from text.
///
/// ```
/// use mapier_gateway::Origin;
///
/// assert_eq!("https://App.example.com:443".parse::<Origin>()?, "https://app.example.com".parse()?);
/// assert!("https://*.example.com".parse::<Origin>().is_err());
/// # Ok::<(), mapier_gateway::InvalidOrigin>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(pub(crate) HeaderValue);

/// The text is not an [`Origin`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "write one origin, with no path and no wildcard, such as https://app.example.com or http://localhost:3000"
)]
#[non_exhaustive]
pub struct InvalidOrigin;

impl FromStr for Origin {
    type Err = InvalidOrigin;

    /// Normalizes it as a browser does, since origins are compared as text.
    fn from_str(text: &str) -> Result<Self, InvalidOrigin> {
        let uri: Uri = text
            .to_ascii_lowercase()
            .parse()
            .map_err(|_| InvalidOrigin)?;
        let (scheme, host) = uri.scheme_str().zip(uri.host()).ok_or(InvalidOrigin)?;
        if uri.path() != "/" || text.contains(['*', '@', '?', '#']) {
            return Err(InvalidOrigin);
        }
        let origin = match (scheme, uri.port_u16()) {
            (_, None) | ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{host}"),
            (_, Some(port)) => format!("{scheme}://{host}:{port}"),
        };
        origin.try_into().map(Self).map_err(|_| InvalidOrigin)
    }
}

#[cfg(test)]
mod tests;
