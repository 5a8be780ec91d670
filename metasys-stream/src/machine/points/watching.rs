//! Matches updates to their points, and notices the points that get none.

use std::time::Duration;

use mapier_stream::Moment;

use super::{Points, State};
use crate::machine::calls::{Outbox, is_among};
use crate::retry::Tries;
use crate::timeouts::subscription_patience;
use crate::{Event, Heartbeat, HeartbeatScope, Point, Subscription, Update, Value};

impl Points {
    /// Gives an update's readings their handles, and says whether any of them is wanted.
    pub(in crate::machine) fn route(&mut self, update: &mut Update) -> bool {
        self.flowing = true;
        self.quiet = self.quiet.and(Some(Duration::ZERO));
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
                    None => return !self.abandoned.contains(&point),
                },
                Err(_) => return true,
            },
        };
        let Some(entry) = self.entries.get_mut(&handle) else {
            return true;
        };
        entry.heard = true;
        entry.tries = Tries::default();
        if let Some(latest) = &mut entry.doubled {
            // Updates tell of changes, so one that changes nothing is the second subscription's.
            let reading = update.reading(slot);
            let text = format!("{reading:?}");
            if text == *latest && reading.value != Value::Absent {
                return false;
            }
            *latest = text;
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
        self.quiet = Some(Duration::ZERO);
        let Some(active) = &heartbeat.subscription_ids else {
            return;
        };
        let lost = (self.groups.values())
            .filter(|group| match &group.location {
                Some(location) => !is_among(location, active),
                None => active.is_empty(),
            })
            // Only a heartbeat that follows a group's first value is sure to be younger than it.
            .filter(|group| group.members.iter().any(|h| self.entries[h].heard))
            .flat_map(|group| group.members.iter().copied())
            .collect();
        self.ask_again(lost, Moment::ZERO, outbox);
    }

    /// Counts a tick of silence. Says whether a first request for some points went unanswered.
    pub(in crate::machine) fn handle_tick(
        &mut self,
        now: Moment,
        tick: Duration,
        outbox: &mut Outbox,
    ) -> bool {
        self.quiet = self.quiet.map(|quiet| quiet + tick);
        if self.quiet >= Some(subscription_patience(self.timeouts.values)) {
            let all = self.groups.values().flat_map(|g| g.members.iter().copied());
            self.ask_again(all.collect(), now, outbox);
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
            if group.stuck_for > self.timeouts.first_value {
                silent.extend(unheard);
            }
        }
        let Some(tries) = silent.iter().map(|h| self.entries[h].tries).min() else {
            return false;
        };
        let wait = match tries.all {
            0 => Duration::ZERO,
            _ => outbox.retries.wait(tries),
        };
        self.ask_again(silent, now + wait, outbox);
        tries.all == 0
    }

    fn ask_again(&mut self, silent: Vec<Subscription>, at: Moment, outbox: &mut Outbox) {
        for &handle in &silent {
            self.release(handle, outbox);
            self.wait(handle, State::Waiting, at);
            if let Some(entry) = self.entries.get_mut(&handle) {
                entry.tries.count(None);
                // The old subscription may be alive after all, and beyond deletion.
                entry.doubled = Some(String::new());
            }
        }
        if !silent.is_empty() {
            outbox.notices.push_back(Event::Silent(silent));
        }
    }
}
