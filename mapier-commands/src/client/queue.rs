//! Reading a durable queue.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{FutureExt, Stream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::delivery::LeasedItem;
use super::lease_writer::LeaseWriter;
use crate::database::{Script, idle_pause, unreadable};
use crate::ledger::items::{self, Item, Lease, QueueName};
use crate::ledger::subscriptions::{self, Source};
use crate::worker::Message;
use crate::{Client, Delivery, Error, LedgerError, Subscription};

const MAX_BATCH: usize = 1000;

/// A durable queue in the ledger: the inbox, the feed of verdicts, or any events.
///
/// Each item goes to one subscriber at a time, and is offered again until it is acknowledged: after
/// its lease, when its [`Delivery`] is dropped, or as soon as its worker is found dead. So an item
/// can come twice, under the same [`id`](Delivery::id).
///
/// It is also a [`Stream`] of what [`next`](Self::next) gives. The stream goes on after an
/// [`Error::Ledger`], ends without an error when the client is shut down, and ends after any other.
///
/// ```
#[doc = example_setup!()]
/// use futures_util::{StreamExt, TryStreamExt};
/// let inbox = client.inbox().await?;
/// # client.ready().await?;
/// # for text in ["one", "two", "three"] { sandbox.inbound(CONVERSATION, text); }
/// let handle_eight_at_once = inbox.take(3).try_for_each_concurrent(8, |message| async {
///     println!("{}", message.json());
///     message.ack().await?;
///     Ok(())
/// });
/// handle_eight_at_once.await?;
/// # Ok(()) }
/// ```
pub struct Queue<T> {
    client: Client,
    subscription: Subscription<T>,
    name: QueueName,
    lease_writer: LeaseWriter,
    changes: watch::Receiver<()>,
    /// Items that are leased and not yet handed out, newest first.
    held: Vec<LeasedItem>,
    state: State,
    /// Whether the stream has given its last item.
    has_ended: bool,
}

/// What the queue waits for. It is a field, so that a caller can drop its future at any time.
enum State {
    Idle,
    /// A task, so that a lease is given back even if the queue is dropped while it is granted.
    Leasing(JoinHandle<Result<Vec<LeasedItem>, LedgerError>>, Instant),
    /// The last lease found nothing.
    Pausing(Pin<Box<dyn Future<Output = ()> + Send + Sync>>),
}

