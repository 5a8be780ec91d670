use std::fmt;

use serde::{Deserialize, Serialize};

/// What became of a command. `Done` and `NotDone` are said only on proof.
///
/// There is no `is_ok` and no conversion to `bool`: either would fold `Unknown` into one of the
/// other two. Match all three.
///
/// ```
/// # use mapier_types::{Status, Verdict};
/// let next_step = match Status::from("a_status_of_the_future").verdict() {
///     Verdict::Done => "nothing",
///     Verdict::NotDone => "send it again",
///     Verdict::Unknown => "ask a person",
/// };
/// assert_eq!(next_step, "ask a person");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[must_use = "the command may have failed, or its outcome may be unknown"]
pub enum Verdict {
    /// The command took effect. For a message that means accepted by iMessage, not delivered.
    Done,
    /// The command did not happen: nothing was sent or changed.
    NotDone,
    /// The command may have happened. Sending it again under another key could send it twice.
    Unknown,
}

impl Verdict {
    /// The name used in JSON: `done`, `not_done` or `unknown`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::NotDone => "not_done",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotDone => "not done",
            Self::Done | Self::Unknown => self.as_str(),
        })
    }
}

/// Whether sending a command again is safe, and whether it can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RetryAdvice {
    /// It did not happen, and the cause is temporary. Retry once the line is back.
    Worthwhile,
    /// It did not happen, and Mapier's documentation does not say whether the cause is temporary.
    CannotTell,
    /// Somebody stopped it on purpose. Retry only if a person decides to.
    NotAutomatically,
    /// It did not happen, and the same request would fail in the same way.
    Futile,
    /// It happened or may have: a retry could send it twice.
    Never,
}
