//! How servers are reached: TCP, proxies and TLS.

use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::{Uri, header};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::dial::{self, Call, Dialer, Io, NameNotFound, Transport};
use super::endpoint::{host, is_https, origin};
use super::error::find_cause;
use super::pool::Pool;
use super::proxy::{Proxies, Proxy};
use super::tls::{self, Tls};
use super::{BoxError, ConfigError, Request, TransportError, TransportErrorKind as Kind};

/// Bounds DNS, TCP, the proxy and TLS where the caller's deadline does not.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// How to reach servers: TCP, proxies and TLS. Clones are cheap, and share their settings and the
/// idle connections that one-shot streams leave.
///
/// By default it trusts the system's CAs (on Linux, also those of `SSL_CERT_FILE`), follows
/// `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` but never for loopback, and offers
/// HTTP/2 and HTTP/1.1 over TLS.
///
/// ```
/// # use {mapier_sandbox::{Listen, Server}, mapier_stream::{Client, Connector, Request}, std::time::Duration};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mapier_stream::BoxError> {
/// # let server = Server::start(axum::Router::new(), Listen::default().tls(true)).await?;
/// # let (url, site_ca) = (server.url(), server.ca_pem().unwrap().as_bytes());
/// let connector = Connector::builder().extra_ca_pem(site_ca)?.build();
/// Client::new(connector).send(&Request::get(&url)?, Duration::from_secs(10)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Connector(Arc<Shared>);

struct Shared {
    settings: ConnectorBuilder,
    pool: Pool,
}

/// The settings of a [`Connector`].
#[must_use]
pub struct ConnectorBuilder {
    dialer: Dialer,
    proxies: Proxies,
    tls: Tls,
    http2: bool,
    allow_plain_http: bool,
}

impl Connector {
    /// A connector with the default settings.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// The process's default connector, which all sources that are given none share. So the system's
    /// CAs are loaded once, and one-shot streams reuse each other's connections.
    pub fn global() -> Self {
        static GLOBAL: LazyLock<Connector> = LazyLock::new(Connector::new);
        GLOBAL.clone()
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
        self.check_encryption(request)?;
        let proxy = self.0.settings.proxies.route(request.endpoint.uri())?;
        Ok(proxy.map(|proxy| proxy.uri))
    }

    /// The TLS settings, without ALPN, for another protocol that should trust the same CAs.
    ///
    /// # Errors
    /// Fails if the system has no CA certificates and none was added.
    pub fn tls_config(&self) -> Result<rustls::ClientConfig, rustls::Error> {
        self.0.settings.tls.config().map(Arc::unwrap_or_clone)
    }

