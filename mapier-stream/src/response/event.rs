use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use mapier_types::{DecodeError, Frame};
use sse_wire::EventTooLarge;

use crate::Cause;

/// What a [`ResponseStream`](crate::ResponseStream) has to tell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ResponseEvent<'a> {
    /// An event of the account, once, from whichever lane had it first.
    Frame(Delivery<'a>),
    /// A lane has connected.
    LaneUp {
        /// Which lane, from 0.
        lane: usize,
        /// How many lanes are up now.
        lanes_up: usize,
    },
    /// A lane has dropped or failed to connect. While another is up, nothing is lost.
    LaneDown(Box<LaneDown>),
    /// Events may have been lost. Mapier never sends them again.
    Gap(Gap),
    /// An event was over the size limit, and was passed over.
    Skipped(EventTooLarge),
}

/// One frame, not yet decoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Delivery<'a> {
    name: &'a str,
    id: &'a str,
    data: &'a str,
}

impl<'a> Delivery<'a> {
    /// A frame with this name, id and data. An empty id means none.
    pub const fn new(name: &'a str, id: &'a str, data: &'a str) -> Self {
        Self { name, id, data }
    }

    /// The event's name, such as `command` or `message`.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The frame's own `id`, if it has one.
    pub fn id(&self) -> Option<&'a str> {
        Some(self.id).filter(|id| !id.is_empty())
    }

    /// The data as it came, which should be JSON.
    pub fn data(&self) -> &'a str {
        self.data
    }

    /// Decodes the frame, borrowing from it.
    ///
    /// # Errors
    /// Fails if the data is malformed. That concerns this frame alone: keep reading.
    #[inline]
    pub fn decode(&self) -> Result<Frame<'a>, DecodeError> {
        Frame::decode(self.name, self.data)
    }
}

/// Leaves out the data, which may hold a message's text.
impl fmt::Debug for Delivery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("name", &self.name)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// A time in which no lane is known to have been up.
///
/// It is reported once it is over and certain. If a lane had died in silence, that is only when
/// a timeout shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// When the last byte before it came. What was [in flight](crate::lanes::IN_FLIGHT) then may be
    /// lost too.
    pub start: Timestamp,
    /// When a lane was up again.
    pub end: Timestamp,
}

impl Gap {
    /// How long it lasted.
    pub fn duration(&self) -> Duration {
        self.end.duration_since(self.start).unsigned_abs()
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, end } = self;
        write!(
            f,
            "a gap of {:.1?}, from {start:.3} to {end:.3}: no lane is known to have been up, so events may be lost",
            self.duration()
        )
    }
}

/// A lane's drop or failed attempt. `Display` says what it means for the account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LaneDown {
    /// Which lane, from 0.
    pub lane: usize,
    /// Why.
    pub cause: Cause,
    /// The least wait before this lane's next attempt.
    pub retry_in: Duration,
    /// What the server asked for, if a `Retry-After` holds back the lanes. Another lane may have
    /// got it earlier. It is obeyed for [15 minutes](crate::lanes::LONGEST_RETRY_AFTER) at most.
    pub retry_after: Option<Duration>,
    /// Whether the lane had been up, as opposed to failing to connect.
    pub was_up: bool,
    /// How many lanes are still up.
    pub lanes_up: usize,
    /// When any lane last carried a byte. With no lane up, a gap starts here.
    pub last_heard: Option<Timestamp>,
}

impl LaneDown {
    /// The cause, in terms of the account, and any `Retry-After` that keeps every lane down.
    pub fn reason(&self) -> String {
        let cause = self.describe_cause();
        match self.retry_after.filter(|_| self.lanes_up == 0) {
            Some(wait) => format!("{cause}; the server asked to wait {wait:.0?} (Retry-After)"),
            None => cause,
        }
    }

    fn describe_cause(&self) -> String {
        match self.cause.refusal() {
            Some(refusal) if refusal.status() == 404 => {
                let is_certain = refusal.excerpt().contains("no_connector");
                let doubt = if is_certain {
                    ""
                } else {
                    ", or MAPIER_BASE_URL is wrong"
                };
                format!("the account's Mac connector is away (HTTP 404){doubt}")
            }
            Some(refusal) if self.lanes_up > 0 => format!("a spare lane was refused: {refusal}"),
            _ => self.cause.to_string(),
        }
    }
}

impl fmt::Display for LaneDown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason())?;
        match self.lanes_up {
            0 => f.write_str("; no lane is up")?,
            1 => f.write_str("; running on one lane")?,
            lanes => write!(f, "; running on {lanes} lanes")?,
        }
        write!(f, ", trying again in {:.1}s", self.retry_in.as_secs_f64())
    }
}

/// Why a [`ResponseStream`](crate::ResponseStream) has stopped for good.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ResponseError {
    /// HTTP 401.
    #[error("Mapier rejected the API key (HTTP 401); check MAPIER_API_KEY, then start again")]
    Unauthenticated,
    /// The stream has never been open, and the reply points to a wrong setting.
    #[error("Mapier's response stream cannot be opened; check MAPIER_BASE_URL and any proxy")]
    Failed(#[source] Box<Cause>),
    /// The task that reads the lanes is gone.
    #[error("the runtime of the response stream has shut down; start a new stream")]
    RuntimeGone,
}
