//! Subscriptions to values: which are wanted, and which the server holds.

mod asking;
mod copies;
mod leftovers;
mod pulse;
mod saved;
mod watching;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use mapier_stream::{Failures, Moment};
use smallvec::SmallVec;

use super::Outbox;
use super::batches::Allowance;
use crate::{Point, Subject, Subscription, Timeouts};
use copies::Copies;
use leftovers::Leftovers;
use pulse::Pulse;
pub(crate) use saved::SavedPoints;

#[derive(Debug, Default)]
pub(super) struct Points {
    timeouts: Timeouts,
    entries: HashMap<Subscription, Entry>,
    /// Updates are matched by object and attribute, which every version gives.
    by_object: HashMap<String, SmallVec<[Subscription; 2]>>,
    waiting: BTreeSet<Subscription>,
    groups: BTreeMap<u64, Group>,
    next_group: u64,
    leftovers: Leftovers,
    allowance: Allowance,
    /// After a whole batch has failed, the other points wait too.
    held_until: Moment,
    /// Whether a value has come since the server last held no group.
    flowing: bool,
    pulse: Pulse,
}

#[derive(Debug)]
struct Entry {
    point: Point,
    state: State,
    /// Whether a value has come since it was last asked for.
    heard: bool,
    /// The subscription ids in the first of those values, which stand in for a missing location.
    source: Option<Vec<String>>,
    /// Requests in a row that failed.
    failures: Failures,
    /// How often it has been found silent since its last value.
    silences: u32,
    not_before: Moment,
    /// Halved when the server refuses a whole batch, be it for its size or for one entry.
    max_batch: usize,
    /// Set if this stream may carry it twice.
    copies: Option<Box<Copies>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Asked,
    /// Waiting, after a request that may have taken effect.
    Unsure,
    Held(u64),
}

/// One subscription at the server: a single point, or a batch.
#[derive(Debug)]
struct Group {
    location: Option<String>,
    members: BTreeSet<Subscription>,
    /// How many members had no value yet at the last tick.
    unheard: usize,
    /// How long that number has stood still.
    stuck_for: Duration,
}

/// What is known of the subscription that a point leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unknown,
    /// The server no longer lists it.
    Ended,
}

impl Entry {
    fn new(point: Point) -> Self {
        Self {
            point,
            state: State::Waiting,
            heard: false,
            source: None,
            failures: Failures::default(),
            silences: 0,
            not_before: Moment::ZERO,
            max_batch: usize::MAX,
            copies: None,
        }
    }
}

impl Points {
    /// Returns the point's handle, which is `fresh` unless it has one.
    pub(super) fn add(&mut self, fresh: Subscription, point: Point) -> Subscription {
        if let Some(handle) = self.find(point.object_id(), point.attribute()) {
            return handle;
        }
        let siblings = self.by_object.entry(point.object_id().to_owned());
        siblings.or_default().push(fresh);
        self.entries.insert(fresh, Entry::new(point));
        self.waiting.insert(fresh);
        fresh
    }

    pub(super) fn remove(&mut self, handle: Subscription, outbox: &mut Outbox) -> bool {
        self.release(handle, Fate::Unknown, outbox);
        self.forget(handle).is_some()
    }

    pub(super) fn handle_deleted(&mut self, location: &str) {
        self.leftovers.handle_deleted(location);
    }

    pub(super) fn list(&self) -> impl Iterator<Item = (Subscription, Subject)> {
        (self.entries.iter()).map(|(handle, entry)| (*handle, entry.point.clone().into()))
    }

    pub(super) fn is_live(&self, handle: Subscription) -> bool {
        let entry = self.entries.get(&handle);
        entry.is_some_and(|entry| entry.heard && matches!(entry.state, State::Held(_)))
    }

    /// Whether the heartbeats of value subscriptions are due.
    pub(super) fn are_flowing(&self) -> bool {
        self.flowing && !self.groups.is_empty()
    }

    pub(super) fn lose_stream(&mut self) {
        for (handle, entry) in &mut self.entries {
            *entry = Entry {
                max_batch: entry.max_batch.max(asking::LEAST_SHARED_LIMIT),
                ..Entry::new(entry.point.clone())
            };
            self.waiting.insert(*handle);
        }
        self.groups.clear();
        self.leftovers = Leftovers::default();
        self.held_until = Moment::ZERO;
        self.flowing = false;
        self.pulse = Pulse::default();
    }

    #[inline]
    fn find(&self, object_id: &str, attribute: &str) -> Option<Subscription> {
        let mut siblings = self.by_object.get(object_id)?.iter().copied();
        siblings.find(|handle| self.entries[handle].point.attribute() == attribute)
    }

    /// Notes that the server holds these points as one subscription.
    fn hold(&mut self, members: &[Subscription], location: Option<String>) {
        self.next_group += 1;
        for handle in members {
            self.waiting.remove(handle);
            if let Some(entry) = self.entries.get_mut(handle) {
                entry.state = State::Held(self.next_group);
            }
        }
        let group = Group {
            location,
            members: members.iter().copied().collect(),
            unheard: members.len(),
            stuck_for: Duration::ZERO,
        };
        self.groups.insert(self.next_group, group);
    }

    /// Takes a point out of its group. The server can only delete a whole one, so the last does.
    fn release(&mut self, handle: Subscription, fate: Fate, outbox: &mut Outbox) {
        let Some(Entry { point, state, .. }) = self.entries.get(&handle) else {
            return;
        };
        let id = match *state {
            State::Waiting => return,
            State::Asked | State::Unsure => return self.leftovers.add(point, None),
            State::Held(id) => id,
        };
        if let Some(group) = self.groups.get_mut(&id) {
            match fate {
                Fate::Unknown => self.leftovers.add(point, group.location.clone()),
                Fate::Ended => self.leftovers.add_ended(point),
            }
            group.members.remove(&handle);
            if group.members.is_empty() {
                outbox.deletions.add(group.location.take());
                self.groups.remove(&id);
            }
        }
        if self.groups.is_empty() {
            self.flowing = false;
            self.pulse = Pulse::default();
        }
    }

    fn forget(&mut self, handle: Subscription) -> Option<Point> {
        let Entry { point, .. } = self.entries.remove(&handle)?;
        self.waiting.remove(&handle);
        let siblings = self.by_object.get_mut(point.object_id())?;
        siblings.retain(|sibling| *sibling != handle);
        if siblings.is_empty() {
            self.by_object.remove(point.object_id());
        }
        Some(point)
    }
}
