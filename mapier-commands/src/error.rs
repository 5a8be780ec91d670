//! The errors of a client.

mod ledger;

use std::time::Duration;

pub use self::ledger::{LedgerError, LedgerErrorKind};
use crate::{ConfigError, ResponseError, RetryAdvice};

/// Why a call did nothing. A command that fails is no error: it has a [`Verdict`](crate::Verdict).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Mapier does not accept the API key.
    #[error("Mapier rejected the API key (HTTP 401); check MAPIER_API_KEY, then start again")]
    Unauthenticated,
    /// No lane came up in time. The client keeps trying.
    #[error("the response stream is not open ({cause}); check MAPIER_BASE_URL and the network")]
    #[non_exhaustive]
    StreamDown {
        /// Why the last try failed.
        cause: String,
    },
    /// The response stream has ended for good, and the client with it.
    #[error("the response stream has ended")]
    #[non_exhaustive]
    StreamEnded {
        /// What ended it, with all its causes on one line.
        cause: String,
        /// The same, as an error.
        source: ResponseError,
    },
    /// The client was told to stop.
    #[error("the client has been shut down; connect a new one")]
    ShutDown,
    /// The text cannot be an idempotency key.
    #[error("the key {problem}; use 1 to 255 bytes of printable text")]
    #[non_exhaustive]
    InvalidKey {
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The command is larger than the ledger takes.
    #[error("the command's body is larger than {limit} bytes; send less")]
    #[non_exhaustive]
    TooLarge {
        /// The most bytes in a body.
        limit: usize,
    },
    /// The key belongs to another command, which may have been sent. This one was not.
    #[error(
        "the key {key:?} was used for a different command, so this one was not sent; give it a key of its own"
    )]
    #[non_exhaustive]
    BodyDiffers {
        /// The idempotency key.
        key: String,
    },
    /// The ledger holds the key for what may or may not be the same account.
    #[error(
        "the ledger holds the key {key:?} under other credentials for this URL, so nothing was sent. \
         If it is the same account, set MAPIER_ACCOUNT={account}; if not, give this account a ledger of its own"
    )]
    #[non_exhaustive]
    OtherAccount {
        /// The idempotency key.
        key: String,
        /// The name of the account that holds it.
        account: String,
    },
    /// The ledger does not hold this key.
    #[error(
        "the ledger has no command with the key {key:?}; check the key, or send the command instead"
    )]
    #[non_exhaustive]
    NoSuchKey {
        /// The idempotency key.
        key: String,
    },
    /// A retry could send twice, or cannot help.
    #[error("the command {key:?} was not retried: {}", match advice {
        RetryAdvice::Futile => "it would fail in the same way; correct it and send it under a new key",
        _ => "it was or may have been sent, and a retry could send it twice",
    })]
    #[non_exhaustive]
    RetryRefused {
        /// The idempotency key.
        key: String,
        /// [`RetryAdvice::Never`] or [`RetryAdvice::Futile`].
        advice: RetryAdvice,
    },
    /// A retry by key alone needs the body, which the ledger has erased.
    #[error(
        "the ledger no longer has the body of {key:?}; retry it with its text, as `mapier send --retry` does"
    )]
    #[non_exhaustive]
    BodyErased {
        /// The idempotency key.
        key: String,
    },
    /// Only an unknown verdict can be resolved.
    #[error(
        "the command {key:?} is not unknown, so there is nothing to resolve; if it is still open, let it end or cancel it first"
    )]
    #[non_exhaustive]
    NotUnknown {
        /// The idempotency key.
        key: String,
    },
    /// Mapier may still carry the command out, so it cannot be called not done.
    #[error(
        "Mapier may still send the command {key:?}; resolve it as not done in {} s", wait.as_secs() + 1
    )]
    #[non_exhaustive]
    TooSoonToResolve {
        /// The idempotency key.
        key: String,
        /// How long until it can be.
        wait: Duration,
    },
    /// The text cannot name a batch.
    #[error("a batch's name must be 1 to 255 bytes of printable text, with no space at either end")]
    InvalidBatchName,
    /// The text is no JSON Pointer.
    #[error(
        "a queue is ordered by a JSON Pointer, which starts with a slash, such as /conversationId"
    )]
    InvalidPointer,
    /// A setting of the account cannot work.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The ledger cannot be used.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

impl From<ResponseError> for Error {
    fn from(error: ResponseError) -> Self {
        match error {
            ResponseError::Unauthenticated => Self::Unauthenticated,
            source => Self::StreamEnded {
                cause: describe(&source),
                source,
            },
        }
    }
}

/// An error and its causes on one line, for a [`Reason`](crate::Reason) or an event to keep.
pub(crate) fn describe(error: &dyn std::error::Error) -> String {
    let causes: Vec<_> = std::iter::successors(error.source(), |cause| cause.source())
        .map(ToString::to_string)
        .collect();
    if causes.is_empty() {
        error.to_string()
    } else {
        format!("{error} ({})", causes.join(": "))
    }
}
