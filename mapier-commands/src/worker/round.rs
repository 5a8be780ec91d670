//! One round: all that a worker has to write and to read, as one script.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mapier_stream::Moment;

use super::commands::{CommandQueries, ReadOptions};
use super::inbound::InboundQueries;
use super::maintenance::{MaintenanceQueries, RoundKind};
use super::membership::{MembershipInput, MembershipQueries};
use super::{Now, Worker, or_never};
use crate::database::{RETRY_PAUSE, Results, Script};
use crate::listeners::HEARTBEAT;
use crate::stamp::Stopwatch;
use crate::tracker::Phase;
use crate::{Event, LedgerError};

/// What other processes do is seen by polling: often while things happen, and less when they do not.
const SHORTEST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_millis(200);

/// When the next round is due, if nothing asks for one sooner.
#[derive(Default)]
pub(super) struct Schedule {
    heartbeat_at: Moment,
    poll_at: Moment,
    poll_every: Duration,
    failing_since: Option<Moment>,
    retry_at: Moment,
}

impl Schedule {
    pub(super) fn poll_soon(&mut self, now: Now) {
        self.poll_every = SHORTEST_POLL;
        self.poll_at = self.poll_at.min(now.moment + SHORTEST_POLL);
    }

    pub(super) fn poll_now(&mut self, now: Now) {
        (self.poll_at, self.poll_every) = (now.moment, Duration::ZERO);
    }

    pub(super) fn next_due(&self) -> Moment {
        match self.failing_since {
            Some(_) => self.retry_at,
            None => self.heartbeat_at.min(self.poll_at),
        }
    }

    fn take_poll(&mut self, now: Now) -> bool {
        let is_due = now.moment >= self.poll_at;
        if is_due {
            self.poll_every = self
                .poll_every
                .mul_f32(1.5)
                .clamp(SHORTEST_POLL, LONGEST_POLL);
            self.poll_at = now.moment + self.poll_every;
        }
        is_due
    }
}

pub(super) struct Round {
    running: BoxFuture<'static, Result<Results, LedgerError>>,
    started_at: Moment,
    /// Started before the script is sent, so it never understates the age of the time that the
    /// database reports.
    stopwatch: Stopwatch,
    is_heartbeat: bool,
    membership: MembershipQueries,
    commands: CommandQueries,
    inbound: InboundQueries,
    maintenance: MaintenanceQueries,
}

impl Round {
    /// Never completes if no round is running.
    pub(super) async fn results(round: &mut Option<Self>) -> Result<Results, LedgerError> {
        or_never(round.as_mut().map(|round| &mut round.running)).await
    }
}

