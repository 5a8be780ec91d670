//! The promises, checked against what one subscriber sees.

use std::collections::BTreeMap;
use std::time::Duration;

use mapier_fallback::machine::Moment;
use mapier_fallback::{Event, Origin};

use super::network::{LONGEST_DELAY, LONGEST_RETRY_AFTER};
use super::server::{Change, EpochCounter, Resource, State};
use super::{Case, Restarts};

impl Case {
    /// The longest time from one poll to the next, unless the server asks for a pause.
    fn longest_poll_gap(&self) -> Duration {
        self.policy.poll_timeout.unwrap() + self.policy.poll_ceiling.unwrap().max(self.backoff_cap)
    }

    /// When the state must be the server's: one poll after the last fault has played out.
    pub(super) fn converges_at(&self) -> Moment {
        let policy = &self.policy;
        let one_poll = self.longest_poll_gap().max(LONGEST_RETRY_AFTER) + self.poll_latency;
        let quiet = self.faults_end + LONGEST_DELAY + one_poll;
        // While the server goes on changing, a stream that is still down is still a fault. A poll
        // that is out when it comes back may be too early.
        let stream_is_back = policy.stale_timeout.unwrap()
            + self.backoff_cap.max(policy.refusal_probe_interval.unwrap());
        Moment::new(if self.busy {
            quiet + stream_is_back + one_poll
        } else {
            quiet
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Checker {
    last_delivered: Option<EpochCounter>,
    /// The highest counter delivered in each epoch.
    reached: BTreeMap<u32, u32>,
    last_state: Option<EpochCounter>,
    last_poll: Option<Moment>,
    early_polls: u32,
}

impl Checker {
    pub(super) fn check_event(&mut self, event: &Event<Change>, case: &Case) {
        let place @ EpochCounter(epoch, counter) = event.data().0;
        let reached = self.reached.insert(epoch, counter);
        if event.origin() == Origin::Repair {
            assert_eq!(
                reached,
                Some(counter),
                "a repair is of the version last seen"
            );
        } else {
            assert!(reached < Some(counter), "{place} was seen or passed before");
        }
        // Nothing tells a late event of an epoch that was never seen from a restart.
        let may_be_a_restart = case.restarts == Restarts::LeaveLateEvents
            && event.origin() == Origin::Stream
            && reached.is_none();
        let before = self.last_delivered.replace(place);
        assert!(before <= Some(place) || may_be_a_restart, "back to {place}");
    }

    pub(super) fn check_state(&mut self, state: &State, resource: &Resource, case: &Case) {
        let before = self.last_state.replace(state.place);
        let changes_epoch = before.is_some_and(|before| before.0 != state.place.0);
        let may_be_a_restart = changes_epoch && case.restarts == Restarts::LeaveLateEvents;
        assert!(
            before <= Some(state.place) || may_be_a_restart,
            "back to {state:?}"
        );
        if case.dense {
            assert!(resource.age_of(state).is_some(), "{state:?} has a hole");
        }
    }

    pub(super) fn check_poll(&mut self, now: Moment, held_until: Moment, case: &Case) {
        assert!(now >= held_until, "a poll despite Retry-After");
        self.check_polled_lately(now, held_until, case);
        let least = case.policy.poll_spacing.min(case.policy.deadman_delay);
        if self
            .last_poll
            .replace(now)
            .is_some_and(|last| now - last < least)
        {
            self.early_polls += 1;
        }
        assert!(
            self.early_polls <= 1,
            "only hydration's poll may come early"
        );
    }

    pub(super) fn check_polled_lately(&self, now: Moment, held_until: Moment, case: &Case) {
        let since = now - self.last_poll.unwrap_or_default();
        assert!(
            since <= case.longest_poll_gap() || now <= held_until,
            "no poll for {since:?}"
        );
    }
}
