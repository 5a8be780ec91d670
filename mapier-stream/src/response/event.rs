use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use sse_wire::EventTooLarge;

use super::{Delivery, OwnedDelivery};
use crate::{Cause, Gap};

/// What a [`ResponseStream`](crate::ResponseStream) reports. `F` is the frame: a [`Delivery`] or
/// an [`OwnedDelivery`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ResponseEvent<F> {
    /// An event of the account, once, from whichever lane had it first.
    Frame(F),
    /// A lane has connected.
    LaneUp {
        /// Which lane, from 0.
        lane: usize,
        /// How many lanes are up now.
        lanes_up: usize,
    },
    /// A lane has dropped or failed to connect. While another is up, nothing is lost.
    LaneDown(Box<LaneDown>),
    /// No lane is known to have been up in this time, so events may be lost. Mapier never sends
    /// them again.
    ///
    /// A gap is reported once it is over and certain. If a lane had died in silence, that is only
    /// when a timeout shows it.
    Gap(Gap),
    /// An event was over the size limit, and was passed over.
    Skipped(EventTooLarge),
}

/// A [`ResponseEvent`] that borrows nothing, as the `Stream` implementation gives it.
pub type OwnedResponseEvent = ResponseEvent<OwnedDelivery>;

impl<F> ResponseEvent<F> {
    /// The frame, if this is one.
    pub fn frame(self) -> Option<F> {
        match self {
            Self::Frame(frame) => Some(frame),
            _ => None,
        }
    }
}

impl ResponseEvent<Delivery<'_>> {
    /// Copies the frame, if this is one, so that the event outlives the next call to the stream.
    pub fn into_owned(self) -> OwnedResponseEvent {
        match self {
            Self::Frame(frame) => ResponseEvent::Frame(frame.into_owned()),
            Self::LaneUp { lane, lanes_up } => ResponseEvent::LaneUp { lane, lanes_up },
            Self::LaneDown(down) => ResponseEvent::LaneDown(down),
            Self::Gap(gap) => ResponseEvent::Gap(gap),
            Self::Skipped(error) => ResponseEvent::Skipped(error),
        }
    }
}

/// A lane's drop or failed attempt. `Display` says what it means for the account.
///
/// ```
/// # use {mapier_sandbox::{API_KEY, CONVERSATION, Sandbox}, mapier_stream::*};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = Sandbox::start().await?;
/// sandbox.configure(|settings| settings.line = mapier_sandbox::Line::Away);
/// let mut stream = ResponseStream::start(&Account::new(&sandbox.url(), API_KEY)?)?;
/// let ResponseEvent::LaneDown(down) = stream.next().await? else { panic!("it connected") };
/// assert_eq!(down.reason(), "the account's Mac connector is away (HTTP 404)");
/// # Ok(()) }
/// ```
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
                let other_cause = if is_certain {
                    ""
                } else {
                    ", or MAPIER_BASE_URL is wrong"
                };
                format!("the account's Mac connector is away (HTTP 404){other_cause}")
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
