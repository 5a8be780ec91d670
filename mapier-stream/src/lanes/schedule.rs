//! When each lane dials, and when it is given up.

use std::cmp::Reverse;
use std::time::Duration;

use super::{IN_FLIGHT, MAX_LANES, RETRY_RULES};
use crate::{Action, Backoff, Ending, Exponential, Moment, Phase, Policy, Reconnector, Timeout};

/// Lanes open at least this far apart, so that an age limit at the server never ends two at once.
///
/// An end vouches only up to `IN_FLIGHT` before it. The rest is a margin: lanes that drift together
/// are moved apart before one can no longer vouch for the other's reconnect.
const LEAST_STAGGER: Duration = IN_FLIGHT.saturating_add(Duration::from_millis(500));
const STAGGER_JITTER: Duration = Duration::from_millis(1500);

/// A `retry` hint beyond this could keep one lane waiting until the other ends too.
const LONGEST_HINT: Duration = Duration::from_secs(1);

/// How long a spare's attempt may keep the last open lane from being replaced.
const SPARE_PATIENCE: Duration = Duration::from_secs(2);

/// How long a lane may be silent after another has brought an event that it should have had too.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// The wait for a spare lane that the server does not want.
const SPARE_BACKOFF: Exponential =
    Exponential::new(Duration::from_secs(8), Duration::from_secs(300));

/// A connection that ends this soon after a spare opened suggests that the server allows no more.
const CROWDING: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Schedule {
    lanes: Vec<Lane>,
    /// How long after the newest opening the next lane dials, if it had to wait for that.
    stagger: Duration,
    /// Signs in a row that the server has no room for a spare.
    strikes: u32,
    spares_held_until: Moment,
    jitter: fastrand::Rng,
}

#[derive(Debug)]
struct Lane {
    machine: Reconnector,
    /// Whether another lane was up when this one last dialled.
    is_spare: bool,
    /// The first event that another lane has brought since this one last carried a byte.
    passed_by: Option<Moment>,
}

impl Schedule {
    pub(super) fn new(policy: &Policy, count: usize, now: Moment, jitter_seed: u64) -> Self {
        let new_lane = |_| Lane {
            machine: Reconnector::new(policy.clone(), now, jitter_seed),
            is_spare: false,
            passed_by: None,
        };
        Self {
            lanes: (0..count.clamp(1, MAX_LANES)).map(new_lane).collect(),
            stagger: LEAST_STAGGER,
            strikes: 0,
            spares_held_until: now,
            jitter: fastrand::Rng::with_seed(jitter_seed),
        }
    }

    fn lane_mut(&mut self, lane: usize) -> &mut Reconnector {
        &mut self.lanes[lane].machine
    }

    fn machines_mut(&mut self) -> impl Iterator<Item = &mut Reconnector> {
        self.lanes.iter_mut().map(|lane| &mut lane.machine)
    }

    pub(super) fn set_idle_timeout(&mut self, timeout: Duration) {
        for machine in self.machines_mut() {
            machine.policy_mut().idle_timeout = Some(timeout);
        }
    }

    pub(super) fn handle_retry_hint(&mut self, lane: usize, hint: Duration) {
        let hint = if self.lanes.len() > 1 {
            hint.min(LONGEST_HINT)
        } else {
            hint
        };
        self.lane_mut(lane).set_retry_hint(Some(hint));
    }

    pub(super) fn handle_opened(&mut self, now: Moment, lane: usize) {
        self.lane_mut(lane).handle_opened(now);
        self.lanes[lane].passed_by = None;
        self.stagger = LEAST_STAGGER + STAGGER_JITTER.mul_f64(self.jitter.f64());
    }

    pub(super) fn handle_bytes(&mut self, now: Moment, lane: usize) {
        self.lane_mut(lane).handle_bytes(now);
        self.lanes[lane].passed_by = None;
    }

    /// This lane was the first to bring an event.
    #[inline]
    pub(super) fn handle_event(&mut self, now: Moment, first: usize) {
        for (lane, other) in self.lanes.iter_mut().enumerate() {
            // The event may have been sent before a lane that has just opened was there to get it.
            let was_there = |opened| now - opened > IN_FLIGHT;
            if lane != first && other.passed_by.is_none() && other.opened().is_some_and(was_there) {
                other.passed_by = Some(now);
            }
        }
    }

    pub(super) fn passed_by(&self, lane: usize) -> Option<Moment> {
        self.lanes[lane].passed_by
    }

    pub(super) fn handle_closed(&mut self, now: Moment, lane: usize, ending: Ending) {
        let capped = |wait: Option<Duration>| wait.map(|wait| RETRY_RULES.bound_retry_after(wait));
        let ending = match ending {
            Ending::Dropped => Ending::Dropped,
            Ending::Refused(wait) => Ending::Refused(capped(wait)),
            Ending::Throttled(wait) => Ending::Throttled(capped(wait)),
        };
        let opened = self.lanes[lane].opened();
        self.lane_mut(lane).handle_closed(now, ending);
        self.weigh_ending(now, lane, opened, ending);
    }

