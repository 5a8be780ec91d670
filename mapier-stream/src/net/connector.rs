use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::Uri;
use http::header::{self, HeaderValue};
use http_body_util::Full;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::dial::{self, Call, Dialer, Io, NameNotFound};
use super::endpoint::{host, is_https};
use super::error::find_cause;
use super::proxy::Proxies;
use super::tls::{self, Tls};
use super::{BoxError, ConfigError, Request, TransportError, TransportErrorKind as Kind};

/// Bounds DNS, TCP, the proxy and TLS, even for a request that may wait minutes for its reply.
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How often HTTP/2 pings, and how long it waits for the answer.
pub(super) const HTTP2_PING: Duration = Duration::from_secs(30);
const USER_AGENT: &str = concat!("mapier-stream/", env!("CARGO_PKG_VERSION"));

/// How to reach servers: TCP, proxies and TLS. Clones are cheap and share their settings.
///
/// By default it trusts the system's CAs (on Linux, also those of `SSL_CERT_FILE`), follows
/// `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` but never for loopback, and offers
/// HTTP/2 and HTTP/1.1 over TLS.
///
/// ```no_run
/// # use mapier_stream::Connector;
/// let connector = Connector::builder().extra_ca_pem(&std::fs::read("site-ca.pem")?)?.build();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Connector(Arc<ConnectorBuilder>);

/// The settings of a [`Connector`].
#[must_use]
pub struct ConnectorBuilder {
    dialer: Dialer,
    proxies: Proxies,
    tls: Tls,
    http2: bool,
    allow_plain_http: bool,
}

/// A connection that is ready for HTTP.
pub(super) struct Transport {
    pub(super) io: TokioIo<Io>,
    pub(super) is_http2: bool,
    /// Whether the peer is a proxy that forwards requests, and so needs their whole URL.
    pub(super) is_forwarded: bool,
}

impl Connector {
    /// A connector with the default settings.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> ConnectorBuilder {
        ConnectorBuilder {
            dialer: dial::tcp(),
            proxies: Proxies::from_env(),
            tls: Tls::default(),
            http2: true,
            allow_plain_http: false,
        }
    }

    /// Checks a request against the settings, without sending it. Returns its proxy's URL, if any.
    ///
    /// # Errors
    /// Fails if a credential would cross the network unencrypted, or the proxy's URL is malformed.
    pub fn check(&self, request: &Request) -> Result<Option<Uri>, ConfigError> {
        Ok(self.route(request)?.map(|proxy| proxy.uri().clone()))
    }

    /// The TLS settings, without ALPN, for another protocol that should trust the same CAs.
    ///
    /// # Errors
    /// Fails if the system has no CA certificates and none was added.
    pub fn tls_config(&self) -> Result<rustls::ClientConfig, rustls::Error> {
        self.0.tls.config()
    }

    fn route(&self, request: &Request) -> Result<Option<Intercept>, ConfigError> {
        let has_credential = request.credentials().next().is_some();
        if has_credential && request.endpoint.is_exposed() && !self.0.allow_plain_http {
            return Err(ConfigError::PlainHttp {
                url: request.shown_url(),
            });
        }
        self.0.proxies.route(request.endpoint.uri())
    }

    /// The request as hyper takes it, with an absolute URI.
    pub(super) fn prepare(
        &self,
        request: &Request,
    ) -> Result<http::Request<Full<Bytes>>, TransportError> {
        let uri = request.endpoint.uri();
        let proxy = self
            .route(request)
            .map_err(|cause| TransportError::misconfigured(&request.endpoint, cause))?;
        let mut prepared = http::Request::new(Full::new(request.body.clone()));
        *prepared.method_mut() = request.method.clone();
        *prepared.uri_mut() = uri.clone();
        let headers = prepared.headers_mut();
        headers.clone_from(&request.headers);
        headers
            .entry(header::USER_AGENT)
            .or_insert(HeaderValue::from_static(USER_AGENT));
        // Nothing here inflates a body, and a compressor would hold events back.
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        // Through a tunnel, the proxy's credentials go with CONNECT and not to the server.
        if let Some(credentials) = proxy
            .as_ref()
            .filter(|_| !is_https(uri))
            .and_then(Intercept::basic_auth)
        {
            headers.insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(prepared)
    }

    /// Makes a new connection for requests to `uri`.
    pub(super) async fn connect(&self, uri: &Uri) -> Result<Transport, TransportError> {
        let origin = origin(uri);
        let proxy = self
            .0
            .proxies
            .route(uri)
            .map_err(|cause| TransportError::misconfigured(&origin, cause))?;
        let outcome = tokio::time::timeout(DIAL_TIMEOUT, self.connect_by(uri, proxy)).await;
        outcome
            .unwrap_or_else(|elapsed| Err((Kind::Connect, elapsed.into())))
            .map_err(|(stage, cause)| {
                TransportError::new(refine(stage, &cause), &origin)
                    .unsent(true)
                    .because(cause)
            })
    }

    async fn connect_by(
        &self,
        uri: &Uri,
        proxy: Option<Intercept>,
    ) -> Result<Transport, (Kind, BoxError)> {
        let is_forwarded = proxy.is_some() && !is_https(uri);
        let io = match proxy {
            None => (self.0.dialer)(uri.clone())
                .await
                .map_err(|cause| (Kind::Connect, cause))?,
            Some(proxy) => self
                .enter_proxy(uri, &proxy)
                .await
                .map_err(|cause| (Kind::Proxy, cause))?,
        };
        let (io, is_http2) = if is_https(uri) {
            self.0
                .tls
                .handshake(io, host(uri), self.0.http2)
                .await
                .map_err(|cause| (Kind::Tls, cause))?
        } else {
            (io, false)
        };
        Ok(Transport {
            io: TokioIo::new(io),
            is_http2,
            is_forwarded,
        })
    }

    /// Connects to the proxy and, for an `https` destination, opens a tunnel through it.
    async fn enter_proxy(&self, destination: &Uri, proxy: &Intercept) -> Result<Io, BoxError> {
        let mut reach_proxy = Call(|uri: Uri| {
            let settings = self.0.clone();
            async move {
                let mut io = (settings.dialer)(uri.clone()).await?;
                if is_https(&uri) {
                    (io, _) = settings.tls.handshake(io, host(&uri), false).await?;
                }
                Ok::<_, BoxError>(TokioIo::new(io))
            }
        });
        if !is_https(destination) {
            return Ok(reach_proxy.call(proxy.uri().clone()).await?.into_inner());
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), reach_proxy);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(tunnel.call(destination.clone()).await?.into_inner())
    }
}

