//! What a client hears: live events, and the events that a durable queue stores.

mod live;

use std::fmt;
use std::sync::Arc;

pub use self::live::Events;
pub(crate) use self::live::Subscribers;
use crate::entry::AccountRecord;
use crate::ledger::items::{Content, Kind};
use crate::{Entry, Error, Frame, Gap};

/// Something that happened on this client's response stream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// An inbound message, a receipt, a settlement or a frame of unknown name.
    #[non_exhaustive]
    Frame {
        /// The frame.
        frame: Arc<Frame<'static>>,
        /// Its own `id:`, if it had one.
        id: Option<String>,
    },
    /// A connection has opened.
    #[non_exhaustive]
    LaneUp {
        /// Which, from 0.
        lane: usize,
    },
    /// A connection has closed or failed to open. That is normal, and it is replaced.
    #[non_exhaustive]
    LaneDown {
        /// Which, from 0.
        lane: usize,
        /// Why.
        cause: String,
    },
    /// Events may have been lost.
    Gap(Gap),
    /// Sending has paused, or is paused for another cause. Only `Client::lane_events` yields this.
    #[non_exhaustive]
    Paused {
        /// Why.
        cause: String,
    },
    /// Sending goes on. Only `Client::lane_events` yields this.
    Resumed,
    /// A frame is too large or cannot be decoded.
    #[non_exhaustive]
    Skipped {
        /// Why.
        cause: String,
        /// The frame as it came, unless it was too large. Lane events leave it out.
        event: Option<StoredEvent>,
    },
    /// This subscriber fell behind, and the oldest events were dropped for it.
    #[non_exhaustive]
    Lagged {
        /// How many.
        missed: u64,
    },
    /// The stream has ended for good. This is the last event.
    Ended(Error),
}

/// An event of any name, as the stream gave it. [`Frame::decode`](crate::Frame::decode) types it.
#[derive(Clone)]
pub struct StoredEvent(pub(crate) Content);

impl StoredEvent {
    /// The event's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its own `id:`, if it had one.
    pub fn id(&self) -> Option<&str> {
        self.0.frame_id.as_deref()
    }

    /// Its data, which should be JSON, but is kept whatever it is.
    pub fn data(&self) -> &str {
        &self.0.data
    }
}

/// Leaves out the data, which may hold a message's text.
impl fmt::Debug for StoredEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredEvent")
            .field("name", &self.name())
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}

/// Something that happened to an account. See [`Subscription::activity`](crate::Subscription::activity).
#[derive(Clone, Debug)]
pub enum Activity {
    /// An event of Mapier's stream.
    Event(StoredEvent),
    /// A command got a verdict, from a settlement or otherwise.
    Verdict(Entry),
    /// Events of this time may be missing.
    Gap(Gap),
}

impl Activity {
    pub(crate) fn decode(content: &Content, account: &Arc<AccountRecord>) -> Option<Self> {
        Some(match content.kind {
            Kind::Event => Self::Event(StoredEvent(content.clone())),
            Kind::Verdict => {
                let record = serde_json::from_str(&content.data).ok()?;
                Self::Verdict(Entry::new(Arc::new(record), account))
            }
            Kind::Gap => Self::Gap(serde_json::from_str(&content.data).ok()?),
        })
    }
}
