//! The driver: one client's connection to Mapier and to the ledger. It does I/O and keeps time;
//! what to do is decided in [`crate::rules`] and [`crate::tracker`].

pub(crate) mod claims;
mod drive;
mod jobs;
mod listen;
mod membership;
mod post;
mod presence;
mod turns;
mod upkeep;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mapier_stream::{Clock, Moment};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

use self::claims::Claims;
use self::jobs::Admit;
use self::presence::Presence;
use self::turns::Turns;
pub(crate) use self::upkeep::Recovery;
use crate::client::ClientBuilder;
use crate::events::Audience;
use crate::ledger::job::{Answer, Kind, job};
use crate::rules::accounts::AccountRecord;
use crate::rules::admission::Offer;
use crate::rules::{archive, progress};
use crate::tracker::{Conditions, Limits, Outage, Phase};
use crate::{Account, Error, Handle, Ledger, LedgerError, Reason};

/// How many commands a client follows at once. A further `send` waits for one to end.
const MAX_OPEN: usize = 10_000;
/// A command counts once more for each of these in its body, so that large ones are bounded too.
const BYTES_PER_COMMAND: usize = 16 << 10;
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(crate) struct Worker {
    id: i64,
    pub(crate) ledger: Ledger,
    pub(crate) account: Arc<AccountRecord>,
    pub(crate) audience: Mutex<Audience>,
    pub(crate) deliveries: Arc<Claims>,
    pub(crate) batch_window: usize,
    service: Account,
    http: mapier_stream::Client,
    limits: Limits,
    lanes: usize,
    recovery: Recovery,
    runtime: tokio::runtime::Handle,
    clock: Clock,
    commands: Arc<Claims>,
    room: Arc<Semaphore>,
    room_for_orphans: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    turns: Arc<Turns>,
    conditions: watch::Sender<Conditions>,
    lanes_wanted: watch::Sender<usize>,
    presence: Mutex<Presence>,
    left: watch::Sender<Option<Result<(), LedgerError>>>,
}

impl Worker {
    pub(crate) fn new(settings: ClientBuilder, account: Arc<AccountRecord>) -> Arc<Self> {
        // Not from a seeded generator: two workers must never draw the same id.
        let id = uuid::Uuid::new_v4().as_u64_pair().1.cast_signed() & i64::MAX;
        let mut presence = Presence::default();
        presence.topics = settings.topics;
        Arc::new(Self {
            id,
            ledger: settings.ledger,
            account,
            audience: Mutex::new(settings.audience),
            deliveries: Claims::new(id),
            http: mapier_stream::Client::new(settings.account.connector().clone())
                .with_body_limit(MAX_REPLY_BYTES),
            batch_window: settings.batch_window.max(1),
            service: settings.account,
            limits: settings.limits,
            lanes: settings.lanes,
            recovery: settings.recovery,
            runtime: tokio::runtime::Handle::current(),
            clock: Clock::new(),
            commands: Claims::new(id),
            room: Arc::new(Semaphore::new(MAX_OPEN)),
            room_for_orphans: Arc::new(Semaphore::new(MAX_OPEN)),
            slots: Arc::new(Semaphore::new(settings.concurrency.clamp(1, MAX_OPEN))),
            turns: Arc::default(),
            conditions: watch::Sender::new(Conditions {
                outage: Some(Outage::default()),
                ..Conditions::default()
            }),
            lanes_wanted: watch::Sender::new(settings.lanes),
            presence: Mutex::new(presence),
            left: watch::Sender::new(None),
        })
    }

    /// Waits for room, and queues the offer for the ledger. From then on nothing depends on the caller.
    pub(crate) async fn offer(
        self: &Arc<Self>,
        offer: Offer,
    ) -> Result<Answer<Result<Handle, Error>>, Error> {
        let room = self.find_room(offer.command.body().len()).await?;
        let claim = self.commands.claim();
        // A handler that holds a delivery may still reply while the worker drains.
        if !(offer.is_reply() && self.conditions.borrow().phase == Phase::Draining) {
            self.check_running()?;
        }
        let worker = Arc::clone(self);
        let admit = Admit {
            worker: Arc::clone(self),
            offer,
            owner: claim.owner(),
        };
        Ok(self.ledger.run_then(Kind::Write, admit, move |admitted| {
            Ok(admitted?
                .map(|(entry, watched)| drive::start(&worker, entry, watched, claim, Some(room))))
        }))
    }

