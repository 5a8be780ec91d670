//! A URL, and the parts of it that are sent or shown.

use std::fmt;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::ConfigError;

/// An `http` or `https` URL. It shows neither credentials nor the query, which may hold a key.
#[derive(Clone)]
pub(super) struct Endpoint {
    url: Url,
    uri: Uri,
}

impl Endpoint {
    pub(super) fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::new(Url::parse(text).map_err(invalid)?)
    }

    /// Resolves a `Location` header.
    pub(super) fn join(&self, reference: &str) -> Result<Self, ConfigError> {
        Self::new(self.url.join(reference).map_err(invalid)?)
    }

    fn new(url: Url) -> Result<Self, ConfigError> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("it does not start with http:// or https://"));
        }
        let without_credentials = &url[Position::BeforeHost..Position::AfterQuery];
        let uri = format!("{}://{without_credentials}", url.scheme())
            .parse()
            .map_err(invalid)?;
        Ok(Self { url, uri })
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    /// The URL as it is sent: without credentials or fragment.
    pub(super) fn uri(&self) -> &Uri {
        &self.uri
    }

    /// The host, and the port unless it is the default.
    fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// Whether others on the network can read what is sent here.
    pub(super) fn is_exposed(&self) -> bool {
        !is_https(&self.uri) && !is_loopback(host(&self.uri))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}://{}{}",
            self.url.scheme(),
            self.authority(),
            self.url.path()
        )
    }
}

fn invalid(reason: impl fmt::Display) -> ConfigError {
    ConfigError::InvalidUrl {
        reason: reason.to_string(),
    }
}

/// The scheme, host and port.
pub(super) fn origin(uri: &Uri) -> String {
    let authority = uri.authority().map_or("", |host| host.as_str());
    format!("{}://{authority}", uri.scheme_str().unwrap_or_default())
}

/// The header value for a URL's percent-encoded credentials, if it has any.
pub(super) fn basic_authorization(user: &str, password: &str) -> Option<HeaderValue> {
    if user.is_empty() && password.is_empty() {
        return None;
    }
    let pair: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
    let mut value =
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub(super) fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// The host, without the brackets of an IPv6 address.
pub(super) fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(super) fn is_loopback(host: &str) -> bool {
    match host.parse::<IpAddr>() {
        // A connection to the unspecified address stays on this machine too.
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}
