//! How the stand-in behaves until it is told otherwise.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{API_KEY, Plan, Refusal, millis};

/// The standing behaviour of a [`Sandbox`](crate::Sandbox).
///
/// [`Control::configure`](crate::Control::configure) changes it while it runs. An open stream keeps
/// the heartbeat and the age limit that it started with.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Settings {
    /// The keys of the one account; [`API_KEY`] by default. With none, any key is accepted.
    pub api_keys: Vec<String>,
    /// Which frames carry an `id:`.
    pub ids: Ids,
    /// The time from queueing a command to its settlement; 10 ms by default.
    #[serde(with = "millis", rename = "settleDelayMs")]
    pub settle_delay: Duration,
    /// Weighted plans for the POSTs that no script covers. With none, they succeed.
    pub mix: Vec<(u32, Plan)>,
    /// Seeds the draws from the mix, and whether a command of unknown outcome took effect.
    pub seed: u64,
    /// Whether a `receipt` frame follows each `message.send` that succeeds.
    pub receipts: bool,
    /// The time between `: ping` comments; 15 s by default.
    #[serde(with = "millis::optional", rename = "heartbeatMs")]
    pub heartbeat: Option<Duration>,
    /// The age at which a stream is ended.
    #[serde(with = "millis::optional", rename = "maxAgeMs")]
    pub max_age: Option<Duration>,
    /// How long a stream takes to open. It gets no frame from that time.
    #[serde(with = "millis", rename = "openDelayMs")]
    pub open_delay: Duration,
    /// How many streams may be open. One more gets a 429 without `Retry-After`.
    pub max_streams: Option<usize>,
    /// The answer to every POST that no script covers.
    pub refuse_commands: Option<Refusal>,
    /// The answer to every request for a stream.
    pub refuse_streams: Option<Refusal>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            api_keys: vec![API_KEY.to_owned()],
            ids: Ids::All,
            settle_delay: Duration::from_millis(10),
            mix: Vec::new(),
            seed: 0,
            receipts: false,
            heartbeat: Some(Duration::from_secs(15)),
            max_age: None,
            open_delay: Duration::ZERO,
            max_streams: None,
            refuse_commands: None,
            refuse_streams: None,
        }
    }
}

/// Which frames carry an `id:`. Mapier's documentation says both "all" and "none".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ids {
    /// Every frame.
    All,
    /// Every second frame.
    Some,
    /// No frame.
    None,
}
