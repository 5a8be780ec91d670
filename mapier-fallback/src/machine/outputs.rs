//! The outputs that all subscriptions of one machine share: actions, timers and the queue of polls.

use std::collections::{BTreeSet, VecDeque};

use mapier_stream::Moment;

use super::{Action, SubscriptionId};
use crate::Diagnostic;

pub(super) struct Outputs<E> {
    pub(super) actions: VecDeque<Action<E>>,
    /// Subscriptions that get an `Action::StateChanged` once `actions` is empty, so that a batch of
    /// events causes only one.
    pub(super) changed_states: Vec<SubscriptionId>,
    /// At most one entry for each subscription, at or before its deadline. When an event postpones
    /// a deadline the entry is not moved, so handling an event costs the same with any number of
    /// subscriptions.
    pub(super) timers: BTreeSet<(Moment, SubscriptionId)>,
    pub(super) polls: PollQueue,
    /// How many subscriptions have not stopped.
    pub(super) running: usize,
    /// How many subscriptions still need a snapshot that covers an unreadable frame. While any
    /// does, a reconnect resumes from before that frame.
    pub(super) cursor_holders: usize,
    /// The present connection has delivered an event with a new version.
    pub(super) has_new_version: bool,
    /// A snapshot was discarded in favour of a replay, which may need a new connection.
    pub(super) wants_replay: bool,
    pub(super) random: fastrand::Rng,
}

impl<E> Outputs<E> {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            actions: VecDeque::new(),
            changed_states: Vec::new(),
            timers: BTreeSet::new(),
            polls: PollQueue::default(),
            running: 0,
            cursor_holders: 0,
            has_new_version: false,
            wants_replay: false,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, action: Action<E>) {
        self.actions.push_back(action);
    }

    #[cold]
    pub(super) fn report(&mut self, about: Option<SubscriptionId>, diagnostic: Diagnostic) {
        self.push(Action::Diagnostic(about, Box::new(diagnostic)));
    }
}

/// The polls that are due and wait to be sent, first come, first served.
#[derive(Debug, Default)]
pub(super) struct PollQueue {
    /// May contain subscriptions that have since stopped; `waiting` does not count those.
    order: VecDeque<SubscriptionId>,
    waiting: usize,
    /// The end of the pause that a `Retry-After` asked for.
    pub(super) held_until: Option<Moment>,
}

impl PollQueue {
    pub(super) fn join(&mut self, id: SubscriptionId) {
        self.order.push_back(id);
        self.waiting += 1;
    }

    /// Call this when a queued poll is sent, or its subscription stops.
    pub(super) fn leave(&mut self) {
        self.waiting -= 1;
        if self.waiting == 0 {
            self.order.clear();
        }
    }

    pub(super) fn ready(&self) -> usize {
        self.held_until.map_or(self.waiting, |_| 0)
    }

    pub(super) fn next(&mut self) -> Option<SubscriptionId> {
        self.held_until.is_none().then(|| self.order.pop_front())?
    }
}
