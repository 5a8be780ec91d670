//! The driver: one task that does a client's I/O and keeps its time.
//!
//! It takes in calls, replies and frames as they come, and writes what follows from them to the
//! ledger in rounds: one [`Script`](crate::database::Script) at a time, which carries all that has
//! gathered since the last. So commands share their round trips, and their syncs to disk.
//!
//! | Part | Job |
//! |---|---|
//! | [`commands`] | A command's way: accept, wait, attempt, settle |
//! | [`presence`] | This worker's lease, its listener place, its lanes, and its share of the window |
//! | [`inbound`] | Events on their way into the durable queues |
//! | [`upkeep`] | Claiming what has no owner, and tidying |
//! | [`round`] | Puts those in one script, and hands out its results |

mod commands;
mod inbound;
mod leave;
mod link;
mod outbox;
mod post;
mod presence;
mod round;
mod stream;
mod upkeep;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mapier_stream::{Clock, Moment, Policy};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use self::commands::Commands;
pub(crate) use self::commands::{Call, Scope};
use self::inbound::Inbound;
use self::leave::Leaving;
pub(crate) use self::link::{DeliveryGuard, Link, MAX_OPEN, Message};
use self::post::{Post, Posted, Poster};
use self::presence::Presence;
use self::round::{Round, Schedule};
use self::stream::{Lanes, Notice};
use self::upkeep::Upkeep;
use crate::error::describe;
use crate::ledger::subscriptions::Topic;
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
    pub(crate) topics: Vec<Topic>,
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
    link: Arc<Link>,
    messages: mpsc::UnboundedReceiver<Message>,
    phase: watch::Receiver<Phase>,
    clock: Clock,
    commands: Commands,
    presence: Presence,
    inbound: Inbound,
    upkeep: Upkeep,
    lanes: Lanes,
    is_stream_drained: bool,
    poster: Arc<Poster>,
    /// The attempts that the last round has committed, until their tasks are spawned.
    committed_posts: Vec<Post>,
    posts: JoinSet<Posted>,
    schedule: Schedule,
    round: Option<Round>,
    leaving: Option<Leaving>,
    /// Answered when the first round has committed, or cannot.
    joined: Option<oneshot::Sender<Result<(), LedgerError>>>,
}

impl Worker {
    /// Starts a worker, and returns when the ledger knows of it.
    pub(crate) async fn start(
        settings: Settings,
        link: &Arc<Link>,
        messages: mpsc::UnboundedReceiver<Message>,
    ) -> Result<(), LedgerError> {
        let (joined, has_joined) = oneshot::channel();
        let worker = Self {
            link: Arc::clone(link),
            messages,
            phase: link.phase.subscribe(),
            clock: Clock::new(),
            commands: Commands::new(link, &settings),
            presence: Presence::new(link, &settings),
            inbound: Inbound::new(link.account.id, &settings.topics),
            upkeep: Upkeep::new(link, &settings),
            lanes: Lanes::new(&settings),
            is_stream_drained: true,
            poster: Arc::new(Poster::new(&settings.account, link.phase.subscribe())),
            committed_posts: Vec::new(),
            posts: JoinSet::new(),
            schedule: Schedule::default(),
            round: None,
            leaving: None,
            joined: Some(joined),
        };
        if settings.serves_outbox {
            tokio::spawn(outbox::serve(Arc::clone(link)));
        }
        tokio::spawn(worker.run());
        has_joined.await.map_err(|_| LedgerError::stopped())?
    }

