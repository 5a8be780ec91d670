//! Detects the points whose subscription sends nothing, and subscribes to them again.

use std::time::Duration;

use mapier_stream::Moment;

use super::{Group, OldSubscription, Points, State};
use crate::machine::Outputs;
use crate::machine::calls::has_id_in;
use crate::{Event, Heartbeat, HeartbeatScope, Subscription};

/// A point that is asked for again gets twice as long for its first value, up to this many times.
/// Otherwise a slow device would lose each subscription just before it answers.
const MAX_DOUBLINGS: u32 = 3;

impl Points {
    pub(in crate::machine) fn handle_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        outputs: &mut Outputs,
    ) {
        if heartbeat.scope != HeartbeatScope::Values || self.groups.is_empty() {
            return;
        }
        self.heartbeat_monitor.handle_heartbeat();
        let Some(active) = &heartbeat.subscription_ids else {
            return;
        };
        let lost = (self.groups.values())
            .filter(|group| !self.is_listed(group, active))
            // A heartbeat may predate a group, unless it comes after the group's first value.
            .filter(|group| group.members.iter().any(|h| self.entries[h].has_value))
            .flat_map(|group| group.members.iter().copied())
            .collect();
        self.resubscribe(lost, OldSubscription::Ended, outputs);
    }

    fn is_listed(&self, group: &Group, active: &[String]) -> bool {
        if let Some(location) = &group.location {
            return has_id_in(location, active);
        }
        let sources = (group.members.iter()).filter_map(|h| self.entries[h].source_ids.as_ref());
        let mut named = sources.filter(|ids| !ids.is_empty());
        !active.is_empty() && named.all(|ids| ids.iter().any(|id| has_id_in(id, active)))
    }

    /// Counts a tick of silence. Returns whether some point has just timed out for the first time.
    pub(in crate::machine) fn handle_tick(
        &mut self,
        tick: Duration,
        outputs: &mut Outputs,
    ) -> bool {
        if self.expects_heartbeats()
            && self
                .heartbeat_monitor
                .handle_tick(tick, self.timeouts.values)
        {
            let all = self.groups.values().flat_map(|g| g.members.iter().copied());
            self.resubscribe(all.collect(), OldSubscription::MayBeAlive, outputs);
            return false;
        }

        let mut silent = Vec::new();
        for group in self
            .groups
            .values_mut()
            .filter(|group| group.without_value > 0)
        {
            let without_value =
                (group.members.iter().copied()).filter(|h| !self.entries[h].has_value);
            let count = without_value.clone().count();
            // A large batch is given time for as long as its first values keep coming.
            group.stalled_for = if count < group.without_value {
                Duration::ZERO
            } else {
                group.stalled_for + tick
            };
            group.without_value = count;
            let silences = without_value
                .clone()
                .map(|h| self.entries[&h].silences)
                .min();
            let factor = 1 << silences.unwrap_or(0).min(MAX_DOUBLINGS);
            if group.stalled_for > self.timeouts.first_value.saturating_mul(factor) {
                silent.extend(without_value);
            }
        }
        let was_first = silent.iter().any(|h| self.entries[h].silences == 0);
        self.resubscribe(silent, OldSubscription::MayBeAlive, outputs);
        was_first
    }

    fn resubscribe(
        &mut self,
        silent: Vec<Subscription>,
        old: OldSubscription,
        outputs: &mut Outputs,
    ) {
        for &handle in &silent {
            self.leave_group(handle, old, outputs);
            self.wait(handle, State::Waiting, Moment::ZERO);
            if let Some(entry) = self.entries.get_mut(&handle) {
                entry.silences = entry.silences.saturating_add(1);
            }
        }
        if !silent.is_empty() {
            outputs.notices.push_back(Event::Silent(silent));
        }
    }
}
