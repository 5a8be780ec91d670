//! A request, and what in it is secret.

use std::fmt;

use bytes::Bytes;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::endpoint::{Endpoint, basic_authorization};
use super::{ConfigError, CookieJar};
use crate::redactor::may_hold_credential;

const USER_AGENT: &str = concat!("mapier-stream/", env!("CARGO_PKG_VERSION"));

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
    pub(super) cookies: Option<CookieJar>,
}

impl Request {
    /// A request with no body. A `user:password@` in the URL becomes Basic authentication.
    ///
    /// # Errors
    /// Fails unless `url` is an `http` or `https` URL.
    pub fn new(method: Method, url: &str) -> Result<Self, ConfigError> {
        let endpoint = Endpoint::parse(url)?;
        let url = endpoint.url();
        let basic = basic_authorization(url.username(), url.password().unwrap_or_default());
        Ok(Self {
            method,
            endpoint,
            headers: basic
                .map(|it| (header::AUTHORIZATION, it))
                .into_iter()
                .collect(),
            body: Bytes::new(),
            cookies: None,
        })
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

    /// Sets the body to the JSON of `value`, and its `Content-Type`.
    ///
    /// ```
    /// # use {mapier_stream::Request, serde_json::json};
    /// let request = Request::post("https://example.com/chat")?.json_from(&json!({ "stream": true }))?;
    /// # Ok::<(), mapier_stream::ConfigError>(())
    /// ```
    ///
    /// # Errors
    /// Fails if the value cannot be JSON, as a map cannot whose keys are not strings.
    #[cfg(feature = "json")]
    pub fn json_from(self, value: &(impl serde::Serialize + ?Sized)) -> Result<Self, ConfigError> {
        let body = serde_json::to_vec(value).map_err(|error| ConfigError::Json(error.into()))?;
        Ok(self.json(body))
    }

    /// Sends the cookies in this jar, and keeps there those that responses set.
    #[must_use]
    pub fn cookies(mut self, jar: &CookieJar) -> Self {
        self.cookies = Some(jar.clone());
        self
    }

    /// As [`cookies`](Self::cookies), unless the request already has a jar.
    #[must_use]
    pub fn default_cookies(mut self, jar: &CookieJar) -> Self {
        self.cookies.get_or_insert_with(|| jar.clone());
        self
    }

    /// The URL without its credentials and query, fit to be shown.
    pub fn shown_url(&self) -> String {
        self.endpoint.to_string()
    }

    /// The request as it is sent, with an absolute URI.
    pub(super) fn to_http(&self) -> http::Request<Bytes> {
        let mut request = http::Request::new(self.body.clone());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.endpoint.uri().clone();
        let headers = request.headers_mut();
        headers.clone_from(&self.headers);
        (headers.entry(header::USER_AGENT)).or_insert(HeaderValue::from_static(USER_AGENT));
        // A compressor would hold events back.
        let identity = HeaderValue::from_static("identity");
        headers.insert(header::ACCEPT_ENCODING, identity);
        if let Some(jar) = &self.cookies {
            jar.add_to(self.endpoint.url(), headers);
        }
        request
    }

    pub(super) fn keep_cookies(&self, response_headers: &HeaderMap) {
        if let Some(jar) = &self.cookies {
            jar.store(self.endpoint.url(), response_headers);
        }
    }

    pub(super) fn has_credential(&self) -> bool {
        (self.headers.keys()).any(|name| may_hold_credential(name.as_str()))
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

/// ```
/// # use mapier_stream::{Request, http};
/// let request = http::Request::get("https://example.com/events").header("x-team", "7").body(())?;
/// let request = Request::try_from(request)?;
/// # Ok::<(), mapier_stream::BoxError>(())
/// ```
impl TryFrom<http::Request<()>> for Request {
    type Error = ConfigError;

    fn try_from(request: http::Request<()>) -> Result<Self, ConfigError> {
        let (head, ()) = request.into_parts();
        Ok(Self::new(head.method, &head.uri.to_string())?.headers(head.headers))
    }
}

// One impl for every `Into<Bytes>` would conflict with that for `()`.
macro_rules! try_from_http_request {
    ($($body:ty),*) => {$(
        impl TryFrom<http::Request<$body>> for Request {
            type Error = ConfigError;

            fn try_from(request: http::Request<$body>) -> Result<Self, ConfigError> {
                let (head, body) = request.into_parts();
                Ok(Self::try_from(http::Request::from_parts(head, ()))?.body(body))
            }
        }
    )*};
}
try_from_http_request!(Bytes, String, Vec<u8>, &'static str, &'static [u8]);
