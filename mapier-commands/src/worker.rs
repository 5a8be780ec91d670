//! The driver: one task that does a client's I/O and keeps its time.
//!
//! It handles calls, replies and frames as they come, and writes the resulting changes to the
//! ledger in rounds. A round is one [`Script`](crate::database::Script) with everything that has
//! gathered since the last, and one runs at a time. So commands share their round trips and their
//! syncs to disk.
//!
//! | Part | Job |
//! |---|---|
//! | [`commands`] | Accepting, queueing, attempting and settling commands |
//! | [`membership`] | This worker's lease, its listener place, its lanes, and its share of the window |
//! | [`inbound`] | Storing events in the durable queues |
//! | [`maintenance`] | Claiming commands that have no owner, and deleting old rows |
//! | [`round`] | Puts those in one script, and hands out its results |

mod commands;
mod inbound;
mod maintenance;
mod membership;
mod outbox;
mod post;
mod round;
mod shared;
mod shutdown;
mod stream;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mapier_stream::{Clock, Moment, Policy};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use self::commands::Commands;
pub(crate) use self::commands::{BatchRun, Call};
use self::inbound::Inbound;
use self::maintenance::Maintenance;
use self::membership::Membership;
use self::post::{Posted, Poster};
use self::round::{Round, Schedule};
pub(crate) use self::shared::{DeliveryGuard, MAX_OPEN, Message, Shared};
use self::shutdown::Shutdown;
use self::stream::{Lanes, StreamEvent};
use crate::error::describe;
use crate::ledger::subscriptions::QueueSpec;
use crate::stamp::Stamp;
use crate::tracker::{Limits, Phase};
use crate::{Account, Error, Event, Health, LedgerError, Reason};

/// How many frames are taken in before other inputs get their turn.
const BATCH: usize = 1024;
/// A shorter `Retry-After` is routine, and is not shown as a pause.
const NOTABLE_HOLD: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) account: Account,
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(crate) lanes: usize,
    pub(crate) concurrency: usize,
    pub(crate) max_window: usize,
    /// The time between first attempts under a fixed rate.
    pub(crate) interval: Option<Duration>,
    pub(crate) recovers: bool,
    pub(crate) serves_outbox: bool,
    pub(crate) may_listen: bool,
    pub(crate) specs: Vec<QueueSpec>,
}

/// One moment, on this machine's monotonic clock and on the ledger's.
#[derive(Clone, Copy)]
struct Now {
    moment: Moment,
    stamp: Stamp,
}

impl Now {
    /// The longer of the two clocks' times since then.
    fn since(self, earlier: Self) -> Duration {
        (self.moment - earlier.moment).max(earlier.stamp.age(self.stamp))
    }
}

pub(crate) struct Worker {
    shared: Arc<Shared>,
    messages: mpsc::UnboundedReceiver<Message>,
    phase: watch::Receiver<Phase>,
    clock: Clock,
    commands: Commands,
    membership: Membership,
    inbound: Inbound,
    maintenance: Maintenance,
    lanes: Lanes,
    is_stream_drained: bool,
    poster: Arc<Poster>,
    posts: JoinSet<Posted>,
    schedule: Schedule,
    round: Option<Round>,
    shutdown: Option<Shutdown>,
    /// Answered when the first round has committed, or cannot.
    joined: Option<oneshot::Sender<Result<(), LedgerError>>>,
}

impl Worker {
    /// Starts a worker, and returns when the ledger knows of it.
    pub(crate) async fn start(
        settings: Settings,
        shared: &Arc<Shared>,
        messages: mpsc::UnboundedReceiver<Message>,
    ) -> Result<(), LedgerError> {
        let (joined, has_joined) = oneshot::channel();
        let worker = Self {
            shared: Arc::clone(shared),
            messages,
            phase: shared.phase.subscribe(),
            clock: Clock::new(),
            commands: Commands::new(shared, &settings),
            membership: Membership::new(shared, &settings),
            inbound: Inbound::new(shared.account.id, &settings.specs),
            maintenance: Maintenance::new(shared, &settings),
            lanes: Lanes::new(&settings),
            is_stream_drained: true,
            poster: Arc::new(Poster::new(&settings.account, shared.phase.subscribe())),
            posts: JoinSet::new(),
            schedule: Schedule::default(),
            round: None,
            shutdown: None,
            joined: Some(joined),
        };
        if settings.serves_outbox {
            tokio::spawn(outbox::serve(Arc::clone(shared)));
        }
        tokio::spawn(worker.run());
        has_joined.await.map_err(|_| LedgerError::stopped())?
    }

    async fn run(mut self) {
        let mut deliveries = self.shared.deliveries.subscribe();
        let result = loop {
            // Read before the messages, so that a call which came before a shutdown is not left out.
            let phase = self.phase.borrow_and_update().clone();
            self.take_ready_inputs();
            let now = self.now();
            self.handle_time(now, phase);
            if self.round.is_none() {
                self.maintenance.confirm_unsubscribes();
                if let Some(result) = self.advance_shutdown(now).await {
                    break result;
                }
                self.round = self.start_round(now);
            }
            // The new round is sent first, so that the database works while the POSTs are made.
            let results = Round::results(&mut self.round).now_or_never();
            self.spawn_posts();
            if let Some(results) = results {
                self.finish_round(results);
                continue;
            }
            let deadline = self.deadline(now);
            let is_draining = self.commands.conditions().phase != Phase::Running;
            tokio::select! {
                biased;
                results = Round::results(&mut self.round) => self.finish_round(results),
                Some(Ok(posted)) = self.posts.join_next() => self.handle_posted(posted),
                Some(message) = self.messages.recv() => self.handle_message(message),
                event = self.lanes.next(), if self.inbound.has_room() => self.handle_stream_event(event),
                _ = self.phase.changed() => {}
                _ = deliveries.changed(), if is_draining => {}
                () = std::future::poll_fn(|cx| self.clock.poll_until(cx, Some(deadline))) => {}
            }
        };
        self.shared.end(result);
    }

