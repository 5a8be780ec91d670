//! How many commands may start now. No I/O and no clock.
//!
//! Mapier expires what waits 30 s for the line, and states no rate. So the [`Window`] learns the rate
//! from settlements, [`share`] divides its room among the workers of an account, and the [`Breaker`]
//! stops everything but probes while the line or the API fails.
//!
//! The driver asks for an [`allowance`](Pacer::allowance), calls [`start`](Pacer::start) for each
//! command that it attempts, and reports what becomes of each with the [`Slot`] that it keeps for it.

mod breaker;
mod share;
mod window;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use self::breaker::{Breaker, Pause, PauseState};
pub(crate) use self::share::Demand;
use self::window::Sample;
pub(crate) use self::window::Window;
use crate::record::{Reply, WorkerId};
use crate::stamp::Stamp;
use crate::{ErrorCode, Settlement, Status, Verdict};

/// Mapier's 30 s for dispatch, and time for the frame. A settlement that takes longer is lost.
const SETTLEMENT_LIMIT: Duration = Duration::from_secs(35);
/// Once a later command has settled, an earlier settlement counts as lost after that command's
/// latency plus this time.
const REORDERING_MARGIN: Duration = Duration::from_secs(2);
/// A fixed rate makes up for starts that came this late, so that timers do not lower it.
const RATE_SLACK: Duration = Duration::from_millis(50);

/// What the workers of an account share through the ledger.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pace {
    pub(crate) window: Window,
    pub(crate) pause: PauseState,
}

/// How many of a worker's commands could be attempted now.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ready {
    pub(crate) resends: usize,
    pub(crate) singles: usize,
    pub(crate) batch_rows: usize,
    /// Whether any command is in doubt, also one whose next resend is not yet due.
    pub(crate) has_doubts: bool,
}

/// How many commands may start now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Allowance {
    pub(crate) resends: usize,
    pub(crate) first_attempts: usize,
}

/// The pacer's state for one command, which the driver keeps with that command.
#[derive(Default)]
pub(crate) struct Slot {
    ticket: Option<Ticket>,
    /// The breaker's streak in which it first failed.
    failed_in: Option<u64>,
}

/// Numbers this worker's attempts in the order of their starts.
type Ticket = u64;

/// A command that counts against the window.
struct UnderWay {
    started_at: Stamp,
    queued_at: Option<Stamp>,
    /// The account's commands under way at its start, itself included. `None` for a resend, whose
    /// latency says nothing about the line.
    position: Option<usize>,
    was_alone: bool,
}

pub(crate) struct Pacer {
    me: WorkerId,
    max_window: usize,
    /// The time between first attempts under a fixed rate.
    interval: Option<Duration>,
    window: Window,
    breaker: Breaker,
    under_way: BTreeMap<Ticket, UnderWay>,
    next_ticket: Ticket,
    /// The current probe, and how many commands the other workers had under way at its start.
    probe: Option<(Ticket, usize)>,
    /// A command that has settled, when it did, and how long after that the commands which started
    /// before it stop counting.
    overtaken: Option<(Ticket, Stamp, Duration)>,
    last_start: Stamp,
    last_settled_at: Stamp,
    /// Since when this worker has waited for room. Among workers, the longest wait goes first.
    waiting_since: Option<Stamp>,
    /// How many commands the other workers have under way, as last read.
    elsewhere: usize,
}

impl Pacer {
    pub(crate) fn new(me: WorkerId, max_window: usize, interval: Option<Duration>) -> Self {
        Self {
            me,
            max_window,
            interval,
            window: Window::default(),
            breaker: Breaker::default(),
            under_way: BTreeMap::new(),
            next_ticket: 0,
            probe: None,
            overtaken: None,
            last_start: Stamp::default(),
            last_settled_at: Stamp::default(),
            waiting_since: None,
            elsewhere: 0,
        }
    }

    /// What this worker uses and could use of the window, for the other workers to see.
    pub(crate) fn demand(&mut self, now: Stamp, ready: Ready) -> Demand {
        let wanted = self.wanted(now, ready);
        let singles = wanted.first_attempts.min(ready.singles);
        let batch_rows = wanted.first_attempts - singles;
        // A resend needs no room in the window, but it is counted: it uses some, and during a pause
        // it competes with other workers for the probe.
        let singles = singles + wanted.resends;
        self.waiting_since = (singles + batch_rows > 0).then(|| self.waiting_since.unwrap_or(now));
        Demand {
            worker: self.me,
            under_way: self.under_way.len(),
            singles,
            batch_rows,
            waiting_since: self.waiting_since.unwrap_or_default(),
        }
    }

