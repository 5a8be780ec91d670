//! When each lane dials, and when it is given up.

use std::cmp::Reverse;
use std::time::Duration;

use super::{IN_FLIGHT, MAX_LANES, RETRY_RULES};
use crate::{Action, Backoff, Ending, Exponential, Moment, Phase, Policy, Reconnector, Timeout};

/// Lanes open at least this far apart, so that an age limit at the server never ends two at once.
///
/// An orderly end proves delivery only up to `IN_FLIGHT` before it. The other 500 ms are a margin,
/// so that lanes that drift together are moved apart while one still covers the other's reconnect.
const MIN_STAGGER: Duration = IN_FLIGHT.saturating_add(Duration::from_millis(500));
const STAGGER_JITTER: Duration = Duration::from_millis(1500);

/// A `retry` hint beyond this could keep one lane waiting until the other ends too.
const LONGEST_HINT: Duration = Duration::from_secs(1);

/// Only one lane dials at a time. Once no lane is open, a spare's attempt gets only this long, so
/// that a hung one does not delay the replacement.
const SPARE_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a lane may be silent after another has brought an event that it should have had too.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// The backoff of a spare lane while the server seems to allow no more connections.
const SPARE_BACKOFF: Exponential =
    Exponential::new(Duration::from_secs(8), Duration::from_secs(300));

/// A connection that ends this soon after a spare opened suggests that the server allows no more.
const DISPLACEMENT_WINDOW: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Schedule {
    lanes: Vec<Lane>,
    /// How long after the newest opening the next lane dials, if it had to wait for that.
    stagger: Duration,
    /// How often in a row the server has rejected a spare, or closed another lane right after a
    /// spare opened.
    spare_rejections: u32,
    spares_held_until: Moment,
    jitter: fastrand::Rng,
}

#[derive(Debug)]
struct Lane {
    machine: Reconnector,
    /// Whether another lane was up when this one last dialled, which makes this one a spare.
    is_spare: bool,
    /// When another lane first brought an event since this one last carried a byte. If this one
    /// stays silent, it has stalled.
    behind_since: Option<Moment>,
}

impl Schedule {
    pub(super) fn new(policy: &Policy, count: usize, now: Moment, jitter_seed: u64) -> Self {
        let new_lane = |_| Lane {
            machine: Reconnector::new(policy.clone(), now, jitter_seed),
            is_spare: false,
            behind_since: None,
        };
        Self {
            lanes: (0..count.clamp(1, MAX_LANES)).map(new_lane).collect(),
            stagger: MIN_STAGGER,
            spare_rejections: 0,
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
        self.lanes[lane].behind_since = None;
        self.stagger = MIN_STAGGER + STAGGER_JITTER.mul_f64(self.jitter.f64());
    }

    pub(super) fn handle_bytes(&mut self, now: Moment, lane: usize) {
        self.lane_mut(lane).handle_bytes(now);
        self.lanes[lane].behind_since = None;
    }

    /// This lane was the first to bring an event.
    #[inline]
    pub(super) fn handle_event(&mut self, now: Moment, first: usize) {
        for (lane, other) in self.lanes.iter_mut().enumerate() {
            // The event may have been sent before a lane that has just opened was there to get it.
            let was_there = |opened| now - opened > IN_FLIGHT;
            if lane != first
                && other.behind_since.is_none()
                && other.opened().is_some_and(was_there)
            {
                other.behind_since = Some(now);
            }
        }
    }

    pub(super) fn behind_since(&self, lane: usize) -> Option<Moment> {
        self.lanes[lane].behind_since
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
        self.apply_ending_to_all(now, lane, opened, ending);
    }

    /// Returns the action of the lane whose deadline has come, if any has.
    pub(super) fn take_due(&mut self, now: Moment) -> Option<(usize, Action)> {
        let (due, lane) = self.next_due().filter(|&(due, _)| due <= now)?;
        // A lane's own machine does not know the deadlines that `due` adds, so the timeout is
        // worked out here and the machine is told only that the connection closed.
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
        // On a tie, prefer the lane with more failures, so that one backoff grows during an outage.
        (0..self.lanes.len())
            .filter_map(|lane| Some((self.due(lane)?, lane)))
            .min_by_key(|&(due, lane)| (due, Reverse(self.lanes[lane].machine.failures())))
    }

    pub(super) fn retry_in(&self, now: Moment, lane: usize) -> Duration {
        let own_wait = self.lanes[lane].machine.retry_in(now);
        self.due(lane).map_or(own_wait, |due| due - now)
    }

    /// The lane's next deadline, adjusted for the other lanes. `None` while it must wait for them.
    fn due(&self, lane: usize) -> Option<Moment> {
        let machine = &self.lanes[lane].machine;
        let own = machine.poll_timeout();
        let has_other_open = self
            .active()
            .any(|other| other != lane && self.lanes[other].opened().is_some());
        match machine.phase() {
            Phase::Connecting { since } if self.lanes[lane].is_spare && !has_other_open => {
                Some(own?.min(since + SPARE_CONNECT_TIMEOUT))
            }
            Phase::Connecting { .. } => own,
            _ if self.is_dialling() => None,
            Phase::Waiting { until } => Some(self.newest_opening().map_or(until, |newest| {
                let until = until.max(self.spares_held_until);
                if until < newest + MIN_STAGGER {
                    newest + self.stagger
                } else {
                    until
                }
            })),
            Phase::Open { since, .. } => {
                let behind_since = self.behind_since(lane).filter(|_| has_other_open);
                let stalled = behind_since.map(|at| at + STALL_TIMEOUT);
                let silent = own.into_iter().chain(stalled).min()?;
                // All lanes receive the same bytes, so a quiet spell would otherwise time them all
                // out at once.
                let younger = self.newest_opening().filter(|&newest| newest > since);
                Some(younger.map_or(silent, |newest| silent.max(newest + self.stagger)))
            }
        }
    }

    /// Updates the holds on all lanes, and the backoff of spares, after one lane's ending.
    fn apply_ending_to_all(
        &mut self,
        now: Moment,
        lane: usize,
        opened: Option<Moment>,
        ending: Ending,
    ) {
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
        let is_new =
            |opened: Option<Moment>| opened.is_none_or(|opened| now - opened < DISPLACEMENT_WINDOW);
        let was_rejected = *is_spare && is_new(opened);
        let was_displaced = opened.is_some()
            && self
                .active()
                .any(|other| self.lanes[other].is_spare && is_new(self.lanes[other].opened()));

        if was_rejected || was_displaced {
            self.back_off_spares(now, ending);
        } else if self.newest_opening().is_some()
            || (opened.is_none() && !matches!(ending, Ending::Throttled(_)))
        {
            // Either the server did allow two lanes, or it is down, which says nothing about its
            // limit.
            (self.spare_rejections, self.spares_held_until) = (0, now);
        }
        for machine in self.machines_mut() {
            machine.hold_until(hold);
        }
    }

    fn back_off_spares(&mut self, now: Moment, ending: Ending) {
        self.spare_rejections = self.spare_rejections.saturating_add(1);
        // Back off from the first refusal, but only from the second drop, since one may be an
        // accident.
        let threshold = if ending == Ending::Dropped { 2 } else { 1 };
        if let Some(step) = self.spare_rejections.checked_sub(threshold) {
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
