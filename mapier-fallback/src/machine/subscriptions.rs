//! The subscriptions of one machine, and the routing of inputs to them.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use mapier_stream::Moment;
use slotmap::SlotMap;
use smallvec::SmallVec;

use super::connection::ConnectionView;
use super::outputs::Outputs;
use super::reduced_state::StateSlot;
use super::subscription::{Context, SubscriptionMachine};
use super::{Action, SubscriptionId};
use crate::{Binding, Event, Policy};

type Recipients = SmallVec<[SubscriptionId; 2]>;

pub(super) struct Subscriptions<S, E, T> {
    pub(super) binding: Binding<S, E, T>,
    pub(super) outputs: Outputs<E>,
    pub(super) connection: ConnectionView,
    /// A stopped subscription stays until the driver has taken its `Action::Stopped`, so that its
    /// last state can be read.
    by_id: SlotMap<SubscriptionId, SubscriptionMachine<E, T>>,
    by_key: HashMap<CompactString, Recipients>,
    /// All subscriptions, if the binding reads no keys.
    unkeyed: Recipients,
}

/// Builds a `Context`. A method would borrow all of `self`, and so conflict with a borrow of
/// `by_id`.
macro_rules! context {
    ($all:ident, $now:ident) => {
        &mut Context {
            now: $now,
            connection: $all.connection,
            binding: &$all.binding,
            outputs: &mut $all.outputs,
        }
    };
}

impl<S, E: Clone, T> Subscriptions<S, E, T> {
    pub(super) fn new(binding: Binding<S, E, T>, seed: u64) -> Self {
        Self {
            binding,
            outputs: Outputs::new(seed),
            connection: ConnectionView::default(),
            by_id: SlotMap::with_key(),
            by_key: HashMap::default(),
            unkeyed: Recipients::new(),
        }
    }

    pub(super) fn is_keyed(&self) -> bool {
        self.binding.rules.key.is_some()
    }

    pub(super) fn get(&self, id: SubscriptionId) -> Option<&SubscriptionMachine<E, T>> {
        self.by_id.get(id)
    }

    /// The fewest events that any hydrating subscription can still hold. `None` if the binding
    /// reads keys.
    pub(super) fn room(&self) -> Option<usize> {
        let rooms = self.unkeyed.iter().filter_map(|&id| self.by_id[id].room());
        rooms.min()
    }

    pub(super) fn add(
        &mut self,
        now: Moment,
        key: &str,
        policy: Arc<Policy>,
        slot: StateSlot<T>,
    ) -> SubscriptionId {
        let start = |id| SubscriptionMachine::start(id, key, policy, slot, context!(self, now));
        let id = self.by_id.insert_with_key(start);
        if self.is_keyed() {
            self.by_key.entry(key.into()).or_default().push(id);
        } else {
            self.unkeyed.push(id);
        }
        id
    }

    /// Calls `input` on one subscription, unless it has stopped.
    pub(super) fn update<R>(
        &mut self,
        now: Moment,
        id: SubscriptionId,
        input: impl FnOnce(&mut SubscriptionMachine<E, T>, &mut Context<'_, S, E, T>) -> R,
    ) -> Option<R> {
        let subscription = self.by_id.get_mut(id).filter(|it| !it.is_stopped())?;
        let cx = context!(self, now);
        let result = input(subscription, cx);
        subscription.finish_input(cx);
        Some(result)
    }

    pub(super) fn update_all(
        &mut self,
        now: Moment,
        input: impl Fn(&mut SubscriptionMachine<E, T>, &mut Context<'_, S, E, T>),
    ) {
        let cx = context!(self, now);
        for subscription in self.by_id.values_mut().filter(|it| !it.is_stopped()) {
            input(subscription, cx);
            subscription.finish_input(cx);
        }
    }

    /// Passes an event to the subscriptions with its key. If an id is returned, the caller must
    /// queue the event for that one, which saves a clone.
    #[inline]
    pub(super) fn route(&mut self, now: Moment, event: &Event<E>) -> Option<SubscriptionId> {
        let recipients = match &self.binding.rules.key {
            Some(read_key) => self.by_key.get(&*read_key(event))?,
            None => &self.unkeyed,
        };
        let (&last, others) = recipients.split_last()?;
        let cx = context!(self, now);
        for &id in others {
            self.by_id[id].handle_event(event, cx);
        }
        self.by_id[last].process_event(event, cx).then_some(last)
    }

    pub(super) fn handle_timeout(&mut self, now: Moment) {
        self.outputs.polls.held_until.take_if(|until| *until <= now);
        while let Some(&(due, id)) = self.outputs.timers.first()
            && due <= now
        {
            self.outputs.timers.pop_first();
            self.update(now, id, SubscriptionMachine::handle_timeout);
        }
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        let first_timer = self.outputs.timers.first().map(|(due, _)| *due);
        super::earliest([first_timer, self.outputs.polls.held_until])
    }

    #[inline]
    pub(super) fn poll_action(&mut self) -> Option<Action<E>> {
        match self.outputs.actions.front() {
            None => return self.next_changed_state().map(Action::StateChanged),
            Some(&Action::Stopped(id, _)) => self.remove(id),
            Some(_) => {}
        }
        self.outputs.actions.pop_front()
    }

    fn next_changed_state(&mut self) -> Option<SubscriptionId> {
        loop {
            let id = self.outputs.changed_states.pop()?;
            if let Some(subscription) = self.by_id.get_mut(id) {
                subscription.state_changed = false;
                return Some(id);
            }
        }
    }

    #[cold]
    fn remove(&mut self, id: SubscriptionId) {
        let Some(subscription) = self.by_id.remove(id) else {
            return;
        };
        let recipients = self.by_key.get_mut(&subscription.key);
        let recipients = recipients.unwrap_or(&mut self.unkeyed);
        recipients.retain(|other| *other != id);
        if recipients.is_empty() {
            self.by_key.remove(&subscription.key);
        }
    }
}