    pub(crate) async fn follow(self: &Arc<Self>, key: String) -> Result<Option<Handle>, Error> {
        let (room, claim) = (self.find_room(0).await?, self.commands.claim());
        self.check_running()?;
        let (worker, heir) = (Arc::clone(self), claim.owner());
        let find = job(move |txn| {
            let Some(entry) = archive::look_up(txn, &worker.account.id, &key)? else {
                return Ok(None);
            };
            let entry =
                progress::take_over(txn, entry, heir, &|txn, owner| worker.is_live(txn, owner))?;
            Ok(Some((txn.watch(&entry), entry)))
        });
        let worker = Arc::clone(self);
        let start =
            move |(watched, entry)| drive::start(&worker, entry, watched, claim, Some(room));
        Ok(self
            .ledger
            .run_then(Kind::Write, find, |found| Ok(found?.map(start)))
            .await?)
    }

    async fn find_room(&self, body_bytes: usize) -> Result<OwnedSemaphorePermit, Error> {
        let weight = u32::try_from(1 + body_bytes / BYTES_PER_COMMAND).unwrap_or(u32::MAX);
        // Tried first because it never yields, and a yield could reorder calls that are polled together.
        match Arc::clone(&self.room).try_acquire_many_owned(weight) {
            Ok(room) => Ok(room),
            Err(_) => self
                .ledger
                .unless_in_trouble(Arc::clone(&self.room).acquire_many_owned(weight))
                .await?
                .map_err(|_| Error::ShutDown),
        }
    }

    pub(crate) async fn ready(&self) -> Result<(), Error> {
        let (mut conditions, began) = (self.conditions.subscribe(), self.now());
        loop {
            let outage = conditions.borrow_and_update().outage.clone();
            self.check_running()?;
            let Some(outage) = outage else { return Ok(()) };
            // Unlike a command's, this wait is whole even if no lane was ever up.
            let wait = Outage {
                since: Some(began),
                ..outage.clone()
            }
            .wait_ends(began, &self.limits)
                - self.now();
            if timeout(wait, conditions.changed()).await.is_err() {
                return Err(Error::StreamDown {
                    cause: outage.describe(),
                });
            }
        }
    }

    /// Goes on in `phase` for up to `grace`, then stops and leaves.
    pub(crate) async fn stop(&self, phase: Phase, grace: Duration) -> Result<(), LedgerError> {
        self.advance(phase);
        if timeout(grace, self.stopped()).await.is_err() {
            self.advance(Phase::Stopped(Reason::ShutDown));
        }
        let mut left = self.left.subscribe();
        let left = left
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|left| left.clone());
        left.unwrap_or_else(|| Err(LedgerError::stopped()))
    }

    /// Moves to a later phase; never back.
    pub(crate) fn advance(&self, phase: Phase) {
        self.change_conditions(|conditions| match (&conditions.phase, phase) {
            (Phase::Stopped(_), _) | (Phase::Interrupted, Phase::Draining) => {}
            (_, phase) => conditions.phase = phase,
        });
    }

    pub(crate) fn check_running(&self) -> Result<(), Error> {
        match &self.conditions.borrow().phase {
            Phase::Running => Ok(()),
            Phase::Stopped(Reason::Unauthenticated) => Err(Error::Unauthenticated),
            Phase::Stopped(Reason::StreamEnded { cause }) => Err(Error::StreamEnded {
                cause: cause.clone(),
            }),
            _ => Err(Error::ShutDown),
        }
    }

    pub(crate) async fn stopping(&self) {
        self.conditions
            .subscribe()
            .wait_for(|conditions| conditions.phase != Phase::Running)
            .await
            .ok();
    }

    async fn stopped(&self) {
        self.conditions
            .subscribe()
            .wait_for(|conditions| matches!(conditions.phase, Phase::Stopped(_)))
            .await
            .ok();
    }

    /// Wakes every open command, so it does that only for a real change.
    fn change_conditions(&self, change: impl FnOnce(&mut Conditions)) {
        self.conditions.send_if_modified(|conditions| {
            let before = conditions.clone();
            change(conditions);
            *conditions != before
        });
    }

    fn now(&self) -> Moment {
        self.clock.now()
    }
}
