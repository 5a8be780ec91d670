//! A reply that is kept for an error.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;

use super::redirect::AfterEffect;
use super::{Request, StreamBody, retry_after};
use crate::RetryRules;

const BODY_LIMIT: usize = 16 * 1024;
const BODY_WAIT: Duration = Duration::from_secs(1);

/// A reply that is not the stream or the answer that was asked for.
///
/// `Display` and `Debug` show the status and the start of the body, on one line and with the
/// request's secrets blanked.
#[derive(Clone)]
pub struct Refusal(Box<Parts>);

#[derive(Clone)]
struct Parts {
    url: String,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    excerpt: String,
    acted: bool,
}

impl Refusal {
    /// Describes the reply to `request` as a refusal, keeping the first 16 KiB of its body.
    pub fn new(request: &Request, response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        let body = Bytes::copy_from_slice(&body[..body.len().min(BODY_LIMIT)]);
        Self(Box::new(Parts {
            url: request.shown_url(),
            status: head.status,
            acted: head.extensions.get::<AfterEffect>().is_some(),
            headers: head.headers,
            excerpt: request.excerpt(&String::from_utf8_lossy(&body)),
            body,
        }))
    }

    /// Reads what comes of the body within the limits, and releases the connection.
    pub(super) async fn read(request: &Request, response: Response<StreamBody>) -> Self {
        let (head, mut body) = response.into_parts();
        let mut start = Vec::new();
        let reading = async {
            while start.len() < BODY_LIMIT {
                let Some(Ok(frame)) = body.frame().await else {
                    break;
                };
                start.extend_from_slice(&frame.into_data().unwrap_or_default());
            }
        };
        // A body that never ends is no reason to lose the status.
        let _ = tokio::time::timeout(BODY_WAIT, reading).await;
        Self::new(request, Response::from_parts(head, start.into()))
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The reply's headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The start of the body, untouched: at most 16 KiB, and of a stream what came within a second.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The start of the body, fit to be shown: one line, with the request's secrets blanked.
    pub fn excerpt(&self) -> &str {
        &self.0.excerpt
    }

    /// How long the server asks to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(self.headers())
    }

    /// Whether waiting may help: 408, 429 or 5xx.
    pub fn is_transient(&self) -> bool {
        RetryRules::is_transient(self.status().as_u16())
    }

    /// Whether the request had its effect before a redirect led to this refusal.
    pub(crate) fn came_after_effect(&self) -> bool {
        self.0.acted
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} answered HTTP {}", self.0.url, self.status())?;
        match self.excerpt() {
            "" => Ok(()),
            excerpt => write!(f, ": {excerpt}"),
        }
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refusal").field(&self.to_string()).finish()
    }
}

impl std::error::Error for Refusal {}
