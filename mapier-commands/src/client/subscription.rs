//! The description of a durable queue.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::entry::AccountRecord;
use crate::ledger::items::Content;
use crate::ledger::subscriptions::{QueueSpec, Source};
use crate::{Activity, Entry, Error, InboundMessage, StoredEvent};

/// What a durable [`Queue`](crate::Queue) holds, and how its items are leased.
///
/// A subscription is written in the ledger. From then on every worker of the account stores for
/// it, and all who subscribe to it share its items. Events are stored until no subscriber has run
/// for 24 hours; verdicts until [`Queue::unsubscribe`](crate::Queue::unsubscribe).
///
/// ```
#[doc = example_setup!()]
/// let receipts = Subscription::events("receipts").only(["receipt"]).max_tries(5);
/// let mut queue = client.subscribe(&receipts).await?;
/// # client.ready().await?;
/// # sandbox.inbound(CONVERSATION, "Hello");
/// # sandbox.emit("receipt", "{}");
/// let event = queue.next().await?;
/// assert_eq!(event.name(), "receipt");
/// event.ack().await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Subscription<T> {
    pub(crate) spec: QueueSpec,
    pub(crate) lease: Duration,
    pub(crate) max_tries: Option<u32>,
    pub(crate) decode: fn(&Content, &Arc<AccountRecord>) -> Option<T>,
}

impl Subscription<InboundMessage<'static>> {
    /// Inbound messages, each stored once by its `externalId`, and parked after 10 tries.
    pub fn inbox() -> Self {
        Self::new(QueueSpec::new("inbox", Source::Messages), |content, _| {
            InboundMessage::decode(&content.data)
                .ok()
                .map(InboundMessage::into_owned)
        })
        .max_tries(10)
    }

    /// Keeps in order the messages that have one value at this JSON Pointer, such as a conversation's
    /// id: one of them is out at a time, across all workers and through retries.
    ///
    /// A message that is parked no longer holds up the rest. One that lacks the value, or was stored
    /// before the first subscriber asked for this, is in no order.
    ///
    /// ```
    #[doc = example_setup!()]
    /// let mut inbox = client.subscribe(&Subscription::inbox().order_by("/conversationId")).await?;
    /// # client.ready().await?;
    /// let [first, _second, other] = ["ann", "ann", "bob"].map(|from| sandbox.inbound(from, "Hello"));
    /// let held = inbox.next().await?;
    /// assert_eq!(held.external_id(), Some(&*first));
    /// assert_eq!(inbox.next().await?.external_id(), Some(&*other));
    /// # Ok(()) }
    /// ```
    pub fn order_by(mut self, pointer: &str) -> Self {
        self.spec.order_by = Some(pointer.to_owned());
        self
    }
}

impl Subscription<Entry> {
    /// Every verdict of the account, late and replaced ones too.
    pub fn verdicts() -> Self {
        Self::new(QueueSpec::verdicts(), |content, account| {
            serde_json::from_str(&content.data)
                .ok()
                .map(|record| Entry::new(Arc::new(record), account))
        })
    }
}

impl Subscription<StoredEvent> {
    /// Every event of the stream, in a queue with this name.
    pub fn events(name: &str) -> Self {
        // Hashed, because a caller may name a queue after a URL with a secret in it.
        let queue = format!("events-{}", crate::key::digest(&[name]));
        Self::new(
            QueueSpec::new(&queue, Source::Events(None)),
            |content, _| Some(StoredEvent(content.clone())),
        )
    }

    /// Keeps in order the events that have one value at this JSON Pointer, as the inbox can.
    pub fn order_by(mut self, pointer: &str) -> Self {
        self.spec.order_by = Some(pointer.to_owned());
        self
    }

    /// Stores only the events with these names.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.source = Source::Events(Some(names.into_iter().map(Into::into).collect()));
        self
    }
}

impl Subscription<Activity> {
    /// Every event of the stream, every verdict and every gap, in a queue with this name. A gap that
    /// several workers see is stored once.
    pub fn activity(name: &str) -> Self {
        let queue = format!("activity-{}", crate::key::digest(&[name]));
        Self::new(QueueSpec::new(&queue, Source::Activity), Activity::decode)
    }

    /// The queue from which the [`EventLog`](crate::EventLog) is written. Give it to
    /// [`ClientBuilder::subscribe`](crate::ClientBuilder::subscribe), so that the log starts with
    /// the client's first frame.
    pub fn event_log(retain: Duration) -> Self {
        let mut subscription = Self::activity("").lapse_after(retain);
        subscription.spec.queue = crate::ledger::event_log::QUEUE.into();
        subscription
    }

    /// Keeps in order the events that have one value at this JSON Pointer, as the inbox can. A
    /// verdict's value is the id of its conversation.
    pub fn order_by(mut self, pointer: &str) -> Self {
        self.spec.order_by = Some(pointer.to_owned());
        self
    }

    /// How long items are still stored after the last subscriber has stopped; 24 hours by default.
    /// If that one was killed, it is up to a minute longer.
    pub fn lapse_after(mut self, grace: Duration) -> Self {
        self.spec.grace = grace;
        self
    }
}

impl<T> Subscription<T> {
    fn new(spec: QueueSpec, decode: fn(&Content, &Arc<AccountRecord>) -> Option<T>) -> Self {
        Self {
            spec,
            lease: Duration::from_secs(60),
            max_tries: None,
            decode,
        }
    }

    pub(super) fn checked_spec(&self) -> Result<&QueueSpec, Error> {
        match &self.spec.order_by {
            Some(pointer) if !pointer.starts_with('/') => Err(Error::InvalidPointer),
            _ => Ok(&self.spec),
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
            spec: self.spec.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("topic", &self.spec)
            .field("lease", &self.lease)
            .field("max_tries", &self.max_tries)
            .finish_non_exhaustive()
    }
}