    async fn run(mut self) {
        let mut deliveries = self.link.deliveries.subscribe();
        let left = loop {
            // Read before the messages, so that a call which came before a shutdown is not left out.
            let phase = self.phase.borrow_and_update().clone();
            self.take_ready_inputs();
            let now = self.now();
            self.handle_time(now, phase);
            if self.round.is_none() {
                self.upkeep.confirm_letting_go();
                if let Some(left) = self.leave_if_done(now).await {
                    break left;
                }
                self.round = self.start_round(now);
            }
            // The new round is sent first, so that the database works while the POSTs are made.
            let results = Round::results(&mut self.round).now_or_never();
            for post in self.committed_posts.drain(..) {
                self.posts.spawn(Arc::clone(&self.poster).send(post));
            }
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
                notice = self.lanes.next(), if self.inbound.has_room() => self.handle_notice(notice),
                _ = self.phase.changed() => {}
                _ = deliveries.changed(), if is_draining => {}
                () = std::future::poll_fn(|cx| self.clock.poll_until(cx, Some(deadline))) => {}
            }
        };
        self.link.end(left);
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
            let Some(notice) = self.lanes.next().now_or_never() else {
                self.is_stream_drained = true;
                break;
            };
            self.handle_notice(notice);
        }
    }

    fn handle_message(&mut self, message: Message) {
        let now = self.now();
        match message {
            Message::Call(call) => self.commands.handle_call(now, call),
            Message::Recover(answer) => self.upkeep.request_recovery(answer),
            Message::Subscribed(topic) => {
                self.inbound.add_topic(&topic);
                self.upkeep.hold(topic);
            }
            Message::Unsubscribed(topic, answer) => self.upkeep.let_go(&topic, answer),
            Message::NewCommands => {
                self.upkeep.expect_commands();
                self.commands.expect_command();
            }
            Message::NewSubscriber => {}
        }
    }

    fn handle_posted(&mut self, posted: Posted) {
        let now = self.now();
        if posted.is_unauthenticated() {
            self.presence.doubt_api_key(now);
        }
        let has_own_lane = self.presence.lanes_up() > 0;
        self.commands.handle_posted(now, posted, has_own_lane);
    }

    fn handle_notice(&mut self, notice: Notice) {
        let now = self.now();
        match notice {
            Notice::Frame(content) => {
                let since = self.presence.listening_since().unwrap_or(now.stamp);
                if let Some(frame) = self.inbound.handle_frame(now, content, since, &self.link) {
                    self.commands.handle_frame(frame);
                }
            }
            Notice::Lane(change) => {
                self.presence.handle_lane(now, &change);
                self.schedule.poll_soon(now);
                change.tell(&self.link);
            }
            Notice::Skipped(cause) => self
                .link
                .subscribers()
                .tell_all(Event::Skipped { cause, event: None }),
            Notice::Ended(error) => {
                let reason = match &error {
                    Error::Unauthenticated => Reason::Unauthenticated,
                    Error::StreamEnded { cause, .. } => Reason::StreamEnded {
                        cause: cause.clone(),
                    },
                    error => Reason::StreamEnded {
                        cause: describe(error),
                    },
                };
                self.link.stream_error.set(error).ok();
                self.presence.handle_lanes_closed(now);
                self.link.advance(Phase::Stopped(reason));
            }
        }
    }

    /// Brings everything in step with the phase, the lanes and the time.
    fn handle_time(&mut self, now: Now, phase: Phase) {
        let has_live_subscribers = self.link.subscribers().everything.has_subscribers();
        if self.leaving.is_none() && self.joined.is_none() {
            if has_live_subscribers || self.presence.wants_lanes(now) {
                self.lanes.open(self.presence.has_been_heard(now));
            } else {
                self.close_lanes(now);
            }
        }
        let outage = self.presence.outage(now);
        self.commands.handle_time(now, phase, outage);
        self.publish_health(now);
    }

    /// Does nothing while frames that the lanes have brought are unread.
    fn close_lanes(&mut self, now: Now) {
        if self.is_stream_drained {
            self.lanes.close();
            self.presence.handle_lanes_closed(now);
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
            .link
            .database
            .trouble()
            .map(|error| format!("{error:#}")))
        .or_else(|| no_lane.map(|cause| format!("no lane is up: {cause}")))
        .or_else(|| is_held.then(|| "Mapier has asked for a pause".to_owned()))
        .or_else(|| pacer.pause_cause().map(str::to_owned));
        let lanes_up = self.presence.lanes_up();
        let health = Health {
            lanes_up,
            is_heard: conditions.outage.is_none(),
            is_listener: self.presence.holds_place(),
            paused,
            window: pacer.window(now.stamp),
            under_way: pacer.under_way(),
            outbox_problem: None,
        };
        self.link.publish(health, self.presence.lane_failure());
    }

    fn deadline(&self, now: Now) -> Moment {
        let of_commands = self.commands.poll_timeout(now);
        // While a round runs, its end is what lets the next one start.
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
            stamp: self.link.database.now(),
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
