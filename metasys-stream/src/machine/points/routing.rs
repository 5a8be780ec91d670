//! Matches updates to their points, and notices the points that get none.

use std::time::Duration;

use mapier_stream::Moment;

use super::{Fate, Group, Points, State};
use crate::decode::values::subscription_ids;
use crate::machine::Outbox;
use crate::machine::calls::is_among;
use crate::{Event, Heartbeat, HeartbeatScope, Point, Subscription, Update};

/// A point that is asked for again gets twice as long for its first value, up to this many times.
/// Otherwise a slow device would lose each subscription just before it answers.
const MAX_DOUBLINGS: u32 = 3;

impl Points {
    /// Gives an update's readings their handles, and says whether any of them is wanted.
    pub(in crate::machine) fn route(&mut self, update: &mut Update) -> bool {
        self.flowing = true;
        self.pulse.handle_value();
        let mut place = 0;
        while place < update.slots.len() {
            if self.route_reading(update, place) {
                place += 1;
            } else {
                update.slots.remove(place);
            }
        }
        place > 0
    }

    #[inline]
    fn route_reading(&mut self, update: &mut Update, place: usize) -> bool {
        let slot = &update.slots[place];
        let (object_id, attribute) = (update.object_id(), update.piece(&slot.attribute));
        let handle = match self.find(object_id, attribute) {
            Some(handle) => handle,
            // The id may be in another case. What nobody asked for is passed on, with no handle.
            None => match Point::new(object_id, attribute) {
                Ok(point) => match self.find(point.object_id(), point.attribute()) {
                    Some(handle) => handle,
                    None => return self.leftovers.count(&point).is_none(),
                },
                Err(_) => return true,
            },
        };
        let Some(entry) = self.entries.get_mut(&handle) else {
            return true;
        };
        entry.heard = true;
        entry.failures.handle_success();
        entry.silences = 0;
        (entry.source).get_or_insert_with(|| subscription_ids(update));
        if let Some(leftovers) = self.leftovers.count(&entry.point) {
            let copies = entry.copies.get_or_insert_default();
            if copies.is_copy(update.reading(slot), &subscription_ids(update), leftovers) {
                return false;
            }
        }
        update.slots[place].subscription = Some(handle);
        true
    }

    pub(in crate::machine) fn handle_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        outbox: &mut Outbox,
    ) {
        if heartbeat.scope != HeartbeatScope::Values || self.groups.is_empty() {
            return;
        }
        self.pulse.handle_heartbeat();
        let Some(active) = &heartbeat.subscription_ids else {
            return;
        };
        let lost = (self.groups.values())
            .filter(|group| !self.is_listed(group, active))
            // Only a heartbeat that follows a group's first value is sure to be younger than it.
            .filter(|group| group.members.iter().any(|h| self.entries[h].heard))
            .flat_map(|group| group.members.iter().copied())
            .collect();
        self.ask_again(lost, Fate::Ended, outbox);
    }

    fn is_listed(&self, group: &Group, active: &[String]) -> bool {
        if let Some(location) = &group.location {
            return is_among(location, active);
        }
        let sources = (group.members.iter()).filter_map(|h| self.entries[h].source.as_ref());
        let mut named = sources.filter(|ids| !ids.is_empty());
        !active.is_empty() && named.all(|ids| ids.iter().any(|id| is_among(id, active)))
    }

    /// Counts a tick of silence. Says whether a first request for some points went unanswered.
    pub(in crate::machine) fn handle_tick(&mut self, tick: Duration, outbox: &mut Outbox) -> bool {
        if self.are_flowing() && self.pulse.handle_tick(tick, self.timeouts.values) {
            let all = self.groups.values().flat_map(|g| g.members.iter().copied());
            self.ask_again(all.collect(), Fate::Unknown, outbox);
            return false;
        }

        let mut silent = Vec::new();
        for group in self.groups.values_mut().filter(|group| group.unheard > 0) {
            let unheard = (group.members.iter().copied()).filter(|h| !self.entries[h].heard);
            let count = unheard.clone().count();
            // A large batch is given time for as long as its first values keep coming.
            group.stuck_for = if count < group.unheard {
                Duration::ZERO
            } else {
                group.stuck_for + tick
            };
            group.unheard = count;
            let silences = unheard.clone().map(|h| self.entries[&h].silences).min();
            let factor = 1 << silences.unwrap_or(0).min(MAX_DOUBLINGS);
            if group.stuck_for > self.timeouts.first_value.saturating_mul(factor) {
                silent.extend(unheard);
            }
        }
        let was_first = silent.iter().any(|h| self.entries[h].silences == 0);
        self.ask_again(silent, Fate::Unknown, outbox);
        was_first
    }

    fn ask_again(&mut self, silent: Vec<Subscription>, fate: Fate, outbox: &mut Outbox) {
        for &handle in &silent {
            self.release(handle, fate, outbox);
            self.wait(handle, State::Waiting, Moment::ZERO);
            if let Some(entry) = self.entries.get_mut(&handle) {
                entry.silences = entry.silences.saturating_add(1);
            }
        }
        if !silent.is_empty() {
            outbox.notices.push_back(Event::Silent(silent));
        }
    }
}
