//! Why a command has its verdict.

use std::fmt;

use mapier_stream::Gap;
use serde::{Deserialize, Serialize};

/// Why a command has its verdict, where no settlement says.
///
/// A reason is not a verdict: several go with both "not done" and "unknown".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Mapier rejected the API key.
    Unauthenticated,
    /// Mapier refused the POST.
    #[non_exhaustive]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The start of the reply's body.
        body: String,
    },
    /// Mapier refused a resend, after an attempt that may have been queued.
    #[non_exhaustive]
    ResendRefused {
        /// The refusal.
        refusal: Box<Reason>,
    },
    /// No lane came up in time, so a settlement could not have been heard.
    #[non_exhaustive]
    NoStream {
        /// Why the last try to open one failed.
        cause: String,
    },
    /// No POST got a `202` before time ran out.
    #[non_exhaustive]
    NotAccepted {
        /// What became of the last one.
        cause: String,
    },
    /// It waited for its first attempt while the line sent nothing, for too long.
    Stale,
    /// Its send-by time passed before Mapier had queued it.
    TooLate,
    /// An operator cancelled it before Mapier had queued it.
    Cancelled,
    /// The verdict is an operator's finding, not Mapier's word.
    #[non_exhaustive]
    Resolved {
        /// What the operator wrote.
        note: String,
    },
    /// It was a retry, and a late frame said that the original may have happened.
    OriginalMayHaveHappened,
    /// It was never queued, and its key has since been given to another command.
    Replaced,
    /// It was queued, and no settlement came in time.
    #[non_exhaustive]
    NoSettlement {
        /// The first time since its first attempt when every lane of every worker was down.
        gap: Option<Gap>,
    },
    /// The response stream ended for good.
    #[non_exhaustive]
    StreamEnded {
        /// What ended it.
        cause: String,
    },
    /// The client stopped first. The entry stays open for the next client on this ledger.
    ShutDown,
    /// The details were pruned.
    Pruned,
    /// Its entry was damaged when the ledger was upgraded.
    Unreadable,
}

impl Reason {
    /// Whether the next command would be refused for the same cause.
    pub(crate) fn is_of_account(&self) -> bool {
        match self {
            Self::Unauthenticated
            | Self::Refused {
                status: 300..400 | 403 | 407,
                ..
            } => true,
            Self::Refused { status: 404, body } => body.contains("no_connector"),
            _ => false,
        }
    }

    /// Whether somebody decided this, so that only an explicit retry may send the command.
    pub(crate) fn is_deliberate(&self) -> bool {
        matches!(
            self,
            Self::TooLate | Self::Cancelled | Self::Resolved { .. }
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unauthenticated => {
                f.write_str("Mapier rejected the API key (HTTP 401); check MAPIER_API_KEY")
            }
            Self::Refused { status, body } if body.is_empty() => {
                write!(f, "Mapier refused it (HTTP {status})")
            }
            Self::Refused { status, body } => {
                write!(f, "Mapier refused it (HTTP {status}): {body}")
            }
            Self::ResendRefused { refusal } => write!(
                f,
                "an earlier attempt may have gone out, and its reply was lost; on the resend, {refusal}"
            ),
            Self::NoStream { cause } => {
                write!(f, "the response stream did not open in time: {cause}")
            }
            Self::NotAccepted { cause } => write!(f, "no 202 came in time: {cause}"),
            Self::Stale => f.write_str("it waited too long for its first attempt"),
            Self::TooLate => f.write_str("its send-by time passed"),
            Self::Cancelled => f.write_str("it was cancelled"),
            Self::Resolved { note } => write!(f, "by an operator's finding: {note}"),
            Self::Unreadable => f.write_str("its entry in the ledger was damaged"),
            Self::OriginalMayHaveHappened => {
                f.write_str("the command that it retries may have happened after all")
            }
            Self::Replaced => {
                f.write_str("it was never queued, and its key now belongs to another command")
            }
            Self::NoSettlement { gap: None } => f.write_str("no settlement came in time"),
            Self::NoSettlement { gap: Some(gap) } => write!(f, "no settlement came in time; {gap}"),
            Self::StreamEnded { cause } => write!(f, "the response stream ended: {cause}"),
            Self::ShutDown => f.write_str("the client was shut down while it was open"),
            Self::Pruned => f.write_str("its details were pruned from the ledger"),
        }
    }
}
