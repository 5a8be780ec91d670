//! The subscriptions of one machine, and the way from an input to those it concerns.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use mapier_stream::Moment;
use slotmap::SlotMap;
use smallvec::SmallVec;

use super::agenda::Agenda;
use super::follower::{Context, Follower};
use super::link::LinkView;
use super::reduced::Cell;
use super::{Action, SubscriptionId};
use crate::{Binding, Event, Policy};

type Recipients = SmallVec<[SubscriptionId; 2]>;

pub(super) struct Roster<S, E, T> {
    pub(super) binding: Binding<S, E, T>,
    pub(super) agenda: Agenda<E>,
    pub(super) link: LinkView,
    /// One that has stopped stays until the driver has been told, so that its state can be read.
    followers: SlotMap<SubscriptionId, Follower<E, T>>,
    by_key: HashMap<CompactString, Recipients>,
    /// Everyone, if the binding reads no keys.
    unkeyed: Recipients,
}

/// Borrows the fields one by one, so that `followers` stays free.
macro_rules! context {
    ($roster:ident, $now:ident) => {
        &mut Context {
            now: $now,
            link: $roster.link,
            binding: &$roster.binding,
            agenda: &mut $roster.agenda,
        }
    };
}

impl<S, E: Clone, T> Roster<S, E, T> {
    pub(super) fn new(binding: Binding<S, E, T>, seed: u64) -> Self {
        Self {
            binding,
            agenda: Agenda::new(seed),
            link: LinkView::default(),
            followers: SlotMap::with_key(),
            by_key: HashMap::default(),
            unkeyed: Recipients::new(),
        }
    }

    pub(super) fn is_keyed(&self) -> bool {
        self.binding.rules.key.is_some()
    }

    pub(super) fn get(&self, id: SubscriptionId) -> Option<&Follower<E, T>> {
        self.followers.get(id)
    }

    /// The least room that any subscription has to hold events, if all events are for all.
    pub(super) fn room(&self) -> Option<usize> {
        let rooms = self
            .unkeyed
            .iter()
            .filter_map(|&id| self.followers[id].room());
        rooms.min()
    }

    pub(super) fn add(
        &mut self,
        now: Moment,
        key: &str,
        policy: Arc<Policy>,
        cell: Cell<T>,
    ) -> SubscriptionId {
        let start = |id| Follower::start(id, key, policy, cell, context!(self, now));
        let id = self.followers.insert_with_key(start);
        if self.is_keyed() {
            self.by_key.entry(key.into()).or_default().push(id);
        } else {
            self.unkeyed.push(id);
        }
        id
    }

    /// Gives an input to one subscription, unless it has stopped.
    pub(super) fn tell<R>(
        &mut self,
        now: Moment,
        id: SubscriptionId,
        input: impl FnOnce(&mut Follower<E, T>, &mut Context<'_, S, E, T>) -> R,
    ) -> Option<R> {
        let follower = self.followers.get_mut(id).filter(|f| !f.is_stopped())?;
        let cx = context!(self, now);
        let result = input(follower, cx);
        follower.settle(cx);
        Some(result)
    }

    pub(super) fn tell_all(
        &mut self,
        now: Moment,
        input: impl Fn(&mut Follower<E, T>, &mut Context<'_, S, E, T>),
    ) {
        let cx = context!(self, now);
        for follower in self.followers.values_mut().filter(|f| !f.is_stopped()) {
            input(follower, cx);
            follower.settle(cx);
        }
    }

    /// Gives an event to those it is for. The caller must queue it for the one returned.
    #[inline]
    pub(super) fn route(&mut self, now: Moment, event: &Event<E>) -> Option<SubscriptionId> {
        let recipients = match &self.binding.rules.key {
            Some(read_key) => self.by_key.get(&*read_key(event))?,
            None => &self.unkeyed,
        };
        let (&last, others) = recipients.split_last()?;
        let cx = context!(self, now);
        for &id in others {
            self.followers[id].handle_event(event, cx);
        }
        self.followers[last].screen(event, cx).then_some(last)
    }

    pub(super) fn handle_timeout(&mut self, now: Moment) {
        self.agenda.polls.held_until.take_if(|until| *until <= now);
        while let Some(&(due, id)) = self.agenda.timers.first()
            && due <= now
        {
            self.agenda.timers.pop_first();
            self.tell(now, id, Follower::handle_timeout);
        }
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        let first_timer = self.agenda.timers.first().map(|(due, _)| *due);
        super::earliest([first_timer, self.agenda.polls.held_until])
    }

    #[inline]
    pub(super) fn poll_action(&mut self) -> Option<Action<E>> {
        match self.agenda.actions.front() {
            None => return self.next_changed_state().map(Action::StateChanged),
            Some(&Action::Stopped(id, _)) => self.remove(id),
            Some(_) => {}
        }
        self.agenda.actions.pop_front()
    }

    fn next_changed_state(&mut self) -> Option<SubscriptionId> {
        loop {
            let id = self.agenda.changed_states.pop()?;
            if let Some(follower) = self.followers.get_mut(id) {
                follower.state_changed = false;
                return Some(id);
            }
        }
    }

    #[cold]
    fn remove(&mut self, id: SubscriptionId) {
        let Some(follower) = self.followers.remove(id) else {
            return;
        };
        let recipients = self.by_key.get_mut(&follower.key);
        let recipients = recipients.unwrap_or(&mut self.unkeyed);
        recipients.retain(|other| *other != id);
        if recipients.is_empty() {
            self.by_key.remove(&follower.key);
        }
    }
}
