//! How the stand-in behaves until it is told otherwise.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::{API_KEY, Plan, Refusal, millis};

/// The settings of a [`Sandbox`](crate::Sandbox).
///
/// [`Control::configure`](crate::Control::configure) changes it while it runs. An open stream keeps
/// the heartbeat and the age limit that it started with.
///
/// ```
/// # use mapier_sandbox::*;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut settings = Settings::default();
/// settings.line_rate = Some(2.0);
/// settings.mix = vec![(9, Plan::succeed()), (1, Plan::settle("ambiguous"))];
/// let sandbox = Sandbox::start_with(Listen::default(), settings).await?;
/// sandbox.configure(|settings| settings.line = Line::Offline);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Settings {
    /// The keys of the one account; [`API_KEY`] by default. With none, any key is accepted.
    pub api_keys: Vec<String>,
    /// Which frames carry an `id:`.
    pub ids: Ids,
    /// Whether the line sends.
    pub line: Line,
    /// How many commands the line sends in a second, one after another; no limit by default.
    #[serde(deserialize_with = "rate")]
    pub line_rate: Option<f64>,
    /// How long a command may wait for the line before it settles as `expired`; 30 s by default.
    #[serde(with = "millis", rename = "expireAfterMs")]
    pub expire_after: Duration,
    /// How long a POST takes to be answered. Its command is queued when it arrives.
    #[serde(with = "millis", rename = "replyDelayMs")]
    pub reply_delay: Duration,
    /// The time from when the line has sent a command to its settlement; 10 ms by default.
    /// The line is free meanwhile.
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
    /// How many streams may be opened in any minute. One more gets a 429 with `Retry-After`.
    pub stream_budget: Option<u32>,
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
            line: Line::Online,
            line_rate: None,
            expire_after: Duration::from_secs(30),
            reply_delay: Duration::ZERO,
            settle_delay: Duration::from_millis(10),
            mix: Vec::new(),
            seed: 0,
            receipts: false,
            heartbeat: Some(Duration::from_secs(15)),
            max_age: None,
            open_delay: Duration::ZERO,
            max_streams: None,
            stream_budget: None,
            refuse_commands: None,
            refuse_streams: None,
        }
    }
}

fn rate<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match Option::deserialize(from)? {
        Some(rate) if rate <= 0.0 => Err(D::Error::custom("lineRate must be more than zero")),
        rate => Ok(rate),
    }
}

/// The state of the phone line. POSTs are accepted in every state, and a command that the line has
/// already taken settles as planned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    /// Commands are sent.
    Online,
    /// Nothing is sent: commands wait, and expire. Streams stay open.
    Offline,
    /// Commands fail with `outbound_paused`, those that were waiting too.
    Paused,
    /// The account's Mac is away. As `Offline`, but open streams are ended, and new ones get a 404.
    Away,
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
