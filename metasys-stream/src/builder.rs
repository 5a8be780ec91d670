//! The settings of a stream.

use mapier_stream::Connector;
use secrecy::{ExposeSecret, SecretString};

use crate::api::Api;
use crate::machine::Machine;
use crate::tokens::Credentials;
use crate::{Checkpoint, Error, MetasysStream, Timeouts};

/// The settings of a [`MetasysStream`].
#[derive(Debug)]
#[must_use]
pub struct Builder {
    /// Kept secret because it has not been validated yet, and may hold a password.
    base_url: SecretString,
    credentials: Credentials,
    connector: Option<Connector>,
    timeouts: Timeouts,
    checkpoint: Checkpoint,
}

impl Builder {
    pub(crate) fn new(base_url: String, credentials: Credentials) -> Self {
        Self {
            base_url: base_url.into(),
            credentials,
            connector: None,
            timeouts: Timeouts::default(),
            checkpoint: Checkpoint::default(),
        }
    }

    /// Sets how the site is reached, and whom to trust. By default, the system's CAs are.
    ///
    /// ```
    /// # use {mapier_sandbox::metasys::{Metasys, Version}, metasys_stream::*};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let site = Metasys::builder(Version::V6).listen(mapier_sandbox::Listen::default().tls(true)).start().await?;
    /// # let ca_pem = site.server().ca_pem().unwrap().as_bytes();
    /// # let site_pem = site.server().certificate_pem().unwrap().as_bytes();
    /// let private_ca = Connector::builder().extra_ca_pem(ca_pem)?;
    /// let self_signed = Connector::builder().pinned_certificate_pem(site_pem)?;
    /// let stream = MetasysStream::builder(site.url(), Metasys::USERNAME, Metasys::PASSWORD)
    ///     .connector(self_signed.build())
    ///     .connect()
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub fn connector(mut self, connector: Connector) -> Self {
        self.connector = Some(connector);
        self
    }

    /// Sets how long the server may be silent.
    pub fn timeouts(mut self, timeouts: Timeouts) -> Self {
        self.timeouts = timeouts;
        self
    }

    /// Goes on from where an earlier stream stood, with its subscriptions and their handles.
    ///
    /// If the server no longer has that stream, the result is an [`Event::Gap`](crate::Event::Gap).
    pub fn resume(mut self, checkpoint: Checkpoint) -> Self {
        self.checkpoint = checkpoint;
        self
    }

    /// Logs in. The stream opens when it is first read.
    ///
    /// # Errors
    /// Fails at once on a wrong URL, password or certificate, and after four tries in about 7 s
    /// if the site is down or forbids the login.
    pub async fn connect(self) -> Result<MetasysStream, Error> {
        let connector = self.connector.unwrap_or_default();
        let base_url = self.base_url.expose_secret();
        let api = Api::new(base_url, &connector)?;
        let machine = Machine::new(self.timeouts, self.checkpoint, fastrand::u64(..));
        MetasysStream::start(api, connector, self.credentials, machine).await
    }
}