    /// How many of the `ready` commands may start, given the demands of the other workers.
    pub(crate) fn allowance(&mut self, now: Stamp, ready: Ready, peers: &[Demand]) -> Allowance {
        let (wanted, mine) = (self.wanted(now, ready), self.demand(now, ready));
        let theirs: usize = peers.iter().map(|peer| peer.under_way).sum();
        let is_paused = self.breaker.pause().is_some();
        let room = if is_paused {
            1
        } else {
            self.window
                .size(now)
                .saturating_sub(theirs + mine.under_way)
        };
        let part = share::part_of(room, &mine, peers);
        Allowance {
            resends: if is_paused {
                wanted.resends.min(part)
            } else {
                wanted.resends
            },
            first_attempts: wanted
                .first_attempts
                .min(part.saturating_sub(wanted.resends)),
        }
    }

    /// What could start if the shared window did not limit it.
    fn wanted(&self, now: Stamp, ready: Ready) -> Allowance {
        let first_attempts = (ready.singles + ready.batch_rows)
            .min(self.max_window.saturating_sub(self.under_way.len()))
            .min(self.due_by_rate(now));
        let all = Allowance {
            resends: ready.resends,
            first_attempts,
        };
        self.breaker.restrict(now, all, ready.has_doubts)
    }

    fn due_by_rate(&self, now: Stamp) -> usize {
        self.interval.map_or(usize::MAX, |interval| {
            let idle = self.last_start.age(now).min(interval + RATE_SLACK);
            usize::try_from(idle.as_nanos() / interval.as_nanos().max(1)).unwrap_or(usize::MAX)
        })
    }

    /// An attempt is about to be written to the ledger.
    pub(crate) fn start(&mut self, now: Stamp, slot: &mut Slot, is_resend: bool) {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        slot.ticket = Some(ticket);
        let started = UnderWay {
            started_at: now,
            queued_at: None,
            position: (!is_resend).then_some(self.under_way.len() + 1),
            was_alone: false,
        };
        self.under_way.insert(ticket, started);
        self.waiting_since = Some(now);
        if let Some(interval) = self.interval.filter(|_| !is_resend) {
            self.last_start = (self.last_start + interval).clamp(now - RATE_SLACK, now);
        }
        if self.breaker.start_probe(now, is_resend) {
            self.probe = Some((ticket, self.elsewhere));
        }
    }

    /// Whether a committed attempt may leave. Since its start a pause may have begun, or other workers
    /// may have taken the same room.
    pub(crate) fn confirm(&mut self, now: Stamp, slot: &Slot) -> bool {
        let size = self.window.size(now);
        let mut has_room = true;
        if let Some(started) = slot.ticket.and_then(|it| self.under_way.get_mut(&it))
            && let Some(position) = &mut started.position
        {
            *position += self.elsewhere;
            started.was_alone = *position == 1 && size == 1;
            // Counts are always a little stale, so a small excess passes.
            has_room = self.elsewhere == 0 || *position <= size + (size / 2).max(2);
        }
        match self.breaker.pause() {
            // Whatever another worker has started during a pause is a probe, and one is enough.
            Some(_) => (self.probe).is_some_and(|(probe, elsewhere)| {
                Some(probe) == slot.ticket && self.elsewhere <= elsewhere
            }),
            None => has_room,
        }
    }

    pub(crate) fn handle_reply(&mut self, now: Stamp, slot: &mut Slot, reply: &Reply) {
        match reply {
            Reply::Queued { adopted, .. } => {
                if let Some(started) = slot.ticket.and_then(|it| self.under_way.get_mut(&it)) {
                    started.queued_at = Some(now);
                    started.position.take_if(|_| *adopted);
                }
                self.handle_success(now, false);
                return;
            }
            Reply::Refused(reason) if reason.is_of_account() => {
                (self.breaker).handle_failed_post(now, &mut slot.failed_in, &reason.to_string());
            }
            Reply::Refused(_) => self.handle_success(now, false),
            Reply::Deferred { .. } => {}
            Reply::Unreachable { cause } | Reply::Doubtful { cause } => {
                self.breaker
                    .handle_failed_post(now, &mut slot.failed_in, cause);
            }
        }
        self.release(now, slot);
    }

    /// The command has a settlement, which some worker received at `received_at`.
    pub(crate) fn handle_settled(
        &mut self,
        now: Stamp,
        slot: &mut Slot,
        settlement: &Settlement<'_>,
        received_at: Stamp,
    ) {
        self.last_settled_at = now;
        if settlement.status() == Status::Expired {
            (self.breaker).handle_failed_line(now, "the line let a command expire unsent");
        } else if settlement.error_code() == Some(ErrorCode::OutboundPaused) {
            (self.breaker).handle_failed_line(now, "Mapier has paused the line (outbound_paused)");
        } else if settlement.verdict() == Verdict::Done {
            // Only a success is measured, because a failure may be settled without waiting for the
            // line.
            if let Some((ticket, started)) =
                slot.ticket.and_then(|it| self.under_way.remove_entry(&it))
            {
                let (latency, was_alone) =
                    (received_at.ahead_of(started.started_at), started.was_alone);
                if let Some(position) = started.position {
                    self.window.handle_sample(
                        now,
                        Sample {
                            position,
                            latency,
                            was_alone,
                        },
                    );
                }
                self.overtaken
                    .get_or_insert((ticket, now, latency + REORDERING_MARGIN));
            }
            self.handle_success(now, true);
        }
        self.release(now, slot);
    }

