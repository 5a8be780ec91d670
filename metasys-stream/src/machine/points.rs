//! Subscriptions to values: which are wanted, and which the server holds.

mod copy_filter;
mod heartbeat_monitor;
mod routing;
mod saved;
mod silence;
mod stale;
mod subscribing;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use mapier_stream::{Failures, Moment};
use smallvec::SmallVec;

use super::Outputs;
use super::batches::RateLimiter;
use crate::{Point, Subject, Subscription, Timeouts};
use copy_filter::CopyFilter;
use heartbeat_monitor::HeartbeatMonitor;
pub(crate) use saved::SavedPoints;
use stale::StaleSubscriptions;

#[derive(Debug, Default)]
pub(super) struct Points {
    timeouts: Timeouts,
    entries: HashMap<Subscription, Entry>,
    /// Updates are matched by object and attribute, which every version gives.
    by_object: HashMap<String, SmallVec<[Subscription; 2]>>,
    waiting: BTreeSet<Subscription>,
    groups: BTreeMap<u64, Group>,
    next_group: u64,
    stale: StaleSubscriptions,
    rate_limiter: RateLimiter,
    /// After a whole batch has failed, the other points wait too.
    held_until: Moment,
    /// Whether any value has come. It is reset when the last group goes.
    has_any_value: bool,
    heartbeat_monitor: HeartbeatMonitor,
}

#[derive(Debug)]
struct Entry {
    point: Point,
    state: State,
    /// Whether a value has come since it was last asked for.
    has_value: bool,
    /// The subscription ids in the first of those values, which stand in for a missing location.
    source_ids: Option<Vec<String>>,
    /// Requests in a row that failed.
    failures: Failures,
    /// How often it has been found silent since its last value.
    silences: u32,
    not_before: Moment,
    /// Halved when the server refuses a whole batch, be it for its size or for one entry.
    max_batch: usize,
    /// Set if this stream may carry it twice.
    copy_filter: Option<Box<CopyFilter>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Requested,
    /// Waiting for a retry, after a request that failed but may have taken effect.
    Uncertain,
    /// The server has accepted it, as a member of this group.
    Subscribed(u64),
}

/// One subscription at the server: a single point, or a batch.
#[derive(Debug)]
struct Group {
    location: Option<String>,
    members: BTreeSet<Subscription>,
    /// How many members had no value yet at the last tick.
    without_value: usize,
    /// The time since that number last fell.
    stalled_for: Duration,
}

/// What is known of the subscription that a point leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum OldSubscription {
    MayBeAlive,
    /// The server no longer lists it.
    Ended,
}

impl Entry {
    fn new(point: Point) -> Self {
        Self {
            point,
            state: State::Waiting,
            has_value: false,
            source_ids: None,
            failures: Failures::default(),
            silences: 0,
            not_before: Moment::ZERO,
            max_batch: usize::MAX,
            copy_filter: None,
        }
    }
}

impl Points {
    /// Adds a point with the handle `fresh`, unless it exists. Returns its handle.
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

    pub(super) fn remove(&mut self, handle: Subscription, outputs: &mut Outputs) -> bool {
        self.leave_group(handle, OldSubscription::MayBeAlive, outputs);
        self.remove_entry(handle).is_some()
    }

    pub(super) fn handle_deleted(&mut self, location: &str) {
        self.stale.handle_deleted(location);
    }

    pub(super) fn list(&self) -> impl Iterator<Item = (Subscription, Subject)> {
        (self.entries.iter()).map(|(handle, entry)| (*handle, entry.point.clone().into()))
    }

    pub(super) fn is_live(&self, handle: Subscription) -> bool {
        let entry = self.entries.get(&handle);
        entry.is_some_and(|entry| entry.has_value && matches!(entry.state, State::Subscribed(_)))
    }

    /// Whether the heartbeats of value subscriptions are due.
    pub(super) fn expects_heartbeats(&self) -> bool {
        self.has_any_value && !self.groups.is_empty()
    }

    pub(super) fn lose_stream(&mut self) {
        for (handle, entry) in &mut self.entries {
            *entry = Entry {
                max_batch: entry.max_batch.max(subscribing::MIN_SHARED_BATCH_LIMIT),
                ..Entry::new(entry.point.clone())
            };
            self.waiting.insert(*handle);
        }
        self.groups.clear();
        self.stale = StaleSubscriptions::default();
        self.held_until = Moment::ZERO;
        self.has_any_value = false;
        self.heartbeat_monitor = HeartbeatMonitor::default();
    }

    #[inline]
    fn find(&self, object_id: &str, attribute: &str) -> Option<Subscription> {
        let mut siblings = self.by_object.get(object_id)?.iter().copied();
        siblings.find(|handle| self.entries[handle].point.attribute() == attribute)
    }

    /// Notes that the server holds these points as one subscription.
    fn mark_subscribed(&mut self, members: &[Subscription], location: Option<String>) {
        self.next_group += 1;
        for handle in members {
            self.waiting.remove(handle);
            if let Some(entry) = self.entries.get_mut(handle) {
                entry.state = State::Subscribed(self.next_group);
            }
        }
        let group = Group {
            location,
            members: members.iter().copied().collect(),
            without_value: members.len(),
            stalled_for: Duration::ZERO,
        };
        self.groups.insert(self.next_group, group);
    }

    /// Takes a point out of its group. The server can delete only a whole group, so that happens
    /// when its last point leaves.
    fn leave_group(&mut self, handle: Subscription, old: OldSubscription, outputs: &mut Outputs) {
        let Some(Entry { point, state, .. }) = self.entries.get(&handle) else {
            return;
        };
        let id = match *state {
            State::Waiting => return,
            State::Requested | State::Uncertain => return self.stale.add(point, None),
            State::Subscribed(id) => id,
        };
        if let Some(group) = self.groups.get_mut(&id) {
            match old {
                OldSubscription::MayBeAlive => self.stale.add(point, group.location.clone()),
                OldSubscription::Ended => self.stale.add_ended(point),
            }
            group.members.remove(&handle);
            if group.members.is_empty() {
                outputs.deletions.add(group.location.take());
                self.groups.remove(&id);
            }
        }
        if self.groups.is_empty() {
            self.has_any_value = false;
            self.heartbeat_monitor = HeartbeatMonitor::default();
        }
    }

    fn remove_entry(&mut self, handle: Subscription) -> Option<Point> {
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
