//! What a restarted process needs in order to go on.

use serde::{Deserialize, Serialize};

use crate::machine::{SavedFeed, SavedPoints, SavedPosition};

/// A reader's position in a stream, and its subscriptions. It holds no secret.
///
/// Take one with [`MetasysStream::checkpoint`](crate::MetasysStream::checkpoint), store it with
/// serde, and give it to [`Builder::resume`](crate::Builder::resume). The default is that of a
/// reader who has not begun.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub(crate) format: Format,
    #[serde(rename = "place")]
    pub(crate) position: SavedPosition,
    pub(crate) points: SavedPoints,
    pub(crate) feeds: Vec<SavedFeed>,
    pub(crate) deletions: Vec<String>,
    pub(crate) next_handle: u64,
}

/// A checkpoint in a later format fails to load, instead of being misread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Format {
    #[default]
    #[serde(rename = "metasys-stream/1")]
    First,
}
