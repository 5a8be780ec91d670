use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

/// Any error, from a caller's hook.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// A setting that cannot work. The message never repeats a value, which may be a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The URL cannot be used.
    #[error("the URL is not valid ({reason}); write it as https://host/path")]
    #[non_exhaustive]
    InvalidUrl {
        /// What is wrong with it.
        reason: String,
    },
    /// A header's name is not an HTTP token.
    #[error("a header's name is not valid; use only letters, digits and `-`")]
    InvalidHeaderName,
    /// A header's value holds a line break or another control character.
    #[error(
        "the value of the `{name}` header holds a line break or another control character; remove it"
    )]
    #[non_exhaustive]
    InvalidHeaderValue {
        /// The header's name.
        name: String,
    },
    /// A credential would cross the network unencrypted.
    #[error(
        "a credential would go to {url} unencrypted; use https://, or allow plain HTTP if the network is trusted"
    )]
    #[non_exhaustive]
    PlainHttp {
        /// The URL, without its secrets.
        url: String,
    },
    /// A certificate cannot be read.
    #[error(
        "the certificate cannot be read; give PEM text that starts with -----BEGIN CERTIFICATE-----"
    )]
    InvalidCertificate,
    /// A proxy's URL cannot be used.
    #[error("{setting} is not the URL of an HTTP proxy; write it as http://host:port, or unset it")]
    #[non_exhaustive]
    InvalidProxy {
        /// The variable or setting that holds it.
        setting: &'static str,
    },
    /// Mapier's base URL cannot be used.
    #[error(
        "the base URL is not valid; set MAPIER_BASE_URL to https://host with no query or password, or unset it"
    )]
    InvalidBaseUrl,
    /// The API key holds a character that no key has.
    #[error("the API key holds a space or a control character; check MAPIER_API_KEY")]
    InvalidApiKey,
    /// There is no API key.
    #[error("there is no API key; set MAPIER_API_KEY")]
    MissingApiKey,
}

/// A request or a stream failed below HTTP. [`source`](StdError::source) has the details.
#[derive(Clone, Debug)]
pub struct TransportError {
    kind: TransportErrorKind,
    url: String,
    unsent: bool,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// What failed below HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportErrorKind {
    /// A setting cannot work; the source is a [`ConfigError`]. Trying again will not help.
    Config,
    /// The host's name was not found.
    Dns,
    /// No connection could be made.
    Connect,
    /// The proxy could not be reached, or refused.
    Proxy,
    /// The server's certificate is not trusted.
    Certificate,
    /// TLS could not be set up, for a reason other than the certificate.
    Tls,
    /// No whole reply came in time.
    Timeout,
    /// The connection broke.
    Interrupted,
    /// The reply's body is over the limit.
    BodyTooLarge,
}

impl TransportError {
    /// What failed.
    pub fn kind(&self) -> TransportErrorKind {
        self.kind
    }

    /// Whether it is certain that the server did not get the request.
    ///
    /// Otherwise the request may have had its effect, and only an idempotent one may be repeated.
    pub fn is_unsent(&self) -> bool {
        self.unsent
    }

    /// A failure after which the server may have the request.
    pub(super) fn new(kind: TransportErrorKind, url: &impl fmt::Display) -> Self {
        Self {
            kind,
            url: url.to_string(),
            unsent: false,
            source: None,
        }
    }

    pub(super) fn unsent(self, unsent: bool) -> Self {
        Self { unsent, ..self }
    }

    pub(super) fn because(self, source: impl Into<BoxError>) -> Self {
        Self {
            source: Some(source.into().into()),
            ..self
        }
    }

    pub(super) fn misconfigured(url: &impl fmt::Display, cause: ConfigError) -> Self {
        Self::new(TransportErrorKind::Config, url)
            .unsent(true)
            .because(cause)
    }

    pub(super) fn interrupted(url: &impl fmt::Display, cause: impl Into<BoxError>) -> Self {
        Self::new(TransportErrorKind::Interrupted, url).because(cause)
    }
}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use TransportErrorKind as Kind;
        let url = &self.url;
        match self.kind {
            Kind::Config => write!(f, "a setting rules out the request to {url}"),
            Kind::Dns => write!(f, "the host of {url} was not found; check the URL and DNS"),
            Kind::Connect => write!(f, "cannot connect to {url}; check the URL and the network"),
            Kind::Proxy => write!(
                f,
                "cannot reach {url} through the proxy; check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
            ),
            Kind::Certificate => write!(
                f,
                "the certificate of {url} is not trusted; check the host's name, and add a private CA to the system's store or SSL_CERT_FILE"
            ),
            Kind::Tls => write!(
                f,
                "cannot set up TLS with {url}; check that it serves HTTPS, and that CA certificates are installed"
            ),
            Kind::Timeout => write!(f, "{url} did not reply in time"),
            Kind::Interrupted => write!(f, "the connection to {url} broke"),
            Kind::BodyTooLarge => write!(
                f,
                "the reply from {url} is over the size limit; raise the limit if such replies are expected"
            ),
        }
    }
}

impl StdError for TransportError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Looks for a `T` among an error's causes, also inside `io::Error`, whose `source` skips its payload.
pub(super) fn find_cause<'a, T: StdError + 'static>(
    error: &'a (dyn StdError + 'static),
) -> Option<&'a T> {
    std::iter::successors(Some(error), |&error| {
        match error.downcast_ref::<io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|payload| payload as _),
            None => error.source(),
        }
    })
    .find_map(|error| error.downcast_ref())
}
