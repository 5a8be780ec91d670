//! What a worker shares with its client's handles.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::Call;
use crate::database::Database;
use crate::entry::AccountRecord;
use crate::events::Subscribers;
use crate::key::unique_number;
use crate::ledger::subscriptions::QueueSpec;
use crate::record::WorkerId;
use crate::tracker::Phase;
use crate::{Error, Event, Handle, Health, LedgerError, Reason, lock};

/// How many commands a client follows at once. A further `send` waits for one to end.
pub(crate) const MAX_OPEN: usize = 10_000;
/// A command counts once more for each of these in its body, so that large ones are bounded too.
const BYTES_PER_COMMAND: usize = 16 << 10;

pub(crate) enum Message {
    Call(Call),
    Recover(oneshot::Sender<Result<Vec<Handle>, LedgerError>>),
    Subscribed(QueueSpec),
    Unsubscribed(QueueSpec, oneshot::Sender<()>),
    /// Rows of the outbox have become commands.
    NewCommands,
    /// Somebody wants live events, for which the worker needs lanes of its own.
    NewSubscriber,
}

#[derive(Default)]
struct Status {
    health: Health,
    /// Why the last dial failed.
    lane_failure: Option<String>,
}

pub(crate) struct Shared {
    pub(crate) id: WorkerId,
    pub(crate) database: Arc<Database>,
    pub(crate) account: Arc<AccountRecord>,
    /// Changes when this worker has stored or given back an item of a durable queue.
    pub(crate) items_changed: watch::Sender<()>,
    pub(super) phase: watch::Sender<Phase>,
    /// How many deliveries the application holds.
    pub(super) deliveries: watch::Sender<usize>,
    /// What ended the response stream, if that has stopped the worker.
    pub(super) stream_error: OnceLock<Error>,
    messages: mpsc::UnboundedSender<Message>,
    subscribers: Mutex<Subscribers>,
    /// Wakes its watchers only when the lanes change.
    status: watch::Sender<Status>,
    room: Arc<Semaphore>,
    stopped: watch::Sender<Option<Result<(), LedgerError>>>,
}

/// Keeps a worker from finishing its shutdown while a delivery is being handled.
pub(crate) struct DeliveryGuard(Arc<Shared>);

impl Drop for DeliveryGuard {
    fn drop(&mut self) {
        self.0.deliveries.send_modify(|count| *count -= 1);
    }
}

impl Shared {
    pub(crate) fn new(
        database: Arc<Database>,
        account: Arc<AccountRecord>,
        subscribers: Subscribers,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Message>) {
        let (messages, received) = mpsc::unbounded_channel();
        let shared = Self {
            id: unique_number(),
            database,
            account,
            items_changed: watch::Sender::default(),
            phase: watch::Sender::default(),
            deliveries: watch::Sender::default(),
            stream_error: OnceLock::new(),
            messages,
            subscribers: Mutex::new(subscribers),
            status: watch::Sender::default(),
            room: Arc::new(Semaphore::new(MAX_OPEN)),
            stopped: watch::Sender::default(),
        };
        (Arc::new(shared), received)
    }

    /// A message to a stopped worker is dropped, which closes any reply channel in it.
    pub(crate) fn send(&self, message: Message) {
        self.messages.send(message).ok();
    }

