//! Errors in settings, and below HTTP.

use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use rustls::AlertDescription;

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
    /// A client certificate's key cannot be read.
    #[error(
        "the private key cannot be read; give PEM text with an unencrypted RSA, P-256, P-384 or Ed25519 key"
    )]
    InvalidPrivateKey,
    /// A client certificate came with another certificate's key.
    #[error("the private key is not that of the client certificate; give the matching pair")]
    PrivateKeyMismatch,
    /// A request's body cannot be written as JSON.
    #[cfg(feature = "json")]
    #[error("the request's body cannot be written as JSON")]
    Json(#[source] Arc<serde_json::Error>),
    /// `HTTP_PROXY` is set in what looks like a CGI program, where a request's header can set it.
    #[error(
        "HTTP_PROXY is not trusted while REQUEST_METHOD is set; set http_proxy instead, or unset one of them"
    )]
    ProxyUnderCgi,
    /// A proxy's URL cannot be used.
    #[error("{setting} is not the URL of an HTTP proxy; write it as http://host:port, or unset it")]
    #[non_exhaustive]
    InvalidProxy {
        /// The variable or setting that holds it.
        setting: &'static str,
    },
    /// Mapier's base URL cannot be used.
    #[cfg(feature = "mapier")]
    #[error(
        "the base URL is not valid; set MAPIER_BASE_URL to https://host with no query or password, or unset it"
    )]
    InvalidBaseUrl,
    /// The API key holds a character that no key has.
    #[cfg(feature = "mapier")]
    #[error("the API key holds a space or a control character; check MAPIER_API_KEY")]
    InvalidApiKey,
    /// There is no API key.
    #[cfg(feature = "mapier")]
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
    /// The server needs a client certificate, or rejected the one that it got.
    ClientCertificate,
    /// The server shares no cipher or TLS version with this client.
    NoCommonCipher,
    /// TLS could not be set up, for another reason.
    Tls,
    /// No whole reply came in time.
    Timeout,
    /// The connection broke.
    Interrupted,
    /// The reply's body is over the limit.
    BodyTooLarge,
    /// The reply's body is compressed with something other than gzip or deflate.
    Compression,
    /// The caller's own HTTP client failed.
    Service,
}

impl TransportErrorKind {
    /// The kind for a TLS failure that has one of its own.
    pub(super) fn of_tls(error: &(dyn StdError + 'static)) -> Option<Self> {
        use AlertDescription as Alert;
        match find_cause(error)? {
            rustls::Error::InvalidCertificate(_) => Some(Self::Certificate),
            rustls::Error::PeerIncompatible(_)
            | rustls::Error::AlertReceived(
                Alert::HandshakeFailure | Alert::InsufficientSecurity | Alert::ProtocolVersion,
            ) => Some(Self::NoCommonCipher),
            rustls::Error::AlertReceived(
                Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::CertificateUnknown
                | Alert::UnsupportedCertificate
                | Alert::UnknownCA,
            ) => Some(Self::ClientCertificate),
            _ => None,
        }
    }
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
        Self::tls_or(TransportErrorKind::Interrupted, url, cause.into())
    }

    pub(super) fn of_service(url: &impl fmt::Display, cause: BoxError) -> Self {
        Self::tls_or(TransportErrorKind::Service, url, cause)
    }

    /// Under TLS 1.3, a server rejects a client's certificate only after the handshake.
    fn tls_or(kind: TransportErrorKind, url: &impl fmt::Display, cause: BoxError) -> Self {
        Self::new(TransportErrorKind::of_tls(&*cause).unwrap_or(kind), url).because(cause)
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
            Kind::ClientCertificate => write!(
                f,
                "{url} needs a client certificate that it trusts; give one, or check the one that was given"
            ),
            Kind::NoCommonCipher => write!(
                f,
                "{url} has no cipher or TLS version in common with this client; it must offer TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM or ChaCha20 (a TLS 1.2 server also answers so if it needs a client certificate)"
            ),
            Kind::Compression => write!(
                f,
                "{url} compressed its reply although it was asked not to; turn compression off for this route, or have it use gzip"
            ),
            Kind::Service => write!(f, "the request to {url} failed"),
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

/// Whether the server said that it did not process the request (RFC 9113, section 8.7).
pub(super) fn is_refused_stream(error: &h2::Error) -> bool {
    error.is_reset() && error.is_remote() && error.reason() == Some(h2::Reason::REFUSED_STREAM)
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
