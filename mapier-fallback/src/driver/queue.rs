//! A subscription's unread events, and the limits on their number and their bytes.

use std::collections::VecDeque;

use crate::{Event, Policy};

pub(super) struct EventQueue<E> {
    events: VecDeque<Event<E>>,
    bytes: usize,
    limit: Amount,
    /// The most that one poll has given, which is allowed on top of the limit. If a repair did not
    /// fit, it would need another.
    allowance: Amount,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Amount {
    pub(super) events: usize,
    pub(super) bytes: usize,
}

impl<E> EventQueue<E> {
    pub(super) fn new(policy: &Policy) -> Self {
        Self {
            events: VecDeque::new(),
            bytes: 0,
            limit: Amount {
                events: policy.unread_limit,
                bytes: policy.unread_bytes,
            },
            allowance: Amount::default(),
        }
    }

    pub(super) fn push(&mut self, event: Event<E>) {
        // Most of a shared stream's queues never hold more than one event.
        self.events
            .reserve_exact(usize::from(self.events.capacity() == 0));
        self.bytes += event.size();
        self.events.push_back(event);
    }

    pub(super) fn pop(&mut self) -> Option<Event<E>> {
        let event = self.events.pop_front()?;
        self.bytes -= event.size();
        Some(event)
    }

    pub(super) fn clear(&mut self) {
        (self.events, self.bytes) = (VecDeque::new(), 0);
    }

    pub(super) fn allow_for(&mut self, one_poll: Amount) {
        self.allowance.events = self.allowance.events.max(one_poll.events);
        self.allowance.bytes = self.allowance.bytes.max(one_poll.bytes);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub(super) fn is_at_most_half_full(&self) -> bool {
        self.events.len() <= self.limit.events / 2 && self.bytes <= self.limit.bytes / 2
    }

    /// The newest event's bytes do not count, so that an event of any size can pass.
    pub(super) fn is_over_limit(&self) -> bool {
        let older_bytes = self.bytes - self.events.back().map_or(0, Event::size);
        self.events.len() > self.limit.events.saturating_add(self.allowance.events)
            || older_bytes >= self.limit.bytes.saturating_add(self.allowance.bytes)
    }
}
