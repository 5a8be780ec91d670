//! The calls that the machine asks for, and what its parts share in order to ask.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use mapier_stream::Moment;

use crate::retry::{Retries, Tries};
use crate::{Event, Failure, Point};

/// A deletion that fails this often is given up: its events are filtered out in any case.
const MAX_DELETION_TRIES: u32 = 5;

/// A request to the API.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Call {
    pub(crate) method: Method,
    /// Relative to the base URL, or a link from the server, of which the path and query count.
    pub(crate) target: String,
    /// The stream that it subscribes.
    pub(crate) subscribe: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Method {
    Get,
    /// With this JSON.
    Post(String),
    Delete,
}

impl Call {
    pub(crate) fn get(target: impl Into<String>) -> Self {
        Self::new(Method::Get, target)
    }

    pub(crate) fn read(point: &Point) -> Self {
        Self::get(format!("objects/{}", point.path()))
    }

    pub(crate) fn post(target: &str, json: &serde_json::Value) -> Self {
        Self::new(Method::Post(json.to_string()), target)
    }

    pub(super) fn subscribing(mut self, stream_id: &str) -> Self {
        self.subscribe = Some(stream_id.to_owned());
        self
    }

    fn new(method: Method, target: impl Into<String>) -> Self {
        Self {
            method,
            target: target.into(),
            subscribe: None,
        }
    }
}

/// A reply with a 2xx status.
#[derive(Debug, Clone)]
pub(crate) struct Reply {
    /// The location of the subscription that was made.
    pub(crate) location: Option<String>,
    /// The time by the server's clock.
    pub(crate) time: Timestamp,
    pub(crate) body: Bytes,
}

/// Whether `location` is that of one of these subscriptions.
pub(super) fn is_among(location: &str, subscription_ids: &[String]) -> bool {
    let path = location.split(['?', '#']).next().unwrap_or_default();
    let own = path.rsplit('/').find(|segment| !segment.is_empty());
    own.is_some_and(|own| (subscription_ids.iter()).any(|id| id.eq_ignore_ascii_case(own)))
}

#[derive(Debug)]
pub(super) struct Outbox {
    /// The machine's own events. They are all handed out before the next frame is read.
    pub(super) notices: VecDeque<Event>,
    pub(super) deletions: Deletions,
    pub(super) retries: Retries,
}

impl Outbox {
    pub(super) fn new(deletions: Deletions, jitter_seed: u64) -> Self {
        Self {
            notices: VecDeque::new(),
            deletions,
            retries: Retries::new(jitter_seed),
        }
    }

    pub(super) fn handle_deletion(&mut self, now: Moment, reply: Result<Reply, Failure>) {
        let deletions = &mut self.deletions;
        let wait = reply.err().and_then(|failure| {
            let tries = deletions.tries.count(failure.status());
            (self.retries.after(&failure, tries)).filter(|_| tries.all < MAX_DELETION_TRIES)
        });
        deletions.not_before = now + wait.unwrap_or(Duration::ZERO);
        if wait.is_none() {
            deletions.locations.pop_front();
            deletions.tries = Tries::default();
        }
    }
}

/// The subscriptions that the server should forget, in order.
#[derive(Debug, Default)]
pub(super) struct Deletions {
    locations: VecDeque<String>,
    tries: Tries,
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