    /// Lets the lane whose time has come act.
    pub(super) fn take_due(&mut self, now: Moment) -> Option<(usize, Action)> {
        let (due, lane) = self.next_due().filter(|&(due, _)| due <= now)?;
        // The limits that the lanes add are unknown to a lane's own machine, so it is told of a close.
        let timeout = match self.lanes[lane].machine.phase() {
            Phase::Waiting { .. } => {
                self.lanes[lane].is_spare = self.newest_opening().is_some();
                self.lane_mut(lane).handle_timeout(now);
                return Some((lane, self.lane_mut(lane).poll_action()?));
            }
            Phase::Connecting { since } => Timeout::Connect(due - since),
            Phase::Open { since, heard: None } => Timeout::FirstByte(due - since),
            Phase::Open {
                heard: Some(heard), ..
            } => Timeout::Idle(due - heard),
        };
        self.handle_closed(now, lane, Ending::Dropped);
        Some((lane, Action::Close(timeout)))
    }

    pub(super) fn next_due(&self) -> Option<(Moment, usize)> {
        // On a tie the lane that has been failing goes on, so that an outage climbs one backoff.
        (0..self.lanes.len())
            .filter_map(|lane| Some((self.due(lane)?, lane)))
            .min_by_key(|&(due, lane)| (due, Reverse(self.lanes[lane].machine.failures())))
    }

    pub(super) fn retry_in(&self, now: Moment, lane: usize) -> Duration {
        let own_wait = self.lanes[lane].machine.retry_in(now);
        self.due(lane).map_or(own_wait, |due| due - now)
    }

    /// When the lane's own timer may act, given the others. `None` while it must wait for them.
    fn due(&self, lane: usize) -> Option<Moment> {
        let machine = &self.lanes[lane].machine;
        let own = machine.poll_timeout();
        let has_other_open = self
            .active()
            .any(|other| other != lane && self.lanes[other].opened().is_some());
        match machine.phase() {
            Phase::Connecting { since } if self.lanes[lane].is_spare && !has_other_open => {
                Some(own?.min(since + SPARE_PATIENCE))
            }
            Phase::Connecting { .. } => own,
            _ if self.is_dialling() => None,
            Phase::Waiting { until } => Some(self.newest_opening().map_or(until, |newest| {
                let until = until.max(self.spares_held_until);
                if until < newest + LEAST_STAGGER {
                    newest + self.stagger
                } else {
                    until
                }
            })),
            Phase::Open { since, .. } => {
                let passed_by = self.passed_by(lane).filter(|_| has_other_open);
                let stalled = passed_by.map(|at| at + STALL_TIMEOUT);
                let silent = own.into_iter().chain(stalled).min()?;
                // Lanes hear the same events, so a quiet spell would time them all out at once.
                let younger = self.newest_opening().filter(|&newest| newest > since);
                Some(younger.map_or(silent, |newest| silent.max(newest + self.stagger)))
            }
        }
    }

    /// Applies to all lanes what the end of one says about the server.
    fn weigh_ending(&mut self, now: Moment, lane: usize, opened: Option<Moment>, ending: Ending) {
        let Lane {
            machine, is_spare, ..
        } = &self.lanes[lane];
        // With no lane up, only the one that failed tries again.
        let is_outage = !is_spare && self.active().next().is_none();
        let hold = if is_outage {
            now + machine.retry_in(now)
        } else {
            machine.held_until()
        };
        let is_new = |opened: Option<Moment>| opened.is_none_or(|opened| now - opened < CROWDING);
        let was_turned_away = *is_spare && is_new(opened);
        let was_displaced = opened.is_some()
            && self
                .active()
                .any(|other| self.lanes[other].is_spare && is_new(self.lanes[other].opened()));

        if was_turned_away || was_displaced {
            self.strike(now, ending);
        } else if self.newest_opening().is_some()
            || (opened.is_none() && !matches!(ending, Ending::Throttled(_)))
        {
            // Two lanes did fit; or the server is down, which says nothing about its room.
            (self.strikes, self.spares_held_until) = (0, now);
        }
        for machine in self.machines_mut() {
            machine.hold_until(hold);
        }
    }

    fn strike(&mut self, now: Moment, ending: Ending) {
        self.strikes = self.strikes.saturating_add(1);
        // A refusal is meant; one drop may be chance.
        let pardoned = if ending == Ending::Dropped { 2 } else { 1 };
        if let Some(step) = self.strikes.checked_sub(pardoned) {
            self.spares_held_until = now + SPARE_BACKOFF.delay(step, self.jitter.f64());
        }
    }

    fn active(&self) -> impl Iterator<Item = usize> {
        (0..self.lanes.len())
            .filter(|&lane| !matches!(self.lanes[lane].machine.phase(), Phase::Waiting { .. }))
    }

    fn is_dialling(&self) -> bool {
        self.active()
            .any(|lane| self.lanes[lane].opened().is_none())
    }

    fn newest_opening(&self) -> Option<Moment> {
        self.lanes.iter().filter_map(Lane::opened).max()
    }
}

impl Lane {
    fn opened(&self) -> Option<Moment> {
        match self.machine.phase() {
            Phase::Open { since, .. } => Some(since),
            _ => None,
        }
    }
}
