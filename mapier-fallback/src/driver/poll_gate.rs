//! The limit on polls that several subscriptions share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::runtime;

/// Limits how many polls are out at once, first come, first served. Clones share the slots.
///
/// Give one to all the subscriptions to an origin, so that an outage does not send their polls
/// together. Time spent waiting here counts towards no timeout or budget. Streams are not gated.
///
/// ```
/// # use {mapier_fallback::PollGate, std::time::Duration};
/// let gate = PollGate::new(4).stagger(Duration::from_millis(200));
/// ```
#[derive(Debug, Clone)]
pub struct PollGate {
    slots: Arc<Semaphore>,
    capacity: usize,
    stagger: Duration,
}

/// Permission to have one poll in flight.
pub(super) type Slot = OwnedSemaphorePermit;

impl PollGate {
    /// A gate with this many slots, and at least one.
    pub fn new(max_concurrent: usize) -> Self {
        let capacity = max_concurrent.clamp(1, Semaphore::MAX_PERMITS);
        Self {
            slots: Arc::new(Semaphore::new(capacity)),
            capacity,
            stagger: Duration::ZERO,
        }
    }

    /// Makes each poll wait a random time below `stagger` once it has its slot.
    #[must_use]
    pub fn stagger(mut self, stagger: Duration) -> Self {
        self.stagger = stagger;
        self
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) async fn enter(self) -> Slot {
        let slot = self.slots.acquire_owned().await;
        if !self.stagger.is_zero() {
            let share = fastrand::Rng::with_seed(runtime::random_seed()).f64();
            runtime::sleep(self.stagger.mul_f64(share)).await;
        }
        slot.expect("the semaphore is never closed")
    }
}

/// Six slots, as a browser has for one origin.
impl Default for PollGate {
    fn default() -> Self {
        Self::new(6)
    }
}
