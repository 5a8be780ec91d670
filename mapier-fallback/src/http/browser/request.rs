//! A request that can be handed to `fetch` more than once.

use std::fmt;

use bytes::Bytes;
use js_sys::Uint8Array;
use mapier_stream::Redactor;
use web_sys::{
    AbortSignal, Headers, RequestCache, RequestCredentials, RequestInit, RequestRedirect,
};

/// Headers that hold no secret, or that a browser removes on a redirect to another origin.
const SAFE_ON_REDIRECT: [&str; 5] = [
    "accept",
    "accept-language",
    "authorization",
    "content-type",
    "last-event-id",
];

/// A request that can be sent more than once. It bypasses the browser's cache.
///
/// No error or `Debug` output shows its URL, the values of its headers, or its body. If it has a
/// header of your own, such as `X-Api-Key`, it follows no redirect, because a browser would pass
/// that header on to another origin.
#[derive(Clone)]
pub struct Request {
    method: &'static str,
    url: String,
    /// Names are in lower case.
    headers: Vec<(String, String)>,
    body: Option<Bytes>,
    credentials: RequestCredentials,
}

/// A request that the browser would refuse, or would send without one of its headers.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The URL does not parse, is not `http` or `https`, or holds `user:password@`.
    #[error("the URL is not valid; write it as /path or https://host/path, with no password in it")]
    InvalidUrl,
    /// The name is not a token, or the value holds a line break or a null byte.
    #[error("a header's name or value is not valid; check it for spaces and line breaks")]
    InvalidHeader,
    /// Only the browser may set this header.
    #[error("a page may not set the header `{name}`; to send cookies, use `with_credentials`")]
    ForbiddenHeader {
        /// The header's name.
        name: String,
    },
    /// A `GET` was given a body.
    #[error("a browser sends no body with a GET; use `Request::post`")]
    BodyWithGet,
}

impl Request {
    /// A `GET`. A relative URL is resolved against the page's present address.
    ///
    /// # Errors
    /// Fails unless that gives an `http` or `https` URL without a password.
    pub fn get(url: &str) -> Result<Self, RequestError> {
        Self::new("GET", url)
    }

    /// A `POST`.
    ///
    /// # Errors
    /// As [`get`](Self::get).
    pub fn post(url: &str) -> Result<Self, RequestError> {
        Self::new("POST", url)
    }

    fn new(method: &'static str, url: &str) -> Result<Self, RequestError> {
        // Resolved now, because a single-page application's address changes as the user navigates.
        let resolved = web_sys::Request::new_with_str(url).map(|request| request.url());
        let is_http = |url: &String| url.starts_with("http:") || url.starts_with("https:");
        Ok(Self {
            method,
            url: resolved
                .ok()
                .filter(is_http)
                .ok_or(RequestError::InvalidUrl)?,
            headers: Vec::new(),
            body: None,
            credentials: RequestCredentials::SameOrigin,
        })
    }

    /// Sets a header, in place of any of the same name.
    ///
    /// # Errors
    /// Fails if the name or the value is not valid, or if only the browser may set it, like `Cookie`.
    pub fn header(
        self,
        name: impl AsRef<str>,
        value: impl AsRef<[u8]>,
    ) -> Result<Self, RequestError> {
        let name = name.as_ref().to_ascii_lowercase();
        // `fetch` sends each character as one byte.
        let value = value.as_ref().iter().copied().map(char::from).collect();
        let request = self.with_header(&name, value);
        let probe = request.init_with_headers()?;
        let probe = web_sys::Request::new_with_str_and_init(&request.url, &probe);
        // The browser drops a forbidden header without an error.
        match probe.and_then(|probe| probe.headers().has(&name)) {
            Ok(true) => Ok(request),
            Ok(false) => Err(RequestError::ForbiddenHeader { name }),
            Err(_) => Err(RequestError::InvalidHeader),
        }
    }

    /// Sets `Authorization: Bearer`.
    ///
    /// # Errors
    /// Fails if the token holds a line break.
    pub fn bearer(self, token: &str) -> Result<Self, RequestError> {
        self.header("authorization", format!("Bearer {token}"))
    }

    /// Sets the body.
    #[must_use]
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// Sets a body of JSON text, and its `Content-Type`.
    #[must_use]
    pub fn json(self, body: impl Into<Bytes>) -> Self {
        self.with_header("content-type", "application/json".into())
            .body(body)
    }

    /// Whether to send cookies to another origin too, as `EventSource`'s `withCredentials` does. They
    /// always go to the page's own origin. Only a browser's `Request` has this method.
    #[must_use]
    pub fn with_credentials(mut self, include: bool) -> Self {
        self.credentials = if include {
            RequestCredentials::Include
        } else {
            RequestCredentials::SameOrigin
        };
        self
    }

    pub(super) fn accepting_by_default(self, media_type: &str) -> Self {
        if self.header_names().any(|name| name == "accept") {
            return self;
        }
        self.with_header("accept", media_type.into())
    }

    /// The start of a reply on one line, with this request's secrets and the values of its body blanked.
    pub(in crate::http) fn excerpt(&self, reply: &str) -> String {
        let mut redactor = Redactor::new(self.body.as_deref().unwrap_or_default());
        for (name, value) in &self.headers {
            redactor.add_header(name, value);
        }
        let url = self.url.split('#').next().unwrap_or_default();
        redactor.add_query(url.split_once('?').map_or("", |(_, query)| query));
        redactor.excerpt(reply)
    }

    pub(super) fn to_fetch(
        &self,
        signal: Option<&AbortSignal>,
    ) -> Result<web_sys::Request, RequestError> {
        let init = self.init_with_headers()?;
        init.set_method(self.method);
        init.set_credentials(self.credentials);
        init.set_signal(signal);
        // Unlike a `Cache-Control` header of ours, this needs no CORS preflight.
        init.set_cache(RequestCache::NoStore);
        if self
            .header_names()
            .any(|name| !SAFE_ON_REDIRECT.contains(&name))
        {
            init.set_redirect(RequestRedirect::Error);
        }
        if let Some(body) = &self.body {
            init.set_body(&Uint8Array::from(&body[..]));
        }
        // The URL and the headers have been checked, so only the body can be at fault.
        web_sys::Request::new_with_str_and_init(&self.url, &init)
            .map_err(|_| RequestError::BodyWithGet)
    }

    fn init_with_headers(&self) -> Result<RequestInit, RequestError> {
        let invalid = |_| RequestError::InvalidHeader;
        let headers = Headers::new().map_err(invalid)?;
        for (name, value) in &self.headers {
            headers.set(name, value).map_err(invalid)?;
        }
        let init = RequestInit::new();
        init.set_headers_headers(&headers);
        Ok(init)
    }

    fn with_header(mut self, name: &str, value: String) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self.headers.push((name.to_owned(), value));
        self
    }

    fn header_names(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().map(|(name, _)| name.as_str())
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("headers", &self.header_names().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
