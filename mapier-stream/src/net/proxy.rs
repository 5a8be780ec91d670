use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::ConfigError;
use super::endpoint::{host, is_https, is_loopback};

/// Which proxy, if any, serves a destination.
pub(super) struct Proxies {
    matcher: Matcher,
    http_fault: Option<&'static str>,
    https_fault: Option<&'static str>,
    exemptions: Matcher,
}

impl Proxies {
    pub(super) fn from_env() -> Self {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                Some((
                    name,
                    std::env::var(name).ok().filter(|value| !value.is_empty())?,
                ))
            })
        };
        // The matcher would skip a malformed value, and so send directly what was meant for a proxy.
        let fault = |upper, lower| {
            let (name, value) = first_set(&[upper, lower, "ALL_PROXY", "all_proxy"])?;
            (!is_http_proxy(&value)).then_some(name)
        };
        let no_proxy = first_set(&["NO_PROXY", "no_proxy"])
            .map(|(_, value)| value)
            .unwrap_or_default();
        Self {
            matcher: Matcher::from_env(),
            http_fault: fault("HTTP_PROXY", "http_proxy"),
            https_fault: fault("HTTPS_PROXY", "https_proxy"),
            exemptions: Matcher::builder()
                .all("http://proxy")
                .no(no_proxy)
                .build_lossy(),
        }
    }

    /// One proxy for every destination, or none at all.
    pub(super) fn fixed(url: Option<&str>) -> Result<Self, ConfigError> {
        if url.is_some_and(|url| !is_http_proxy(url)) {
            return Err(ConfigError::InvalidProxy {
                setting: "the proxy setting",
            });
        }
        let matcher = || {
            Matcher::builder()
                .all(url.unwrap_or_default())
                .build_lossy()
        };
        Ok(Self {
            matcher: matcher(),
            http_fault: None,
            https_fault: None,
            exemptions: matcher(),
        })
    }

    pub(super) fn route(&self, destination: &Uri) -> Result<Option<Intercept>, ConfigError> {
        if is_loopback(host(destination)) || self.exemptions.intercept(destination).is_none() {
            return Ok(None);
        }
        match if is_https(destination) {
            self.https_fault
        } else {
            self.http_fault
        } {
            Some(setting) => Err(ConfigError::InvalidProxy { setting }),
            None => Ok(self.matcher.intercept(destination)),
        }
    }
}

fn is_http_proxy(url: &str) -> bool {
    let any_destination = Uri::from_static("http://destination");
    let proxy = Matcher::builder()
        .all(url)
        .build_lossy()
        .intercept(&any_destination);
    proxy.is_some_and(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https")))
}