fn origin(uri: &Uri) -> String {
    format!(
        "{}://{}",
        uri.scheme_str().unwrap_or_default(),
        uri.authority().map_or("", |host| host.as_str())
    )
}

/// Names the failure more closely than the stage in which it happened.
fn refine(stage: Kind, cause: &BoxError) -> Kind {
    match (stage, find_cause(&**cause)) {
        (Kind::Tls, Some(rustls::Error::InvalidCertificate(_))) => Kind::Certificate,
        (Kind::Connect, _) if find_cause::<NameNotFound>(&**cause).is_some() => Kind::Dns,
        _ => stage,
    }
}

impl ConnectorBuilder {
    /// Also trusts the CAs in this PEM text.
    ///
    /// # Errors
    /// Fails if the text holds no certificate, or a malformed one.
    pub fn extra_ca_pem(mut self, pem: &[u8]) -> Result<Self, ConfigError> {
        self.tls.extra_roots.extend(tls::parse_pem(pem)?);
        Ok(self)
    }

    /// Trusts only a server that presents one of these very certificates, whatever its issuer,
    /// names and dates. This suits a self-signed site.
    ///
    /// # Errors
    /// Fails if the text holds no certificate, or a malformed one.
    pub fn pinned_certificate_pem(mut self, pem: &[u8]) -> Result<Self, ConfigError> {
        self.tls.pinned.extend(tls::parse_pem(pem)?);
        Ok(self)
    }

    /// Uses this proxy, or none, whatever the environment says. Loopback is always reached directly.
    ///
    /// # Errors
    /// Fails unless the URL is that of an `http` or `https` proxy.
    pub fn proxy(self, url: Option<&str>) -> Result<Self, ConfigError> {
        Ok(Self {
            proxies: Proxies::fixed(url)?,
            ..self
        })
    }

    /// Sets whether HTTP/2 is offered. It is by default.
    pub fn http2(self, http2: bool) -> Self {
        Self { http2, ..self }
    }

    /// Lets credentials go over `http://` to other hosts than loopback.
    pub fn allow_plain_http(self, allow_plain_http: bool) -> Self {
        Self {
            allow_plain_http,
            ..self
        }
    }

    /// Replaces DNS and TCP: for a Unix socket, a simulated network or an in-memory pipe.
    ///
    /// `dial` gets a host and a port. Proxies and TLS work on top of what it returns.
    pub fn dialer<F, Fut, S>(self, dial: F) -> Self
    where
        F: Fn(String, u16) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let dialer: Dialer = Arc::new(move |uri| {
            let port = uri
                .port_u16()
                .unwrap_or(if is_https(&uri) { 443 } else { 80 });
            let dialling = dial(host(&uri).to_owned(), port);
            Box::pin(async { Ok(Box::pin(dialling.await?) as Io) })
        });
        Self { dialer, ..self }
    }

    /// Makes the connector.
    pub fn build(self) -> Connector {
        Connector(Arc::new(self))
    }
}

impl Default for Connector {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connector").field(&self.0).finish()
    }
}

impl fmt::Debug for ConnectorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectorBuilder")
            .field("http2", &self.http2)
            .field("allow_plain_http", &self.allow_plain_http)
            .finish_non_exhaustive()
    }
}
