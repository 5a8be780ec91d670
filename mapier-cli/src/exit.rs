//! The exit statuses.

/// In rising order, because a batch exits with the highest of its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    NotDone = 3,
    Unknown = 4,
}

impl Exit {
    pub(crate) fn of_error(error: &anyhow::Error) -> Self {
        if error.is::<Usage>() {
            Self::Usage
        } else {
            Self::Error
        }
    }
}

/// Wrong usage that the argument parser cannot detect. It gives exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(pub(crate) String);
