use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::rules::accounts::AccountRecord;
use crate::rules::capture::{Source, Topic};
use crate::rules::items::Content;
use crate::{Entry, InboundMessage};

/// What a durable [`Queue`](crate::Queue) holds, and on what terms it lends.
///
/// A subscription is written in the ledger. From then on every worker of the account stores for
/// it, and all who subscribe to it share its items. Events are stored until no subscriber has run
/// for 24 hours; verdicts until [`Queue::unsubscribe`](crate::Queue::unsubscribe).
#[must_use]
pub struct Subscription<T> {
    pub(crate) topic: Topic,
    pub(crate) lease: Duration,
    pub(crate) max_tries: Option<u32>,
    pub(crate) decode: fn(&Content, &Arc<AccountRecord>) -> Option<T>,
}

impl Subscription<InboundMessage<'static>> {
    /// Inbound messages, each stored once by its `externalId`, and parked after 10 tries.
    pub fn inbox() -> Self {
        Self::new("inbox".to_owned(), Source::Messages, |content, _| {
            InboundMessage::decode(&content.data)
                .ok()
                .map(InboundMessage::into_owned)
        })
        .max_tries(10)
    }
}

impl Subscription<Entry> {
    /// Every verdict of the account, late and replaced ones too.
    pub fn verdicts() -> Self {
        Self::new(
            "verdicts".to_owned(),
            Source::Verdicts,
            |content, account| {
                serde_json::from_str(&content.data)
                    .ok()
                    .map(|record| Entry::new(Arc::new(record), account))
            },
        )
    }
}

impl Subscription<StoredEvent> {
    /// Every event of the stream, in a queue with this name.
    pub fn events(name: &str) -> Self {
        // Hashed, because a caller may name a queue after a URL with a secret in it.
        let queue = format!("events-{}", crate::key::digest(&[name]));
        Self::new(queue, Source::Events(None), |content, _| {
            Some(StoredEvent(content.clone()))
        })
    }

    /// Stores only the events with these names.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.topic.source = Source::Events(Some(names.into_iter().map(Into::into).collect()));
        self
    }
}

impl<T> Subscription<T> {
    fn new(
        queue: String,
        source: Source,
        decode: fn(&Content, &Arc<AccountRecord>) -> Option<T>,
    ) -> Self {
        Self {
            topic: Topic { queue, source },
            lease: Duration::from_secs(60),
            max_tries: None,
            decode,
        }
    }

    /// How long a delivery may be held before the item is offered again; 60 s by default.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Parks an item that has been delivered this many times without an acknowledgement.
    pub fn max_tries(self, max_tries: u32) -> Self {
        Self {
            max_tries: Some(max_tries.max(1)),
            ..self
        }
    }
}

impl<T> Clone for Subscription<T> {
    fn clone(&self) -> Self {
        Self {
            topic: self.topic.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("topic", &self.topic)
            .field("lease", &self.lease)
            .field("max_tries", &self.max_tries)
            .finish_non_exhaustive()
    }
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