    fn spawn_posts(&mut self) {
        let now = self.now();
        while let Some(post) = self.commands.next_post(now, self.posts.len()) {
            self.posts.spawn(Arc::clone(&self.poster).send(post));
        }
    }

    fn take_ready_inputs(&mut self) {
        // Replies come first, so that the frames which follow them find their commands.
        while let Some(Ok(posted)) = self.posts.try_join_next() {
            self.handle_posted(posted);
        }
        while let Ok(message) = self.messages.try_recv() {
            self.handle_message(message);
        }
        self.is_stream_drained = false;
        for _ in 0..BATCH {
            if !self.inbound.has_room() {
                break;
            }
            let Some(event) = self.lanes.next().now_or_never() else {
                self.is_stream_drained = true;
                break;
            };
            self.handle_stream_event(event);
        }
    }

    fn handle_message(&mut self, message: Message) {
        let now = self.now();
        match message {
            Message::Call(call) => self.commands.handle_call(now, call),
            Message::Recover(answer) => self.maintenance.request_recovery(answer),
            Message::Subscribed(spec) => {
                self.inbound.add_spec(&spec);
                self.maintenance.subscribe(spec);
            }
            Message::Unsubscribed(spec, answer) => self.maintenance.unsubscribe(&spec, answer),
            Message::NewCommands => {
                self.maintenance.expect_commands();
                self.commands.expect_command();
            }
            Message::NewSubscriber => {}
        }
    }

    fn handle_posted(&mut self, posted: Posted) {
        let now = self.now();
        if posted.is_unauthenticated() {
            self.membership.test_api_key(now);
        }
        let has_own_lane = self.membership.lanes_up() > 0;
        self.commands.handle_posted(now, posted, has_own_lane);
    }

    fn handle_stream_event(&mut self, event: StreamEvent) {
        let now = self.now();
        match event {
            StreamEvent::Frame(content) => {
                let since = self.membership.listening_since().unwrap_or(now.stamp);
                if let Some(frame) = self.inbound.handle_frame(now, content, since, &self.shared) {
                    self.commands.handle_frame(frame);
                }
            }
            StreamEvent::Lane(change) => {
                self.membership.handle_lane(now, &change);
                self.schedule.poll_soon(now);
                change.publish(&self.shared);
            }
            StreamEvent::Skipped(cause) => self
                .shared
                .subscribers()
                .send_to_all(Event::Skipped { cause, event: None }),
            StreamEvent::Ended(error) => {
                let reason = match &error {
                    Error::Unauthenticated => Reason::Unauthenticated,
                    Error::StreamEnded { cause, .. } => Reason::StreamEnded {
                        cause: cause.clone(),
                    },
                    error => Reason::StreamEnded {
                        cause: describe(error),
                    },
                };
                self.shared.stream_error.set(error).ok();
                self.membership.handle_lanes_closed(now);
                self.shared.advance(Phase::Stopped(reason));
            }
        }
    }

    /// Opens or closes the lanes, runs the timers that are due, and publishes the health.
    fn handle_time(&mut self, now: Now, phase: Phase) {
        let has_live_subscribers = self.shared.subscribers().everything.has_subscribers();
        if self.shutdown.is_none() && self.joined.is_none() {
            if has_live_subscribers || self.membership.wants_lanes(now) {
                self.lanes.open(self.membership.has_been_heard(now));
            } else {
                self.close_lanes(now);
            }
        }
        let outage = self.membership.outage(now);
        self.commands.handle_time(now, phase, outage);
        self.publish_health(now);
    }

    /// Does nothing while frames that the lanes have brought are unread.
    fn close_lanes(&mut self, now: Now) {
        if self.is_stream_drained {
            self.lanes.close();
            self.membership.handle_lanes_closed(now);
        }
    }

    fn publish_health(&self, now: Now) {
        let (conditions, pacer) = (self.commands.conditions(), self.commands.pacer());
        let no_lane = conditions
            .outage
            .as_ref()
            .and_then(|outage| outage.cause.as_ref());
        let is_held = conditions.hold_until - now.moment >= NOTABLE_HOLD;
        let paused = (self
            .shared
            .database
            .trouble()
            .map(|error| format!("{error:#}")))
        .or_else(|| no_lane.map(|cause| format!("no lane is up: {cause}")))
        .or_else(|| is_held.then(|| "Mapier has asked for a pause".to_owned()))
        .or_else(|| pacer.pause_cause().map(str::to_owned));
        let lanes_up = self.membership.lanes_up();
        let health = Health {
            lanes_up,
            is_heard: conditions.outage.is_none(),
            is_listener: self.membership.holds_place(),
            paused,
            window: pacer.window(now.stamp),
            under_way: pacer.under_way(),
            outbox_problem: None,
        };
        self.shared.publish(health, self.membership.lane_failure());
    }

    fn deadline(&self, now: Now) -> Moment {
        let of_commands = self.commands.poll_timeout(now);
        // While a round runs no other can start, so the schedule needs no timer.
        let of_rounds = self.round.is_none().then(|| self.schedule.next_due());
        let latest = now.moment + Duration::from_secs(1);
        of_commands
            .into_iter()
            .chain(of_rounds)
            .fold(latest, Moment::min)
    }

    fn now(&self) -> Now {
        Now {
            moment: self.clock.now(),
            stamp: self.shared.database.now(),
        }
    }
}

/// The output of `future`, or never if there is none.
async fn or_never<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
