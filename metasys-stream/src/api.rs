//! Makes one call to the API over HTTP.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use mapier_stream::http::{self, HeaderMap};
use mapier_stream::{Client, ConfigError, Connector, Refusal, Request};
use url::Url;

use crate::machine::{Call, Method, Reply};
use crate::{Error, Failure};

/// `Date` has only whole seconds, so the local clock is preferred if it is within this of it.
const DATE_TOLERANCE: SignedDuration = SignedDuration::from_millis(1500);
/// A location is kept for each point, so a longer one is treated as missing.
const MAX_LOCATION_BYTES: usize = 1024;

#[derive(Debug, Clone)]
pub(crate) struct Api {
    client: Client,
    /// Ends in `/api/vN/`.
    base: Url,
    version: u32,
}

impl Api {
    pub(crate) fn new(base_url: &str, connector: &Connector) -> Result<Self, Error> {
        let base = Url::parse(&format!("{}/", base_url.trim().trim_end_matches('/')))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(Error::BaseUrl("is not an HTTP URL"))?;
        let has_account = !base.username().is_empty() || base.password().is_some();
        if has_account || base.query().is_some() || base.fragment().is_some() {
            return Err(Error::BaseUrl("holds more than a host and a path"));
        }
        let version = (base.path().rsplit_once("/api/v"))
            .and_then(|(_, number)| number.strip_suffix('/')?.parse().ok())
            .ok_or(Error::BaseUrl("does not end in /api/vN"))?;
        if version < 4 {
            return Err(Error::BaseUrl(
                "names a version before v4, which has no stream",
            ));
        }
        // The connector refuses to send a secret header unencrypted, but a login has its password
        // in the body. So check a request with such a header.
        connector.check(&Request::get(base.as_str())?.bearer("token")?)?;
        Ok(Self {
            client: Client::new(connector.clone()),
            base,
            version,
        })
    }

    /// Before v6, the vendor's own client follows each refresh with a keepalive.
    pub(crate) fn wants_keepalive(&self) -> bool {
        self.version < 6
    }

    /// The vendor's cap on a token's life. v4 can state a later expiry, but ends the session after
    /// an hour all the same.
    pub(crate) fn longest_token_life(&self) -> Duration {
        let hours = if self.version == 4 { 1 } else { 5 };
        Duration::from_secs(hours * 60 * 60)
    }

    /// The request for a call. Only the path and query of a link from the server are used, so that
    /// the token goes to no other host.
    pub(crate) fn request(&self, call: &Call) -> Result<Request, Failure> {
        let link = self.base.join(&call.target);
        let link = link.map_err(|_| Failure::Malformed("a URL where one should be"))?;
        let mut url = self.base.clone();
        url.set_path(link.path());
        url.set_query(link.query());
        let request = match &call.method {
            Method::Get => Request::get(url.as_str())?,
            Method::Post(json) => Request::post(url.as_str())?.json(json.clone()),
            Method::Delete => Request::new(http::Method::DELETE, url.as_str())?,
        };
        Ok(match &call.subscribe {
            Some(stream_id) => request.header("metasys-subscribe", stream_id)?,
            None => request,
        })
    }

    pub(crate) fn stream_request(&self) -> Result<Request, ConfigError> {
        Request::get(&format!("{}stream", self.base))
    }

    pub(crate) async fn send(&self, request: &Request, limit: Duration) -> Result<Reply, Failure> {
        let response = self.client.send(request, limit).await?;
        if !response.status().is_success() {
            let refusal = Refusal::new(request, response);
            let status = refusal.status().as_u16();
            return Err(Failure::from_status(
                status,
                refusal.excerpt(),
                refusal.retry_after(),
            ));
        }
        let (head, body) = response.into_parts();
        let location = head.headers.get("metasys-subscription-location");
        let location = location.filter(|value| value.len() <= MAX_LOCATION_BYTES);
        Ok(Reply {
            location: location.and_then(|value| Some(value.to_str().ok()?.to_owned())),
            time: server_time(&head.headers),
            body,
        })
    }
}

fn server_time(headers: &HeaderMap) -> Timestamp {
    let local = Timestamp::now();
    let date = headers.get(http::header::DATE);
    date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok())
        .filter(|date| local.duration_since(*date).abs() > DATE_TOLERANCE)
        .unwrap_or(local)
}
