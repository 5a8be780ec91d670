use std::fmt;
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};

use crate::entry::AccountRecord;
use crate::ledger::items::{Content, Kind};
use crate::{Entry, Error, Frame, Gap};

/// How many events a subscriber may fall behind before it misses some.
const CAPACITY: usize = 8192;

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
    /// Sending has paused, or is paused for another cause. Only lane events have it.
    #[non_exhaustive]
    Paused {
        /// Why.
        cause: String,
    },
    /// Sending goes on. Only lane events have it.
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

/// Live events. They are not stored: to lose none to a restart, use a [`Queue`](crate::Queue).
///
/// A frame that some queue of the account takes comes here once it is stored.
///
/// A slow subscriber holds up nothing. Past 8,192 unread events it gets [`Event::Lagged`].
#[derive(Debug)]
pub struct Events(broadcast::Receiver<Event>);

impl Events {
    /// The next event, or `None` once the client has stopped.
    ///
    /// # Cancel safety
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(RecvError::Lagged(missed)) => Some(Event::Lagged { missed }),
            Err(RecvError::Closed) => None,
        }
    }
}

/// The sending side of [`Events`]. It takes no memory until somebody subscribes.
#[derive(Debug, Default)]
pub(crate) struct Broadcast {
    sender: Option<broadcast::Sender<Event>>,
    is_closed: bool,
}

impl Broadcast {
    pub(crate) fn subscribe(&mut self) -> Events {
        if self.is_closed {
            return Events(broadcast::channel(1).1);
        }
        Events(
            self.sender
                .get_or_insert_with(|| broadcast::Sender::new(CAPACITY))
                .subscribe(),
        )
    }

    pub(crate) fn has_subscribers(&self) -> bool {
        self.sender
            .as_ref()
            .is_some_and(|sender| sender.receiver_count() > 0)
    }

    pub(crate) fn send(&self, event: Event) {
        if let Some(sender) = &self.sender {
            sender.send(event).ok();
        }
    }
}

/// Those who want everything that this client hears, and those who want only the state of the lanes.
#[derive(Debug, Default)]
pub(crate) struct Subscribers {
    pub(crate) everything: Broadcast,
    pub(crate) lanes: Broadcast,
}

impl Subscribers {
    pub(crate) fn tell_all(&self, event: Event) {
        self.lanes.send(event.clone());
        self.everything.send(event);
    }

    pub(crate) fn has_any(&self) -> bool {
        self.everything.has_subscribers() || self.lanes.has_subscribers()
    }

    pub(crate) fn close(&mut self) {
        for broadcast in [&mut self.everything, &mut self.lanes] {
            (broadcast.sender, broadcast.is_closed) = (None, true);
        }
    }
}