    /// The command no longer counts, for whatever reason.
    pub(crate) fn release(&mut self, now: Stamp, slot: &mut Slot) {
        if let Some(ticket) = slot.ticket.take() {
            self.forget(now, ticket);
        }
    }

    /// No lane was up until `end`, so the settlements of what had started by then may be lost.
    pub(crate) fn handle_gap(&mut self, now: Stamp, end: Stamp) {
        self.forget_queued(now, |_, started| started.started_at <= end);
    }

    /// Allows a probe now. Call it when a lane is up again or the worker starts, since the fault
    /// may be over.
    pub(crate) fn probe_at_once(&mut self) {
        self.breaker.probe_at_once();
    }

    /// Takes in what the other workers have learned, and what they have under way.
    pub(crate) fn handle_shared(&mut self, now: Stamp, shared: &Pace, peers: &[Demand]) {
        self.elsewhere = peers.iter().map(|peer| peer.under_way).sum();
        self.window.merge(now, &shared.window);
        self.breaker.merge(now, &shared.pause);
    }

    pub(crate) fn handle_timeout(&mut self, now: Stamp) {
        self.breaker.handle_timeout(now);
        let is_over =
            |(_, at, wait): &mut (Ticket, Stamp, Duration)| at.left_of(*wait, now).is_zero();
        if let Some((later, ..)) = self.overtaken.take_if(is_over) {
            self.forget_queued(now, |ticket, _| ticket < later);
        }
        while let Some((ticket, queued_at)) = self.oldest_queued()
            && queued_at.age(now) >= SETTLEMENT_LIMIT
        {
            if self.last_settled_at.max(self.window.measured_at) < queued_at {
                (self.breaker).handle_failed_line(now, "the line has settled nothing for 35 s");
            }
            self.forget(now, ticket);
        }
    }

    /// How long until the allowance may change by time alone.
    pub(crate) fn poll_timeout(&self, now: Stamp) -> Option<Duration> {
        let overtaken = self.overtaken.map(|(_, at, wait)| at.left_of(wait, now));
        let oldest = self
            .oldest_queued()
            .map(|(_, at)| at.left_of(SETTLEMENT_LIMIT, now));
        let rate = self
            .interval
            .map(|interval| self.last_start.left_of(interval, now));
        let waits = [rate, self.breaker.wait_left(now)].into_iter().flatten();
        waits
            .filter(|wait| !wait.is_zero())
            .chain(overtaken)
            .chain(oldest)
            .min()
    }

    pub(crate) fn pace(&self) -> Pace {
        Pace {
            window: self.window,
            pause: self.breaker.state().clone(),
        }
    }

    pub(crate) fn window(&self, now: Stamp) -> usize {
        self.window.size(now).min(self.max_window)
    }

    pub(crate) fn under_way(&self) -> usize {
        self.under_way.len()
    }

    pub(crate) fn pause_cause(&self) -> Option<&str> {
        self.breaker.pause().map(|pause| &*pause.cause)
    }

    /// The shortest time from an attempt to its settlement that the line has shown.
    pub(crate) fn quickest(&self) -> Option<Duration> {
        self.window.quickest
    }

    pub(crate) fn line_sent_at(&self) -> Stamp {
        self.window.measured_at
    }

    fn handle_success(&mut self, now: Stamp, is_of_line: bool) {
        if self.breaker.handle_success(now, is_of_line) {
            self.window.restart();
        }
    }

    fn oldest_queued(&self) -> Option<(Ticket, Stamp)> {
        (self.under_way.iter()).find_map(|(ticket, started)| Some((*ticket, started.queued_at?)))
    }

    fn forget_queued(&mut self, now: Stamp, is_lost: impl Fn(Ticket, &UnderWay) -> bool) {
        let queued = self
            .under_way
            .iter()
            .filter(|(_, it)| it.queued_at.is_some());
        let lost = queued
            .filter(|(ticket, it)| is_lost(**ticket, it))
            .map(|(ticket, _)| *ticket);
        for ticket in lost.collect::<Vec<_>>() {
            self.forget(now, ticket);
        }
    }

    fn forget(&mut self, now: Stamp, ticket: Ticket) {
        self.under_way.remove(&ticket);
        if self.probe.take_if(|(probe, _)| *probe == ticket).is_some() {
            self.breaker.end_probe(now);
        }
    }
}

#[cfg(test)]
mod tests;
