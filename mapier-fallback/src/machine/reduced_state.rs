//! The reduced state of one subscription, and the events kept to replay on a snapshot.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::buffer::EventBuffer;
use crate::binding::{Order, Reducer};
use crate::version::Step;
use crate::{BoxError, Event, Policy, Version};

pub(super) struct ReducedState<E, T> {
    pub(super) slot: StateSlot<T>,
    /// The state does not exist yet or has missed an event, so no event is applied to it.
    suspended: bool,
    /// Events delivered while the state is suspended or a poll is in flight. Applying them to a
    /// snapshot that is older than the watermark brings it up to date.
    replay_buffer: EventBuffer<E>,
    /// The oldest snapshot that the buffer can bring up to date. Events up to this version were not
    /// kept.
    min_snapshot_version: Option<Version>,
}

/// Where a state is stored.
pub(crate) enum StateSlot<T> {
    Own(Option<T>),
    /// In the driver's watch channel, so that an event does not have to copy the state.
    #[cfg(feature = "tokio")]
    Watched(tokio::sync::watch::Sender<Option<T>>),
}

impl<T> StateSlot<T> {
    pub(super) fn get(&self) -> Option<&T> {
        match self {
            Self::Own(state) => state.as_ref(),
            #[cfg(feature = "tokio")]
            Self::Watched(_) => None,
        }
    }

    /// Changes the state without notifying the watchers.
    #[inline]
    fn edit(&mut self, change: impl FnOnce(&mut Option<T>)) {
        match self {
            Self::Own(state) => change(state),
            #[cfg(feature = "tokio")]
            Self::Watched(sender) => {
                sender.send_if_modified(|state| {
                    change(state);
                    false
                });
            }
        }
    }
}

impl<E: Clone, T> ReducedState<E, T> {
    pub(super) fn new(slot: StateSlot<T>, has_reducer: bool) -> Self {
        Self {
            slot,
            suspended: has_reducer,
            replay_buffer: EventBuffer::default(),
            min_snapshot_version: None,
        }
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspended
    }

    /// Returns whether it was not suspended before.
    pub(super) fn suspend(&mut self) -> bool {
        !std::mem::replace(&mut self.suspended, true)
    }

    /// Drops the buffered events. After that, only a snapshot at the given version or later can be
    /// used.
    pub(super) fn clear_replay_buffer(&mut self, min_snapshot_version: Option<&Version>) {
        self.replay_buffer = EventBuffer::default();
        self.min_snapshot_version = min_snapshot_version.cloned();
    }

    pub(super) fn buffer_for_replay(
        &mut self,
        event: &Event<E>,
        watermark: Option<&Version>,
        policy: &Policy,
    ) {
        if self.replay_buffer.is_full(policy) {
            self.clear_replay_buffer(watermark);
        } else {
            self.replay_buffer.push(event.clone());
        }
    }

    #[inline]
    pub(super) fn apply<S>(
        &mut self,
        reducer: &Reducer<S, E, T>,
        event: &Event<E>,
    ) -> Result<(), BoxError> {
        let mut result = Ok(());
        self.slot.edit(|state| {
            if let Some(state) = state {
                result = apply(reducer, state, event);
            }
        });
        result
    }

    /// Returns whether this repaired a state that existed and was suspended.
    pub(super) fn replace(&mut self, state: T) -> bool {
        let mut existed = false;
        self.slot.edit(|old| existed = old.replace(state).is_some());
        self.clear_replay_buffer(None);
        std::mem::take(&mut self.suspended) && existed
    }

    /// Builds the state from a snapshot that is older than the watermark, and the buffered events
    /// after it. `None` if an event between them is known to be missing.
    pub(super) fn replay<S>(
        &self,
        reducer: &Reducer<S, E, T>,
        snapshot: &S,
        version: &Version,
        order: &Order,
    ) -> Result<Option<T>, BoxError> {
        let covers = |other: &Version| order.compare(version, other).is_ge();
        let is_covered = |event: &Event<E>| event.version().is_some_and(covers);
        let last_covered = self.replay_buffer.events().iter().rposition(is_covered);
        let rest = &self.replay_buffer.events()[last_covered.map_or(0, |index| index + 1)..];
        let versions = || rest.iter().filter_map(Event::version);
        let mut steps = versions().zip([version].into_iter().chain(versions()));
        let has_hole =
            order.dense && steps.any(|(to, from)| to.step_from(from) == Some(Step::Leap));
        if has_hole || !self.min_snapshot_version.as_ref().is_none_or(covers) {
            return Ok(None);
        }
        let mut state = (reducer.init)(snapshot);
        for event in rest {
            apply(reducer, &mut state, event)?;
        }
        Ok(Some(state))
    }
}

#[inline]
fn apply<S, E, T>(
    reducer: &Reducer<S, E, T>,
    state: &mut T,
    event: &Event<E>,
) -> Result<(), BoxError> {
    // A panic may leave the state half changed. That is safe, because the state is then suspended
    // until a snapshot replaces it.
    catch_unwind(AssertUnwindSafe(|| (reducer.apply)(state, event)))
        .unwrap_or_else(|_| Err("it panicked".into()))
}
