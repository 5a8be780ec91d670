//! The reduced state of one subscription, and the events kept to replay on a snapshot.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::buffer::EventBuffer;
use crate::binding::{Order, Reducer};
use crate::version::Step;
use crate::{BoxError, Event, Policy, Version};

pub(super) struct Reduced<E, T> {
    pub(super) cell: Cell<T>,
    /// The state is missing, or has a hole.
    suspended: bool,
    /// Events delivered while it is suspended or a poll is out. With them, a snapshot that a busy
    /// stream has overtaken still brings the state up to the watermark.
    kept: EventBuffer<E>,
    /// A snapshot must reach this version, because events up to it were not kept.
    floor: Option<Version>,
}

/// Where a state lives.
pub(crate) enum Cell<T> {
    Own(Option<T>),
    /// Inside the channel, so that an event costs no copy of the state.
    #[cfg(feature = "tokio")]
    Watched(tokio::sync::watch::Sender<Option<T>>),
}

impl<T> Cell<T> {
    pub(super) fn get(&self) -> Option<&T> {
        match self {
            Self::Own(state) => state.as_ref(),
            #[cfg(feature = "tokio")]
            Self::Watched(_) => None,
        }
    }

    /// Changes the state without telling any watcher yet.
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

impl<E: Clone, T> Reduced<E, T> {
    pub(super) fn new(cell: Cell<T>, has_reducer: bool) -> Self {
        Self {
            cell,
            suspended: has_reducer,
            kept: EventBuffer::default(),
            floor: None,
        }
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspended
    }

    /// Returns whether it was running until now.
    pub(super) fn suspend(&mut self) -> bool {
        !std::mem::replace(&mut self.suspended, true)
    }

    /// Drops the kept events, after which only a snapshot at `floor` or later is of use.
    pub(super) fn forget(&mut self, floor: Option<&Version>) {
        self.kept = EventBuffer::default();
        self.floor = floor.cloned();
    }

    pub(super) fn keep(&mut self, event: &Event<E>, watermark: Option<&Version>, policy: &Policy) {
        if self.kept.is_full(policy) {
            self.forget(watermark);
        } else {
            self.kept.push(event.clone());
        }
    }

    #[inline]
    pub(super) fn apply<S>(
        &mut self,
        reducer: &Reducer<S, E, T>,
        event: &Event<E>,
    ) -> Result<(), BoxError> {
        let mut result = Ok(());
        self.cell.edit(|state| {
            if let Some(state) = state {
                result = apply(reducer, state, event);
            }
        });
        result
    }

    /// Returns whether that mended a suspended state.
    pub(super) fn replace(&mut self, state: T) -> bool {
        let mut existed = false;
        self.cell.edit(|old| existed = old.replace(state).is_some());
        self.forget(None);
        std::mem::take(&mut self.suspended) && existed
    }

    /// The state that a snapshot below the watermark and the kept events after it give, if nothing
    /// is known to be missing between them.
    pub(super) fn replay<S>(
        &self,
        reducer: &Reducer<S, E, T>,
        snapshot: &S,
        version: &Version,
        order: &Order,
    ) -> Result<Option<T>, BoxError> {
        let covers = |other: &Version| order.compare(version, other).is_ge();
        let is_covered = |event: &Event<E>| event.version().is_some_and(covers);
        let last_covered = self.kept.events().iter().rposition(is_covered);
        let rest = &self.kept.events()[last_covered.map_or(0, |place| place + 1)..];
        let versions = || rest.iter().filter_map(Event::version);
        let mut steps = versions().zip([version].into_iter().chain(versions()));
        let has_hole =
            order.dense && steps.any(|(to, from)| to.step_from(from) == Some(Step::Leap));
        if has_hole || !self.floor.as_ref().is_none_or(covers) {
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
    // A state that a panic left half changed is suspended, and then replaced.
    catch_unwind(AssertUnwindSafe(|| (reducer.apply)(state, event)))
        .unwrap_or_else(|_| Err("it panicked".into()))
}
