//! Events that a subscription keeps for later, within the policy's limits.

use crate::{Event, Policy};

pub(super) struct EventBuffer<E> {
    events: Vec<Event<E>>,
    bytes: usize,
}

impl<E> EventBuffer<E> {
    pub(super) fn push(&mut self, event: Event<E>) {
        self.bytes = self.bytes.saturating_add(event.size());
        self.events.push(event);
    }

    /// How many more events are sure to fit, whatever their size. The last may exceed `buffer_bytes`.
    pub(super) fn room(&self, policy: &Policy) -> usize {
        let bytes_left = policy.buffer_bytes.saturating_sub(self.bytes);
        let by_size = bytes_left.div_ceil(policy.max_event_size.max(1));
        by_size.min(policy.buffer_limit.saturating_sub(self.events.len()))
    }

    pub(super) fn is_full(&self, policy: &Policy) -> bool {
        self.room(policy) == 0
    }

    pub(super) fn events(&self) -> &[Event<E>] {
        &self.events
    }

    pub(super) fn take(&mut self) -> Vec<Event<E>> {
        std::mem::take(self).events
    }
}

impl<E> Default for EventBuffer<E> {
    fn default() -> Self {
        Self {
            events: Vec::new(),
            bytes: 0,
        }
    }
}
