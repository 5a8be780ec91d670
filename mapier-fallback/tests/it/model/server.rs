//! A resource whose state shows any event that was lost, repeated or applied out of order.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A version. Epoch 0 is written as a bare integer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct EpochCounter(pub(super) u32, pub(super) u32);

impl fmt::Display for EpochCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(0, counter) => write!(f, "{counter}"),
            Self(epoch, counter) => write!(f, "{epoch}-{counter}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) place: EpochCounter,
    digest: u32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Change(pub(super) EpochCounter, u32);

impl State {
    pub(super) fn apply(&mut self, Change(place, value): Change) {
        self.place = place;
        self.digest = self.digest.wrapping_mul(31).wrapping_add(value);
    }

    pub(super) fn as_change(self) -> Change {
        Change(self.place, self.digest)
    }
}

/// Every state that the resource has been in.
#[derive(Debug)]
pub(super) struct Resource(Vec<State>);

impl Resource {
    pub(super) fn new(epoch: u32) -> Self {
        let place = EpochCounter(epoch, 0);
        Self(vec![State { place, digest: 1 }])
    }

    pub(super) fn current(&self) -> State {
        self.0[self.0.len() - 1]
    }

    /// What a replica reads that is up to `changes` behind, within the epoch.
    pub(super) fn lagging(&self, changes: usize) -> State {
        let epoch = self.current().place.0;
        let recent = &self.0[self.0.len().saturating_sub(changes + 1)..];
        *recent.iter().find(|state| state.place.0 == epoch).unwrap()
    }

    pub(super) fn change(&mut self, step: u32, value: u32) -> Change {
        let mut state = self.current();
        let change = Change(EpochCounter(state.place.0, state.place.1 + step), value);
        state.apply(change);
        self.0.push(state);
        change
    }

    /// A new epoch begins with a state that no event announces.
    pub(super) fn restart(&mut self, digest: u32) {
        let place = EpochCounter(self.current().place.0 + 1, 0);
        self.0.push(State { place, digest });
    }

    /// How many changes ago the resource was in this state, if it ever was.
    pub(super) fn age_of(&self, state: &State) -> Option<usize> {
        self.0.iter().rev().position(|past| past == state)
    }
}
