use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::delivery::Held;
use crate::ledger::job::{Answer, Kind, job};
use crate::ledger::txn::{PAGE, unreadable};
use crate::rules::capture::{self, Source};
use crate::rules::items::{self, Item, Lease};
use crate::{Client, Delivery, Error, LedgerError, Subscription};

/// How often an idle queue looks for leases that others took and let run out.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A durable queue in the ledger: the inbox, the feed of verdicts, or any events.
///
/// Each item goes to one subscriber at a time, and is offered again until it is acknowledged: after
/// its lease, when its [`Delivery`] is dropped, or as soon as its worker is found dead. So an item
/// can come twice, under the same [`id`](Delivery::id).
pub struct Queue<T> {
    client: Client,
    subscription: Subscription<T>,
    name: String,
    changes: watch::Receiver<()>,
    /// Items that are leased and not yet handed out, newest first.
    held: Vec<Held>,
    request: Option<Answer<Granted>>,
}

/// The items, or how long until one is due.
type Granted = (Vec<Held>, Duration);

impl<T> Queue<T> {
    pub(crate) fn new(client: Client, subscription: Subscription<T>) -> Self {
        let worker = client.worker();
        let name = items::queue_name(&worker.account.id, &subscription.topic.queue);
        Self {
            changes: worker.ledger.queue_changes(),
            client,
            subscription,
            name,
            held: Vec::new(),
            request: None,
        }
    }

    /// Waits for the oldest item that is due, and leases it.
    ///
    /// # Errors
    /// Fails once the client is stopping. An [`Error::Ledger`] may pass: call again.
    ///
    /// # Cancel safety
    /// Dropping the future loses no item.
    pub async fn next(&mut self) -> Result<Delivery<T>, Error> {
        loop {
            if let Some(delivery) = self.next_batch(1).await?.pop() {
                return Ok(delivery);
            }
        }
    }

    /// The same as [`next`](Self::next), for 1 to `max` items (and 1,000 at most) in one commit.
    ///
    /// # Errors
    /// As for [`next`](Self::next).
    pub async fn next_batch(&mut self, max: usize) -> Result<Vec<Delivery<T>>, Error> {
        let (worker, max) = (Arc::clone(self.client.worker()), max.clamp(1, PAGE));
        while self.held.is_empty() {
            let request = match self.request.take() {
                Some(request) => request,
                None => worker.check_running().map(|()| self.request(max))?,
            };
            let granted = self.request.insert(request).await;
            self.request = None;
            let (held, wait) = granted?;
            self.held = held.into_iter().rev().collect();
            if self.held.is_empty() {
                tokio::select! {
                    _ = self.changes.changed() => {}
                    () = worker.stopping() => {}
                    () = tokio::time::sleep(wait.min(LOOK_EVERY)) => {}
                }
            }
        }
        let batch = self.held.split_off(self.held.len().saturating_sub(max));
        (batch.into_iter().rev())
            .map(|held| {
                Ok(Delivery::new(
                    self.decode(held.item())?,
                    held,
                    self.client.clone(),
                ))
            })
            .collect()
    }

    fn request(&mut self, limit: usize) -> Answer<Granted> {
        self.changes.mark_unchanged();
        let worker = Arc::clone(self.client.worker());
        let claim = Arc::new(worker.deliveries.claim());
        let Subscription {
            lease: term,
            max_tries,
            ..
        } = self.subscription;
        let is_feed = self.subscription.topic.source == Source::Verdicts;
        let mut lease = Lease {
            queue: self.name.clone(),
            to: claim.owner(),
            limit,
            term,
            max_tries,
            granted: Vec::new(),
        };
        let grant = job(move |txn| {
            let (mut items, wait) = lease.grant(txn)?;
            if is_feed {
                items
                    .iter_mut()
                    .try_for_each(|item| capture::refresh_verdict(txn, item))?;
            }
            Ok((items, wait))
        });
        self.client
            .worker()
            .ledger
            .run_then(Kind::Write, grant, move |granted| {
                // If the queue is gone by now, dropping these gives the items back.
                let hold = |item| Held::new(item, term, Arc::clone(&claim), worker.ledger.clone());
                granted.map(|(items, wait)| (items.into_iter().map(hold).collect(), wait))
            })
    }

    /// Up to `limit` parked items with their ids, oldest first.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn parked(&self, limit: usize) -> Result<Vec<(String, T)>, LedgerError> {
        let name = self.name.clone();
        let parked = self
            .client
            .worker()
            .ledger
            .run(Kind::Read, job(move |txn| items::parked(txn, &name, limit)))
            .await?;
        parked
            .iter()
            .map(|item| Ok((item.id.clone(), self.decode(item)?)))
            .collect()
    }

    /// Offers a parked item again. Returns whether there was one with this id.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn unpark(&self, id: &str) -> Result<bool, LedgerError> {
        let row = items::row(&self.name, &id.escape_default().to_string());
        self.client
            .worker()
            .ledger
            .run(Kind::Write, job(move |txn| items::unpark(txn, &row)))
            .await
    }

    /// Stops storing new items, unless another running worker subscribes. Stored ones stay.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn unsubscribe(self) -> Result<(), LedgerError> {
        self.client
            .worker()
            .unsubscribe(&self.subscription.topic)
            .await
    }

    fn decode(&self, item: &Item) -> Result<T, LedgerError> {
        (self.subscription.decode)(&item.content, &self.client.worker().account)
            .ok_or_else(|| unreadable::<Item>(&item.id))
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("subscription", &self.subscription)
            .finish_non_exhaustive()
    }
}
