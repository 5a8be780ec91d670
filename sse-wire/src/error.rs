//! The error of `EventReader` and `EventStream`.

use crate::EventTooLarge;

/// An error of an adapter, whose source fails with `E`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError<E> {
    /// The source failed. No input is lost, so you can read on if the error is temporary.
    #[error("the event stream could not be read")]
    Source(#[source] E),
    /// An event was over the size limit. Read on to skip it.
    #[error(transparent)]
    TooLarge(#[from] EventTooLarge),
    /// The source ended in the middle of a frame, which is dropped. Nothing follows.
    #[error(
        "the event stream ended in the middle of an event, so it is incomplete; request it again"
    )]
    Truncated,
}
