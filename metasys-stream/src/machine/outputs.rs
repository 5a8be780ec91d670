//! What the machine has yet to send: notices to the reader, and deletions to the server.

use std::collections::VecDeque;

use mapier_stream::{Failures, Moment};

use super::{Call, Method, Reply};
use crate::retry::RetryDelays;
use crate::{Event, Failure};

/// A deletion that fails this often is given up: its events are filtered out in any case.
const MAX_DELETION_TRIES: u32 = 5;

#[derive(Debug)]
pub(super) struct Outputs {
    /// The events that the machine itself makes. All are delivered before the next frame is read.
    pub(super) notices: VecDeque<Event>,
    pub(super) deletions: Deletions,
    pub(super) delays: RetryDelays,
}

impl Outputs {
    pub(super) fn new(deletions: Deletions, jitter_seed: u64) -> Self {
        Self {
            notices: VecDeque::new(),
            deletions,
            delays: RetryDelays::new(jitter_seed),
        }
    }

    /// Returns the location, if the subscription is now gone.
    pub(super) fn handle_deletion(
        &mut self,
        now: Moment,
        reply: Result<Reply, Failure>,
    ) -> Option<String> {
        let deletions = &mut self.deletions;
        let failure = reply.err().filter(|failure| failure.status() != Some(404));
        let wait = failure.as_ref().and_then(|failure| {
            let wait = (self.delays).handle_failure(&mut deletions.failures, now, failure);
            wait.filter(|_| deletions.failures.count() < MAX_DELETION_TRIES)
        });
        deletions.not_before = now + wait.unwrap_or_default();
        if wait.is_some() {
            return None;
        }
        deletions.failures = Failures::default();
        (deletions.locations.pop_front()).filter(|_| failure.is_none())
    }
}

/// The subscriptions that the server should forget, in order.
#[derive(Debug, Default)]
pub(super) struct Deletions {
    locations: VecDeque<String>,
    failures: Failures,
    not_before: Moment,
}

impl Deletions {
    pub(super) fn restore(locations: Vec<String>) -> Self {
        Self {
            locations: locations.into(),
            ..Self::default()
        }
    }

    pub(super) fn save(&self) -> Vec<String> {
        self.locations.iter().cloned().collect()
    }

    /// A subscription whose location the server never named cannot be deleted.
    pub(super) fn add(&mut self, location: Option<String>) {
        self.locations.extend(location);
    }

    pub(super) fn poll_call(&self, now: Moment) -> Option<Call> {
        let location = self.locations.front().filter(|_| now >= self.not_before)?;
        Some(Call::new(Method::Delete, location))
    }

    pub(super) fn due(&self) -> Option<Moment> {
        self.locations.front().map(|_| self.not_before)
    }
}
