use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::ConfigError;
use super::endpoint::Endpoint;

/// Headers that grant no access. Any other may be a credential.
const PUBLIC_HEADERS: [&str; 10] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "content-type",
    "last-event-id",
    "user-agent",
    // A webhook's signature is good for one body only, and does not reveal the secret.
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

/// A request that can be sent more than once.
///
/// Its headers, its body, and the query and credentials of its URL are secret: no error, log or
/// `Debug` output shows them.
///
/// ```
/// # use mapier_stream::Request;
/// let request = Request::post("https://example.com/chat?key=hunter2")?
///     .bearer("sk-hunter2")?
///     .json(r#"{"stream":true}"#);
/// assert!(!format!("{request:?}").contains("hunter2"));
/// # Ok::<(), mapier_stream::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Request {
    pub(crate) method: Method,
    pub(super) endpoint: Endpoint,
    pub(crate) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Request {
    /// A request with no body. A `user:password@` in the URL becomes Basic authentication.
    ///
    /// # Errors
    /// Fails unless `url` is an `http` or `https` URL.
    pub fn new(method: Method, url: &str) -> Result<Self, ConfigError> {
        let endpoint = Endpoint::parse(url)?;
        let basic = basic_credentials(&endpoint);
        let request = Self {
            method,
            endpoint,
            headers: HeaderMap::new(),
            body: Bytes::new(),
        };
        match basic {
            Some(basic) => request.header(header::AUTHORIZATION, format!("Basic {basic}")),
            None => Ok(request),
        }
    }

    /// A `GET`.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn get(url: &str) -> Result<Self, ConfigError> {
        Self::new(Method::GET, url)
    }

    /// A `POST`.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn post(url: &str) -> Result<Self, ConfigError> {
        Self::new(Method::POST, url)
    }

    /// Sets a header, in place of any of the same name.
    ///
    /// # Errors
    /// Fails if the name is not a token, or the value holds a control character.
    pub fn header(
        mut self,
        name: impl AsRef<str>,
        value: impl AsRef<[u8]>,
    ) -> Result<Self, ConfigError> {
        let name =
            HeaderName::try_from(name.as_ref()).map_err(|_| ConfigError::InvalidHeaderName)?;
        let mut value = HeaderValue::from_bytes(value.as_ref()).map_err(|_| {
            ConfigError::InvalidHeaderValue {
                name: name.to_string(),
            }
        })?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(self)
    }

    /// Sets these headers, in place of any of the same names. A name may have several values.
    #[must_use]
    pub fn headers(mut self, mut headers: HeaderMap) -> Self {
        headers
            .values_mut()
            .for_each(|value| value.set_sensitive(true));
        self.headers.extend(headers);
        self
    }

    /// Sets `Authorization: Bearer`.
    ///
    /// # Errors
    /// Fails if the token holds a control character.
    pub fn bearer(self, token: &str) -> Result<Self, ConfigError> {
        self.header(header::AUTHORIZATION, format!("Bearer {token}"))
    }

    /// Sets the body.
    #[must_use]
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    /// Sets a body of JSON text, and its `Content-Type`.
    #[must_use]
    pub fn json(mut self, body: impl Into<Bytes>) -> Self {
        self.headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        self.body(body)
    }

    /// The URL without its credentials and query, fit to be shown.
    pub fn shown_url(&self) -> String {
        self.endpoint.to_string()
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = &HeaderValue> {
        let is_public = |name: &HeaderName| PUBLIC_HEADERS.contains(&name.as_str());
        self.headers
            .iter()
            .filter(move |(name, _)| !is_public(name))
            .map(|(_, value)| value)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("url", &self.shown_url())
            .field("headers", &self.headers.keys().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

fn basic_credentials(endpoint: &Endpoint) -> Option<String> {
    let (user, password) = (endpoint.url().username(), endpoint.url().password());
    let pair = (!user.is_empty() || password.is_some())
        .then(|| format!("{user}:{}", password.unwrap_or_default()))?;
    Some(BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>()))
}