impl Worker {
    /// Starts a round if there is anything to do.
    pub(super) fn start_round(&mut self, now: Now) -> Option<Round> {
        if now.moment < self.schedule.retry_at {
            return None;
        }
        let is_retry = self.schedule.failing_since.is_some();
        let peers = self.membership.peers(now).filter(|_| !is_retry);
        let must_announce = match peers {
            Some(peers) => {
                self.commands.start_attempts(now, peers);
                false
            }
            None => self.commands.demand(now).wants_room(),
        };
        let is_poll = self.schedule.take_poll(now);
        let is_heartbeat = now.moment >= self.schedule.heartbeat_at
            || is_retry
            || (is_poll && self.shutdown.is_some());
        let is_running = self.commands.conditions().phase == Phase::Running;
        let kind = RoundKind {
            is_heartbeat,
            is_poll,
            may_expire_peers: self.membership.may_expire_peers(now),
            has_silent_worker: self.membership.has_silent_worker(),
        };
        let claims = if is_running {
            self.maintenance.claims(now, &self.commands, kind)
        } else {
            Vec::new()
        };
        let read_options = ReadOptions {
            watches: is_poll,
            has_own_lane: self.membership.lanes_up() > 0,
            counts_own: is_heartbeat && !is_retry,
            may_expire_peers: kind.may_expire_peers,
        };
        let (demand, pace) = (self.commands.demand(now), self.commands.pacer().pace());
        let is_urgent = self.commands.has_work()
            || self.inbound.is_urgent()
            || (is_running && self.maintenance.is_urgent());
        let has_to_poll = || {
            demand.wants_room()
                || self.membership.has_unwritten_changes(demand, &pace)
                || !self.inbound.is_empty()
                || self.commands.awaits_others(read_options)
        };
        if !(is_urgent
            || must_announce
            || is_heartbeat
            || !claims.is_empty()
            || (is_poll && has_to_poll()))
        {
            return None;
        }

        let wants_gaps = self.commands.len() > 0
            || self.shared.subscribers().has_any()
            || self.membership.holds_place()
            || self.inbound.takes_gaps();
        let input = MembershipInput {
            demand,
            pace,
            heard_until: self.inbound.stored_until(now),
            is_heartbeat,
            wants_gaps,
        };
        let mut script = Script::default();
        let membership = self.membership.write(&mut script, now, &input);
        self.maintenance.write_subscriptions(&mut script, now);
        let commands = self.commands.write(&mut script, now, read_options);
        let inbound = self.inbound.write(&mut script, now, self.joined.is_some());
        let maintenance = self.maintenance.write(&mut script, now, claims, kind);
        let database = Arc::clone(&self.shared.database);
        Some(Round {
            running: async move { database.run_once(&script).await }.boxed(),
            started_at: now.moment,
            stopwatch: Stopwatch::now(),
            is_heartbeat,
            membership,
            commands,
            inbound,
            maintenance,
        })
    }

    pub(super) fn finish_round(&mut self, results: Result<Results, LedgerError>) {
        let Some(round) = self.round.take() else {
            return;
        };
        match results {
            Ok(results) => self.handle_results(round, results),
            Err(error) => self.handle_failure(round, &error),
        }
    }

    fn handle_results(&mut self, round: Round, mut results: Results) {
        let now = self.now();
        self.schedule.failing_since = None;
        if round.is_heartbeat {
            self.schedule.heartbeat_at = round.started_at + HEARTBEAT;
        }
        for gap in self.membership.finish(&round.membership, &mut results, now) {
            self.commands.handle_gap(now, gap);
            self.inbound.handle_gap(now, gap);
            let subscribers = self.shared.subscribers();
            subscribers.lanes.send(Event::Gap(gap.into()));
            if self.membership.was_before_own_lanes(gap) {
                subscribers.everything.send(Event::Gap(gap.into()));
            }
        }
        self.commands.handle_shared(now, &self.membership);

        let outcome = self
            .commands
            .finish(round.commands, &mut results, now, round.stopwatch);
        if outcome.has_progressed {
            self.schedule.poll_soon(now);
        }
        if outcome.has_queued_verdicts {
            self.shared.items_changed.send_replace(());
        }
        self.inbound
            .finish(&round.inbound, &mut results, &self.shared);
        self.maintenance.finish(
            round.maintenance,
            &mut results,
            now,
            &mut self.commands,
            &self.shared,
        );
        if let Some(joined) = self.joined.take() {
            joined.send(Ok(())).ok();
        }
    }

    /// The commit may have taken effect all the same. Each part keeps what it must write again.
    fn handle_failure(&mut self, round: Round, error: &LedgerError) {
        let now = self.now();
        self.schedule.retry_at = now.moment + RETRY_PAUSE;
        let failing_for = now.moment - *self.schedule.failing_since.get_or_insert(now.moment);
        let last_error = (failing_for >= self.shared.database.patience()).then_some(error);
        self.membership.handle_failure();
        self.commands
            .handle_failure(round.commands, now, last_error);
        self.maintenance
            .handle_failure(round.maintenance, last_error);
        if let Some(error) = last_error {
            if let Some(joined) = self.joined.take() {
                joined.send(Err(error.clone())).ok();
            }
            if let Some(shutdown) = &mut self.shutdown {
                shutdown.error = Some(error.clone());
            }
        }
    }
}
