use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A span of time in which a stream may have lost events.
///
/// ```
/// # use {mapier_stream::Gap, std::time::Duration};
/// let json = r#"{"from":"2030-03-04T10:00:00Z","to":"2030-03-04T10:00:02.5Z"}"#;
/// let gap: Gap = serde_json::from_str(json)?;
/// assert_eq!(gap.duration(), Duration::from_millis(2500));
/// assert_eq!(serde_json::to_string(&gap)?, json);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The last sign of life before it. Events that were in flight then may be lost too.
    pub from: Timestamp,
    /// When a connection was open again, or when the gap was last seen to go on.
    pub to: Timestamp,
}

impl Gap {
    /// How long it lasted.
    pub fn duration(&self) -> Duration {
        self.to.duration_since(self.from).unsigned_abs()
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to } = self;
        write!(f, "the stream was down from {from:.3} to {to:.3}")
    }
}