impl<T> Queue<T> {
    pub(super) fn new(client: Client, subscription: Subscription<T>) -> Self {
        let shared = client.shared();
        Self {
            name: QueueName {
                account: shared.account.id,
                queue: Arc::clone(&subscription.spec.queue),
            },
            lease_writer: LeaseWriter::start(shared),
            changes: shared.items_changed.subscribe(),
            client,
            subscription,
            held: Vec::new(),
            state: State::Idle,
            has_ended: false,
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
        poll_fn(|cx| self.poll_delivery(cx, 1)).await
    }

    /// The same as [`next`](Self::next), for 1 to `max` items in one commit. A batch takes no
    /// further item once it has 1,000, or 16 MiB.
    ///
    /// ```
    #[doc = example_setup!()]
    /// let mut inbox = client.inbox().await?;
    /// # client.ready().await?;
    /// # sandbox.inbound(CONVERSATION, "Hello");
    /// let messages = inbox.next_batch(100).await?;
    /// // Acknowledgements that are awaited together share a commit.
    /// let acknowledged = futures_util::future::try_join_all(messages.into_iter().map(Delivery::ack));
    /// assert_eq!(acknowledged.await?, [true]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`next`](Self::next).
    pub async fn next_batch(&mut self, max: usize) -> Result<Vec<Delivery<T>>, Error> {
        let max = max.clamp(1, MAX_BATCH);
        let mut batch = vec![poll_fn(|cx| self.poll_delivery(cx, max)).await?];
        while batch.len() < max
            && let Some(held) = self.held.pop()
        {
            let Ok(value) = self.decode(&held.item) else {
                // A damaged item fails a call of its own.
                self.held.push(held);
                break;
            };
            batch.push(Delivery::new(value, held, self.client.clone()));
        }
        Ok(batch)
    }

    /// Hands out one leased item. If there is none, it first leases up to `limit`.
    fn poll_delivery(
        &mut self,
        cx: &mut Context<'_>,
        limit: usize,
    ) -> Poll<Result<Delivery<T>, Error>> {
        loop {
            if let Some(held) = self.held.pop() {
                let value = self.decode(&held.item)?;
                return Poll::Ready(Ok(Delivery::new(value, held, self.client.clone())));
            }
            match &mut self.state {
                State::Idle => {
                    self.client.check_running()?;
                    self.state = State::Leasing(self.spawn_lease(limit), Instant::now());
                }
                State::Leasing(task, began) => {
                    let (leased, took) = (ready!(task.poll_unpin(cx)), began.elapsed());
                    self.state = State::Idle;
                    self.held = leased.map_err(|_| LedgerError::stopped())??;
                    self.held.reverse();
                    if self.held.is_empty() {
                        self.state = self.pause(idle_pause(took));
                    }
                }
                State::Pausing(pause) => {
                    ready!(pause.as_mut().poll(cx));
                    self.state = State::Idle;
                }
            }
        }
    }

    /// Ends early if this worker changes an item, or stops.
    fn pause(&self, time: Duration) -> State {
        let (mut changes, shared) = (self.changes.clone(), Arc::clone(self.client.shared()));
        State::Pausing(Box::pin(async move {
            tokio::select! {
                _ = changes.changed() => {}
                () = shared.stopping() => {}
                () = tokio::time::sleep(time) => {}
            }
        }))
    }

    fn spawn_lease(&mut self, limit: usize) -> JoinHandle<Result<Vec<LeasedItem>, LedgerError>> {
        self.changes.mark_unchanged();
        let (shared, ledger) = (
            Arc::clone(self.client.shared()),
            self.client.0.ledger.clone(),
        );
        let Subscription {
            lease: term,
            max_tries,
            ..
        } = self.subscription;
        let is_of_verdicts = self.subscription.spec.source == Source::Verdicts;
        let lease = Lease {
            queue: self.name.clone(),
            worker: shared.id,
            limit,
            term,
            max_tries,
        };
        let (lease_writer, guard) = (self.lease_writer.clone(), shared.guard_delivery());
        tokio::spawn(async move {
            let mut script = Script::default();
            let (lease, taken) = lease.take(&mut script, shared.database.now());
            let mut held = Vec::new();
            for item in items::decode(shared.database.run(&script).await?.take(taken))? {
                if item.is_parked {
                    tracing::warn!(
                        id = item.event_id,
                        tries = item.tries,
                        "an item was never acknowledged, and is parked"
                    );
                    shared.items_changed.send_replace(());
                } else {
                    held.push(LeasedItem {
                        item,
                        lease,
                        term,
                        lease_writer: lease_writer.clone(),
                        guard: Some(shared.guard_delivery()),
                    });
                }
            }
            drop(guard);
            // A redelivered verdict may have been replaced since, so the current one is loaded in
            // its place.
            for LeasedItem { item, .. } in held
                .iter_mut()
                .filter(|held| is_of_verdicts && held.item.tries > 1)
            {
                let entry = ledger
                    .find_in(Some(shared.account.id), &item.content.name)
                    .await?
                    .pop();
                if let Some(entry) = entry.filter(|entry| entry.verdict().is_some()) {
                    item.content = items::verdict_content(entry.record());
                }
            }
            Ok(held)
        })
    }

    /// Up to `limit` parked items with their ids, oldest first. The list takes no further item once
    /// it has 16 MiB.
    ///
    /// # Errors
    /// Fails if the ledger cannot be read.
    pub async fn parked(&self, limit: usize) -> Result<Vec<(String, T)>, LedgerError> {
        let select = items::select_parked(&self.name, limit);
        let parked = items::decode(self.client.shared().database.read(select).await?)?;
        (parked.iter())
            .map(|item| Ok((item.event_id.clone(), self.decode(item)?)))
            .collect()
    }

    /// Offers a parked item again. Returns whether there was one with this id.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn unpark(&self, id: &str) -> Result<bool, LedgerError> {
        let (database, name) = (&self.client.shared().database, &self.name);
        let unpark = items::unpark(name.account, Some(&name.queue), id, database.now());
        Ok(!database.write(unpark).await?.is_empty())
    }

    /// Stops storing new items, unless another running worker subscribes. Stored ones stay.
    ///
    /// # Errors
    /// Fails if the ledger cannot be written.
    pub async fn unsubscribe(self) -> Result<(), LedgerError> {
        let (shared, spec) = (self.client.shared(), &self.subscription.spec);
        let (answer, is_unsubscribed) = tokio::sync::oneshot::channel();
        shared.send(Message::Unsubscribed(spec.clone(), answer));
        // Until then the worker may still renew the subscription.
        shared.database.unless_failing(is_unsubscribed).await?.ok();
        let specs = std::slice::from_ref(spec);
        let delete = subscriptions::delete_inactive(shared.account.id, shared.id, specs, true);
        shared.database.write(delete).await.map(drop)
    }

    fn decode(&self, item: &Item) -> Result<T, LedgerError> {
        let shared = self.client.shared();
        (self.subscription.decode)(&item.content, &shared.account)
            .ok_or_else(|| shared.database.locate(unreadable("data")))
    }
}

impl<T> Stream for Queue<T> {
    type Item = Result<Delivery<T>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let next = ready!(self.poll_delivery(cx, 1));
        self.has_ended = !matches!(next, Ok(_) | Err(Error::Ledger(_)));
        Poll::Ready((!matches!(next, Err(Error::ShutDown))).then_some(next))
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("subscription", &self.subscription)
            .finish_non_exhaustive()
    }
}
