//! What the machine reports for logs and metrics. The caller need not act on any of it.

use std::time::Duration;

use crate::{BoxError, InvalidVersion, Origin, Version};

/// Something worth a log line or a metric. It holds no header, and a payload only as far as the
/// error of a decoder or a reducer quotes it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Diagnostic {
    /// A pushed event showed that something before it is missing.
    #[error("the stream jumped from version {} to {}", .0.from, .0.to)]
    Gap(VersionGap),
    /// A pushed event was dropped, because its version had been passed.
    #[error("dropped an event at version {version}, which was already passed")]
    Duplicate {
        /// The event's name.
        name: String,
        /// The event's version.
        version: Version,
    },
    /// A snapshot gave no events, because it held nothing new, an event had overtaken it, or a
    /// trusted replay is awaited.
    #[error("a snapshot held nothing new")]
    StaleSnapshot,
    /// A snapshot was older than a version delivered before it was even requested.
    #[error(
        "the server answered with version {version}, though {watermark} was seen; it reads from a \
         replica that lags, or its versions began again without a new epoch"
    )]
    SnapshotBehind {
        /// The snapshot's version.
        version: Version,
        /// The version last delivered.
        watermark: Version,
    },
    /// An event or a snapshot came from an epoch that had been left.
    #[error(
        "version {version} is from an earlier epoch; if this recurs, check that snapshots and \
         events carry the same kind of version"
    )]
    EpochFlip {
        /// Its version.
        version: Version,
    },
    /// An event or a snapshot was delivered without the gate, for want of a usable version.
    #[error("{} has no usable version", if *.origin == Origin::Stream { "an event" } else { "a snapshot" })]
    InvalidVersion {
        /// [`Origin::Stream`] for an event, [`Origin::Poll`] for a snapshot.
        origin: Origin,
        /// What was found instead.
        #[source]
        error: InvalidVersion,
    },
    /// A frame could not be decoded, or was over the size limit.
    #[error("skipped a frame that could not be read")]
    BadFrame(#[source] BoxError),
    /// More events came during hydration than `buffer_limit` or `buffer_bytes` allows.
    #[error("too many events came before the first snapshot; polling again")]
    BufferOverflow,
    /// The reducer's `apply` failed or panicked.
    #[error("the reducer failed; polling")]
    ReducerFailed(#[source] BoxError),
    /// No event is applied to the state until a snapshot has repaired it.
    #[error("the state is suspended")]
    StateSuspended,
    /// The state follows events again.
    #[error("the state is repaired")]
    StateRepaired,
    /// Events went unread for too long, and the oldest are being dropped.
    #[error("events are not being read; dropping the oldest")]
    Lagged,
    /// A poll failed, and will be retried.
    #[error("a poll failed")]
    PollFailed(#[source] Failure),
    /// The server asked for a pause before the next poll.
    #[error("the server asked for no polls for {0:?}")]
    PollsHeld(Duration),
    /// A connection carried its first byte.
    #[error("the stream is established")]
    StreamEstablished,
    /// A connection ended or could not be made.
    #[error("the stream is down; trying again in {retry_in:.1?}")]
    StreamFailed {
        /// Why.
        #[source]
        failure: Failure,
        /// The time until the next attempt.
        retry_in: Duration,
    },
    /// The stream got a status that is not retried.
    #[error("the server refused the stream with HTTP {status}")]
    StreamRefused {
        /// The HTTP status.
        status: u16,
        /// Whether the stream had ever carried bytes.
        was_live: bool,
    },
    /// The stream keeps failing. Reported on entry, at a refusal and at each reminder.
    #[error(
        "the stream is degraded: {}; {}",
        .0.outage.describe(),
        if .0.polls_cover { "following by polling" } else { "events may be lost" }
    )]
    Degraded(Degradation),
    /// The stream works again.
    #[error("the stream has recovered after {after:.1?}")]
    Recovered {
        /// The last cause.
        outage: Outage,
        /// How long it was degraded.
        after: Duration,
    },
}

impl Diagnostic {
    /// Whether it also happens in normal operation, so that it is of interest only when debugging.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::Duplicate { .. }
                | Self::StaleSnapshot
                | Self::StreamEstablished
                | Self::StateSuspended
                | Self::StateRepaired
        )
    }
}

/// Two versions that were delivered in a row, with something missing between them.
#[derive(Debug, Clone, PartialEq)]
pub struct VersionGap {
    /// The version before the gap.
    pub from: Version,
    /// The version after it.
    pub to: Version,
    /// How it was detected.
    pub kind: GapKind,
}

/// How a [`VersionGap`] was detected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GapKind {
    /// A counter that should rise by one skipped a value.
    Sequence,
    /// The epoch changed.
    EpochChange,
}

/// Why a request or a connection failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The transport failed, with this error.
    #[error("the request failed")]
    Transport(#[source] BoxError),
    /// No response came in this time.
    #[error("no response within {0:?}")]
    TimedOut(Duration),
    /// The response had this status.
    #[error("HTTP {0}")]
    Status(u16),
    /// The stream's response had this content type.
    #[error("the server sent {0:?}, not an event stream")]
    NotAnEventStream(String),
    /// The stream was accepted, but no byte followed in this time.
    #[error("no byte followed the headers within {0:?}; a proxy may be buffering the stream")]
    NoFirstByte(Duration),
    /// The stream fell silent for this long.
    #[error("silent for {0:?}")]
    Stale(Duration),
    /// A snapshot was ahead of a silent stream whose replay is trusted, so the stream was closed.
    #[error("it has fallen behind, so a replay is requested")]
    Behind,
    /// The server ended the stream.
    #[error("the server ended it")]
    Ended,
    /// The snapshot could not be decoded.
    #[error("the snapshot could not be decoded")]
    BadSnapshot(#[source] BoxError),
}

/// A report on a degraded stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Degradation {
    /// The latest cause.
    pub outage: Outage,
    /// The status of the latest response that was not accepted, if that was the cause.
    pub status: Option<u16>,
    /// Whether the stream has ever carried bytes.
    pub was_live: bool,
    /// Whether polls still bring changes meanwhile.
    pub polls_cover: bool,
    /// Which report of this degradation it is, from 1.
    pub report: u32,
    /// How long it has lasted.
    pub elapsed: Duration,
}

/// The kind of trouble that a stream is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outage {
    /// A status that is not retried, or 204.
    Refused,
    /// Another status, or a wrong content type.
    Rejected,
    /// Accepted, but without a byte.
    Silent,
    /// Working, but never for long.
    Unstable,
    /// An error or a timeout.
    Unreachable,
}

impl Outage {
    fn describe(self) -> &'static str {
        match self {
            Self::Refused => "the server refuses it",
            Self::Rejected => "the server answers with something else",
            Self::Silent => "it carries no bytes, as when a proxy buffers it",
            Self::Unstable => "its connections end at once",
            Self::Unreachable => "the server cannot be reached",
        }
    }
}