    pub(crate) fn subscribers(&self) -> MutexGuard<'_, Subscribers> {
        lock(&self.subscribers)
    }

    pub(crate) fn guard_delivery(self: &Arc<Self>) -> DeliveryGuard {
        self.deliveries.send_modify(|count| *count += 1);
        DeliveryGuard(Arc::clone(self))
    }

    pub(crate) async fn reserve_capacity(
        &self,
        body_bytes: usize,
    ) -> Result<OwnedSemaphorePermit, Error> {
        let weight = u32::try_from(1 + body_bytes / BYTES_PER_COMMAND).unwrap_or(u32::MAX);
        // Tried first because it never yields, and a yield could reorder calls that are polled together.
        if let Ok(room) = Arc::clone(&self.room).try_acquire_many_owned(weight) {
            return Ok(room);
        }
        let room = Arc::clone(&self.room).acquire_many_owned(weight);
        (self.database.unless_failing(room).await?).map_err(|_| Error::ShutDown)
    }

    pub(crate) fn health(&self) -> Health {
        self.status.borrow().health.clone()
    }

    /// Waits for up to `wait` until a settlement would be heard, and live events too if anybody wants
    /// them. Once a dial has failed, it waits no longer than `after_failure`.
    pub(crate) async fn ready(&self, wait: Duration, after_failure: Duration) -> Result<(), Error> {
        let (mut status, began) = (self.status.subscribe(), tokio::time::Instant::now());
        loop {
            self.check_running()?;
            let needs_own_lane = self.subscribers().everything.has_subscribers();
            let failure = {
                let Status {
                    health,
                    lane_failure,
                } = &*status.borrow_and_update();
                if health.is_heard && (health.lanes_up > 0 || !needs_own_lane) {
                    return Ok(());
                }
                lane_failure.clone()
            };
            let wait = if failure.is_some() {
                wait.min(after_failure)
            } else {
                wait
            };
            tokio::select! {
                _ = status.changed() => {}
                () = self.stopping() => {}
                () = tokio::time::sleep(wait.saturating_sub(began.elapsed())) => {
                    let cause = failure.unwrap_or_else(|| "the server has not answered".to_owned());
                    return Err(Error::StreamDown { cause });
                }
            }
        }
    }

    /// Lets the worker go on in `phase` for up to `grace`, then stops it and waits for its last
    /// writes.
    pub(crate) async fn stop(&self, phase: Phase, grace: Duration) -> Result<(), LedgerError> {
        self.advance(phase);
        let mut stopped = self.stopped.subscribe();
        if timeout(grace, stopped.wait_for(Option::is_some))
            .await
            .is_err()
        {
            self.advance(Phase::Stopped(Reason::ShutDown));
        }
        let stopped = stopped
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|stopped| stopped.clone());
        stopped.unwrap_or_else(|| Err(LedgerError::stopped()))
    }

    /// Moves to a later phase; never back.
    pub(crate) fn advance(&self, next: Phase) {
        self.phase.send_if_modified(|phase| match (&*phase, next) {
            (Phase::Stopped(_), _) | (Phase::Interrupted, Phase::Draining) => false,
            (_, next) => std::mem::replace(phase, next.clone()) != next,
        });
    }

    pub(crate) fn is_draining(&self) -> bool {
        *self.phase.borrow() == Phase::Draining
    }

    pub(crate) fn check_running(&self) -> Result<(), Error> {
        match &*self.phase.borrow() {
            Phase::Running => Ok(()),
            Phase::Stopped(reason) if *reason != Reason::ShutDown => {
                Err(self.stream_error.get().cloned().unwrap_or(Error::ShutDown))
            }
            _ => Err(Error::ShutDown),
        }
    }

    /// The error for a call that the worker dropped.
    pub(crate) fn stop_error(&self) -> Error {
        match &*self.stopped.borrow() {
            Some(Err(error)) => error.clone().into(),
            _ => self.check_running().err().unwrap_or(Error::ShutDown),
        }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.stopped.borrow().is_some()
    }

    pub(crate) async fn stopping(&self) {
        self.phase
            .subscribe()
            .wait_for(|phase| *phase != Phase::Running)
            .await
            .ok();
    }

    /// Replaces the health, except for its outbox problem, and reports a pause that begins or ends.
    pub(super) fn publish(&self, mut health: Health, lane_failure: Option<&str>) {
        let mut event = None;
        self.status.send_if_modified(|status| {
            let before = &mut status.health;
            if before.paused != health.paused {
                event = Some(
                    health
                        .paused
                        .clone()
                        .map_or(Event::Resumed, |cause| Event::Paused { cause }),
                );
            }
            let is_new_failure = status.lane_failure.as_deref() != lane_failure;
            let have_lanes_changed =
                (before.is_heard, before.lanes_up) != (health.is_heard, health.lanes_up);
            if is_new_failure {
                status.lane_failure = lane_failure.map(str::to_owned);
            }
            health.outbox_problem = before.outbox_problem.take();
            *before = health;
            is_new_failure || have_lanes_changed
        });
        if let Some(event) = event {
            self.subscribers().lanes.send(event);
        }
    }

    pub(super) fn set_outbox_problem(&self, problem: Option<String>) {
        self.status.send_if_modified(|status| {
            status.health.outbox_problem = problem;
            false
        });
    }

    /// Called once the worker has stopped. It ends the live events and wakes those who wait for the
    /// shutdown.
    pub(super) fn end(&self, stopped: Result<(), LedgerError>) {
        self.status
            .send_modify(|status| status.health = Health::default());
        let ended = self.check_running();
        let mut subscribers = self.subscribers();
        if let Err(error @ (Error::Unauthenticated | Error::StreamEnded { .. })) = ended {
            subscribers.send_to_all(Event::Ended(error));
        }
        subscribers.close();
        self.stopped.send_replace(Some(stopped));
    }
}
