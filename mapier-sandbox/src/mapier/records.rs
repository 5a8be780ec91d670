//! What really happened, for a test to compare with what a client reports.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::millis;

/// A command that was queued.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Command {
    /// Its `Idempotency-Key`.
    pub key: String,
    /// The `commandId` of its `202` and its settlement.
    pub command_id: String,
    /// Its type, such as `message.send`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The body of the POST that queued it.
    pub body: String,
    /// The `conversationId` of its target.
    pub conversation: Option<String>,
    /// The `text` of its payload.
    pub text: Option<String>,
    /// Its latest status; `None` while it is queued.
    pub status: Option<String>,
    /// Whether it really took effect, whatever the status says.
    pub sent: bool,
}

/// A request on either route.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Request {
    /// When it arrived, since the start or the last reset.
    #[serde(with = "millis", rename = "atMs")]
    pub at: Duration,
    /// The number of its TCP connection.
    pub socket: u64,
    /// The status of the reply; `None` if it was lost or stalled.
    pub status: Option<u16>,
    /// The `Idempotency-Key` of a POST.
    pub key: Option<String>,
    /// The `Last-Event-ID` of a request for a stream.
    pub last_event_id: Option<String>,
}

/// Totals since the start or the last reset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    /// POSTs of commands, whatever their reply.
    pub posts: usize,
    /// Commands that were queued.
    pub queued: usize,
    /// POSTs that repeated a key, and queued nothing.
    pub adopted: usize,
    /// Commands that have a status.
    pub settled: usize,
    /// Commands that settled as `expired`, by waiting too long or by plan.
    #[serde(default)]
    pub expired: usize,
    /// Commands that took effect.
    pub sent: usize,
    /// Inbound messages.
    pub inbound: usize,
    /// Requests for a stream, whatever their reply.
    pub stream_requests: usize,
    /// Streams that were opened.
    pub streams_opened: usize,
    /// Streams that are open now.
    pub streams_open: usize,
    /// Streams that were cut because their reader fell too far behind.
    pub slow_readers_cut: usize,
}
