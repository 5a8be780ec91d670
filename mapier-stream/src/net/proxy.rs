//! Which proxy, if any, serves a destination.
//!
//! hyper-util's own reading of the environment connects directly when a setting is empty, malformed
//! or set beside `REQUEST_METHOD`. So the variables are read here, and its matcher gets only `NO_PROXY`.

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use url::{Position, Url};

use super::ConfigError;
use super::endpoint::{basic_authorization, host, is_https, is_loopback};

pub(super) struct Proxies {
    http: Result<Option<Proxy>, ConfigError>,
    https: Result<Option<Proxy>, ConfigError>,
    /// Intercepts every destination that `NO_PROXY` does not exempt.
    exemptions: Matcher,
}

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) uri: Uri,
    pub(super) authorization: Option<HeaderValue>,
}

impl Proxies {
    pub(super) fn from_env() -> Self {
        let no_proxy = first_set(&["NO_PROXY", "no_proxy"]).map_or(String::new(), |(_, list)| list);
        let from = |names| match first_set(names) {
            _ if no_proxy == "*" => Ok(None),
            Some((name, url)) => Proxy::parse(&url, name).map(Some),
            None => Ok(None),
        };
        // A CGI server copies a request's `Proxy` header into HTTP_PROXY, so anyone can set it.
        let http = if std::env::var_os("REQUEST_METHOD").is_none() {
            from(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"])
        } else {
            from(&["http_proxy", "ALL_PROXY", "all_proxy"]).and_then(|trusted| {
                let is_only_untrusted =
                    trusted.is_none() && !matches!(from(&["HTTP_PROXY"]), Ok(None));
                if is_only_untrusted {
                    return Err(ConfigError::ProxyUnderCgi);
                }
                Ok(trusted)
            })
        };
        Self {
            http,
            https: from(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]),
            exemptions: exempting(&no_proxy),
        }
    }

    /// One proxy for every destination, or none at all.
    pub(super) fn fixed(url: Option<&str>) -> Result<Self, ConfigError> {
        let proxy = url.map(|url| Proxy::parse(url, "the proxy setting"));
        let proxy = proxy.transpose()?;
        Ok(Self {
            http: Ok(proxy.clone()),
            https: Ok(proxy),
            exemptions: exempting(""),
        })
    }

    pub(super) fn route(&self, destination: &Uri) -> Result<Option<Proxy>, ConfigError> {
        if is_loopback(host(destination)) || self.exemptions.intercept(destination).is_none() {
            Ok(None)
        } else if is_https(destination) {
            self.https.clone()
        } else {
            self.http.clone()
        }
    }
}

impl Proxy {
    fn parse(text: &str, setting: &'static str) -> Result<Self, ConfigError> {
        let invalid = || ConfigError::InvalidProxy { setting };
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        // People paste passwords unencoded, so all that precedes the last `@` is the credentials.
        let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let url = Url::parse(&format!("{scheme}://{address}")).map_err(|_| invalid())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid());
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        Ok(Self {
            uri: url[..Position::AfterPort].parse().map_err(|_| invalid())?,
            authorization: basic_authorization(user, password),
        })
    }
}

/// The name and value of the first of these variables that is not blank.
fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    names.iter().find_map(|&name| {
        let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

fn exempting(no_proxy: &str) -> Matcher {
    let matcher = Matcher::builder().all("http://proxy").no(no_proxy);
    matcher.build_lossy()
}
