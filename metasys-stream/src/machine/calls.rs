//! The calls that the machine asks for, and their replies.

use bytes::Bytes;
use jiff::Timestamp;

use crate::Point;

/// A request to the API.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Call {
    pub(crate) method: Method,
    /// Relative to the base URL, or a link from the server, of which the path and query count.
    pub(crate) target: String,
    /// The stream id for the `METASYS-SUBSCRIBE` header, which turns a read into a subscription.
    pub(crate) subscribe: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Method {
    Get,
    /// With this JSON.
    Post(String),
    Delete,
}

impl Call {
    pub(crate) fn get(target: impl Into<String>) -> Self {
        Self::new(Method::Get, target)
    }

    pub(crate) fn read(point: &Point) -> Self {
        Self::get(format!("objects/{}", point.path()))
    }

    pub(crate) fn post(target: &str, json: &serde_json::Value) -> Self {
        Self::new(Method::Post(json.to_string()), target)
    }

    pub(super) fn subscribing(mut self, stream_id: &str) -> Self {
        self.subscribe = Some(stream_id.to_owned());
        self
    }

    pub(super) fn new(method: Method, target: impl Into<String>) -> Self {
        Self {
            method,
            target: target.into(),
            subscribe: None,
        }
    }
}

/// A reply with a 2xx status.
#[derive(Debug, Clone)]
pub(crate) struct Reply {
    /// The location of the subscription that was made.
    pub(crate) location: Option<String>,
    /// The time by the server's clock.
    pub(crate) time: Timestamp,
    pub(crate) body: Bytes,
}

/// Whether one of these ids is the last segment of `location`, which may also be a bare id.
pub(super) fn has_id_in(location: &str, subscription_ids: &[String]) -> bool {
    let path = location.split(['?', '#']).next().unwrap_or_default();
    let own = path.rsplit('/').find(|segment| !segment.is_empty());
    own.is_some_and(|own| (subscription_ids.iter()).any(|id| id.eq_ignore_ascii_case(own)))
}
