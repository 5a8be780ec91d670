//! One leased item of a durable queue, and the ways to end its lease.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use jiff::Timestamp;
use mapier_stream::{Backoff, Exponential};

use super::lease_writer::LeaseWriter;
use crate::ledger::items::{Item, LeaseUpdate};
use crate::worker::DeliveryGuard;
use crate::{Client, Command, Error, Handle, InboundMessage, LedgerError};

/// How long the item of a dropped delivery waits before it is offered again.
const REDELIVERY: Exponential = Exponential::new(Duration::from_secs(1), Duration::from_secs(60));

/// An item of a [`Queue`](crate::Queue), leased to this worker. It derefs to the item.
///
/// Dropping it gives the item back, to be offered again after a pause that grows with each try.
///
/// ```
#[doc = example_setup!()]
/// let mut inbox = client.inbox().await?;
/// # client.ready().await?;
/// # sandbox.inbound(CONVERSATION, "Hello");
/// let message = inbox.next().await?;
/// message.retry_after(Duration::from_millis(10)).await?;
///
/// let again = inbox.next().await?;
/// assert_eq!(again.tries(), 2);
/// again.ack().await?;
/// # Ok(()) }
/// ```
#[must_use = "an item that is not acknowledged is offered again"]
pub struct Delivery<T> {
    value: T,
    leased: LeasedItem,
    client: Client,
}

impl<T> Delivery<T> {
    pub(super) fn new(value: T, leased: LeasedItem, client: Client) -> Self {
        Self {
            value,
            leased,
            client,
        }
    }

    /// `evt_` and 32 hexadecimal digits: the same on every try, in every worker.
    pub fn id(&self) -> &str {
        &self.leased.item.event_id
    }

    /// How often the item has been delivered, this time included.
    pub fn tries(&self) -> u32 {
        self.leased.item.tries
    }

    /// When the item was stored.
    pub fn stored_at(&self) -> Timestamp {
        self.leased.item.stored_at.into()
    }

    /// Ends the item and erases its content. Returns `false` if the lease had been lost, so that
    /// another worker may have handled it too.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written now. The acknowledgement is written when it can be.
    pub async fn ack(self) -> Result<bool, LedgerError> {
        self.leased.end(LeaseUpdate::Acknowledge).await
    }

    /// Gives the item back, to be offered again after `delay`. Returns whether the lease was still held.
    ///
    /// # Errors
    /// As for [`ack`](Self::ack).
    pub async fn retry_after(self, delay: Duration) -> Result<bool, LedgerError> {
        self.leased.end(LeaseUpdate::RetryAfter(delay)).await
    }

    /// The same as [`retry_after`](Self::retry_after), and takes the item out of its
    /// [order](crate::Subscription::order_by), so that those behind it go on.
    ///
    /// # Errors
    /// As for [`ack`](Self::ack).
    pub async fn step_aside(self, delay: Duration) -> Result<bool, LedgerError> {
        self.leased.end(LeaseUpdate::StepAside(delay)).await
    }

    /// Gives back an item that was not tried, so that this delivery does not count in its
    /// [`tries`](Self::tries). It is offered again after those that are due now.
    ///
    /// # Errors
    /// As for [`ack`](Self::ack).
    pub async fn give_back(self) -> Result<bool, LedgerError> {
        self.leased.end(LeaseUpdate::GiveBack).await
    }

    /// Starts the lease afresh. Returns `false` if the item has been offered to another.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub fn renew(&self) -> impl Future<Output = Result<bool, LedgerError>> + use<T> {
        self.leased.update(LeaseUpdate::Renew(self.leased.term))
    }
}

impl Delivery<InboundMessage<'static>> {
    /// Answers the message, once, however often it is delivered. See [`Client::reply`].
    ///
    /// ```
    #[doc = example_setup!()]
    /// let mut inbox = client.inbox().await?;
    /// # client.ready().await?;
    /// # sandbox.inbound(CONVERSATION, "Are you open today?");
    /// let message = inbox.next().await?;
    /// let reply = message.reply(Command::text(CONVERSATION, "Yes, until 6.")).await?;
    /// message.ack().await?;
    /// assert_eq!(reply.settled().await?.verdict(), Verdict::Done);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`Client::send`].
    pub async fn reply(&self, command: Command) -> Result<Handle, Error> {
        self.reply_in_slot(0, command).await
    }

    /// A further reply: each slot is sent once. [`reply`](Self::reply) uses slot 0.
    ///
    /// # Errors
    /// As for [`Client::send`].
    pub async fn reply_in_slot(&self, slot: u32, command: Command) -> Result<Handle, Error> {
        self.client
            .reply(self.value.external_id().unwrap_or(self.id()), slot, command)
            .await
    }
}

impl<T> Deref for Delivery<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Delivery<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("id", &self.id())
            .field("tries", &self.tries())
            .field("item", &self.value)
            .finish_non_exhaustive()
    }
}

/// An item and its lease. Dropping it gives the item back.
pub(super) struct LeasedItem {
    pub(super) item: Item,
    pub(super) lease: i64,
    pub(super) term: Duration,
    pub(super) lease_writer: LeaseWriter,
    /// `None` once the lease has been ended.
    pub(super) guard: Option<DeliveryGuard>,
}

impl LeasedItem {
    async fn end(mut self, update: LeaseUpdate) -> Result<bool, LedgerError> {
        let answer = self.update(update);
        self.guard = None;
        answer.await
    }

    fn update(
        &self,
        update: LeaseUpdate,
    ) -> impl Future<Output = Result<bool, LedgerError>> + use<> {
        self.lease_writer.submit(self.item.row, self.lease, update)
    }
}

impl Drop for LeasedItem {
    fn drop(&mut self) {
        if self.guard.is_some() {
            let pause = REDELIVERY.delay(self.item.tries.saturating_sub(1), fastrand::f64());
            drop(self.update(LeaseUpdate::RetryAfter(pause)));
        }
    }
}
