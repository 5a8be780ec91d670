//! What the stand-in does with one request.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::millis;

/// What becomes of one POST: its reply, and the settlement of the command that it queues.
///
/// A POST that repeats a key queues nothing, so only the plan's reply applies to it.
///
/// ```
/// use mapier_sandbox::{Plan, Refusal};
///
/// // The message goes out but the 202 is lost, and the resend is refused.
/// let script = [Plan::succeed().lose_reply(), Plan::refuse(Refusal::new(422))];
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[must_use]
pub struct Plan {
    pub(super) queue: bool,
    pub(super) reply: Reply,
    pub(super) status: String,
    pub(super) error_code: Option<String>,
    pub(super) took_effect: Option<bool>,
    pub(super) timing: Timing,
    pub(super) lose_frame: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Reply {
    Accept,
    Lose,
    Stall,
    Refuse(Refusal),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Timing {
    Usual,
    #[serde(with = "millis", rename = "afterMs")]
    After(Duration),
    BeforeReply,
    Held,
}

impl Default for Plan {
    fn default() -> Self {
        Self::succeed()
    }
}

impl Plan {
    /// Queues the command and settles it as `succeeded`.
    pub fn succeed() -> Self {
        Self::settle("succeeded")
    }

    /// Queues the command and settles it with any status, documented or not.
    pub fn settle(status: impl Into<String>) -> Self {
        Self {
            queue: true,
            reply: Reply::Accept,
            status: status.into(),
            error_code: None,
            took_effect: None,
            timing: Timing::Usual,
            lose_frame: false,
        }
    }

    /// Refuses the POST and queues nothing.
    pub fn refuse(refusal: Refusal) -> Self {
        Self {
            queue: false,
            ..Self::succeed().reply_with(refusal)
        }
    }

    /// Reads the POST, queues nothing, and closes the connection without a reply.
    pub fn lose_request() -> Self {
        Self {
            queue: false,
            ..Self::succeed().lose_reply()
        }
    }

    /// Sets the frame's `errorCode`. By default it is a documented one that fits the status.
    pub fn error_code(mut self, code: impl Into<String>) -> Self {
        self.error_code = Some(code.into());
        self
    }

    /// Sets whether the command really takes effect. For a status that leaves this open, such as
    /// `ambiguous`, the default is random.
    pub fn took_effect(mut self, took_effect: bool) -> Self {
        self.took_effect = Some(took_effect);
        self
    }

    /// Settles this long after the line has sent it, instead of after the usual delay.
    pub fn after(mut self, delay: Duration) -> Self {
        self.timing = Timing::After(delay);
        self
    }

    /// Settles as soon as the line has sent it, and holds the reply back for 100 ms.
    pub fn before_reply(mut self) -> Self {
        self.timing = Timing::BeforeReply;
        self
    }

    /// Keeps the command queued until [`Control::settle`](crate::Control::settle). It takes no
    /// turn on the line, and does not expire.
    pub fn hold(mut self) -> Self {
        self.timing = Timing::Held;
        self
    }

    /// Settles the command, but tells no stream.
    pub fn lose_frame(mut self) -> Self {
        self.lose_frame = true;
        self
    }

    /// Acts on the POST, then closes the connection without a reply.
    pub fn lose_reply(mut self) -> Self {
        self.reply = Reply::Lose;
        self
    }

    /// Acts on the POST, then keeps the connection open and never replies.
    pub fn stall_reply(mut self) -> Self {
        self.reply = Reply::Stall;
        self
    }

    /// Acts on the POST, yet answers with a refusal, as a failing gateway would.
    pub fn reply_with(mut self, refusal: Refusal) -> Self {
        self.reply = Reply::Refuse(refusal);
        self
    }
}

/// An error reply.
///
/// Its body is `{"error":{"code":…}}`. That shape is invented, as is every code but
/// `unauthenticated` (401), `no_connector` (404) and `stream_unavailable` (503).
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[must_use]
pub struct Refusal {
    pub(super) status: u16,
    #[serde(default)]
    retry_after: Option<u64>,
}

impl Refusal {
    /// A reply with this HTTP status.
    pub fn new(status: u16) -> Self {
        Self {
            status,
            retry_after: None,
        }
    }

    /// Adds a `Retry-After` header.
    pub fn retry_after(mut self, seconds: u64) -> Self {
        self.retry_after = Some(seconds);
        self
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = match self.status {
            401 => "unauthenticated",
            404 => "no_connector",
            409 => "in_progress",
            422 => "invalid_payload",
            429 => "rate_limited",
            503 => "stream_unavailable",
            _ => "refused",
        };
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let wait = self.retry_after.map(|seconds| [(RETRY_AFTER, seconds)]);
        (status, wait, Json(json!({ "error": { "code": code } }))).into_response()
    }
}