    pub(crate) fn check_encryption(&self, request: &Request) -> Result<(), ConfigError> {
        if request.has_credential()
            && request.endpoint.is_exposed()
            && !self.0.settings.allow_plain_http
        {
            return Err(ConfigError::PlainHttp {
                url: request.shown_url(),
            });
        }
        Ok(())
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// The request as a client takes it that has proxy settings of its own.
    pub(super) fn prepare_direct(
        &self,
        request: &Request,
    ) -> Result<http::Request<Bytes>, TransportError> {
        self.check_encryption(request)
            .map_err(|cause| TransportError::misconfigured(&request.endpoint, cause))?;
        Ok(request.to_http())
    }

    /// The request as this connector's connections take it.
    pub(super) fn prepare(
        &self,
        request: &Request,
    ) -> Result<http::Request<Bytes>, TransportError> {
        let mut prepared = self.prepare_direct(request)?;
        let uri = request.endpoint.uri();
        // Through a tunnel, the proxy's credentials go with CONNECT and not to the server.
        let proxy = self.proxy_for(uri)?.filter(|_| !is_https(uri));
        if let Some(credentials) = proxy.and_then(|proxy| proxy.authorization) {
            (prepared.headers_mut()).insert(header::PROXY_AUTHORIZATION, credentials);
        }
        Ok(prepared)
    }

    fn proxy_for(&self, uri: &Uri) -> Result<Option<Proxy>, TransportError> {
        let proxy = self.0.settings.proxies.route(uri);
        proxy.map_err(|cause| TransportError::misconfigured(&origin(uri), cause))
    }

    /// Makes a new connection for requests to `uri`.
    pub(super) async fn connect(
        &self,
        uri: &Uri,
        limit: Option<Duration>,
    ) -> Result<Transport, TransportError> {
        let outcome = tokio::time::timeout(limit.unwrap_or(Duration::MAX), self.dial(uri)).await;
        outcome.unwrap_or_else(|elapsed| {
            let error = TransportError::new(Kind::Connect, &origin(uri));
            Err(error.unsent(true).because(elapsed))
        })
    }

    async fn dial(&self, uri: &Uri) -> Result<Transport, TransportError> {
        let settings = &self.0.settings;
        let failed = |kind, cause| {
            TransportError::new(kind, &origin(uri))
                .unsent(true)
                .because(cause)
        };
        let proxy = self.proxy_for(uri)?;
        let is_forwarded = proxy.is_some() && !is_https(uri);
        let io = match proxy {
            Some(proxy) => (Box::pin(self.enter_proxy(uri, proxy)).await)
                .map_err(|cause| failed(Kind::Proxy, cause))?,
            None => (settings.dialer)(uri.clone()).await.map_err(|cause| {
                let is_dns = find_cause::<NameNotFound>(&*cause).is_some();
                failed(if is_dns { Kind::Dns } else { Kind::Connect }, cause)
            })?,
        };
        let (io, is_http2) = if is_https(uri) {
            (Box::pin(settings.tls.handshake(io, host(uri), settings.http2)).await)
                .map_err(|cause| failed(Kind::of_tls(&*cause).unwrap_or(Kind::Tls), cause))?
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
    async fn enter_proxy(&self, destination: &Uri, proxy: Proxy) -> Result<Io, BoxError> {
        let mut reach_proxy = Call(|uri: Uri| {
            let connector = self.clone();
            async move {
                let settings = &connector.0.settings;
                let mut io = (settings.dialer)(uri.clone()).await?;
                if is_https(&uri) {
                    (io, _) = settings.tls.handshake(io, host(&uri), false).await?;
                }
                Ok::<_, BoxError>(TokioIo::new(io))
            }
        });
        if !is_https(destination) {
            return Ok(reach_proxy.call(proxy.uri).await?.into_inner());
        }
        let mut tunnel = Tunnel::new(proxy.uri, reach_proxy);
        if let Some(credentials) = proxy.authorization {
            tunnel = tunnel.with_auth(credentials);
        }
        Ok(tunnel.call(destination.clone()).await?.into_inner())
    }
}

impl ConnectorBuilder {
    /// Also trusts the CAs in this PEM text. As in curl, that may be the server's own certificate.
    ///
    /// # Errors
    /// Fails if the text holds no certificate, or a malformed one.
    pub fn extra_ca_pem(mut self, pem: &[u8]) -> Result<Self, ConfigError> {
        self.tls.extra_roots.extend(tls::parse_certificates(pem)?);
        Ok(self)
    }

    /// Trusts only a server that presents one of these very certificates, whatever its issuer,
    /// names and dates. This suits a self-signed site.
    ///
    /// # Errors
    /// Fails if the text holds no certificate, or a malformed one.
    pub fn pinned_certificate_pem(mut self, pem: &[u8]) -> Result<Self, ConfigError> {
        self.tls.pinned.extend(tls::parse_certificates(pem)?);
        Ok(self)
    }

    /// Presents this certificate to servers that ask for one. `chain` starts with the client's own
    /// certificate. If one file holds both it and the key, pass its text twice.
    ///
    /// # Errors
    /// Fails if either cannot be read, or the key is not that of the certificate.
    pub fn client_certificate_pem(mut self, chain: &[u8], key: &[u8]) -> Result<Self, ConfigError> {
        let identity = tls::client_identity(tls::parse_certificates(chain)?, key)?;
        self.tls.identity = Some(Arc::new(identity));
        Ok(self)
    }

    /// Uses this configuration of rustls, in place of the CAs, pins and client certificate that are
    /// set here. Its ALPN protocols are ignored: [`http2`](Self::http2) decides them.
    pub fn tls_config(mut self, config: impl Into<Arc<rustls::ClientConfig>>) -> Self {
        self.tls.config = config.into().into();
        self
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
        Connector(Arc::new(Shared {
            settings: self,
            pool: Pool::default(),
        }))
    }
}

impl Default for Connector {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connector").field(&self.0.settings).finish()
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
