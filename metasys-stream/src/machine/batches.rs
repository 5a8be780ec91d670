//! The batch request: its size, its rate limit, and its reply.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use mapier_stream::Moment;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Call;
use crate::{Failure, Point};

/// The vendor's limit for a whole server.
const BATCHES_PER_WINDOW: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);
/// No limit on entries is documented. This brings an engine's 1,500 points back in six requests.
const USUAL_ENTRIES: usize = 250;
const MAX_ENTRIES: usize = 1500;

/// The times of the latest batches, to stay within the rate limit.
#[derive(Debug, Default)]
pub(super) struct RateLimiter(VecDeque<Moment>);

impl RateLimiter {
    /// When the next batch may go.
    pub(super) fn free_at(&self) -> Moment {
        match self.0.front() {
            Some(&oldest) if self.0.len() == BATCHES_PER_WINDOW => oldest + WINDOW,
            _ => Moment::ZERO,
        }
    }

    /// How many of `waiting` points the next batch should hold. Batches grow as the limit comes
    /// near, to leave some requests for another recovery.
    pub(super) fn size(&self, now: Moment, waiting: usize) -> usize {
        let spent = self.0.iter().filter(|&&at| now - at < WINDOW).count();
        let batches = ((BATCHES_PER_WINDOW - spent) / 2).max(1);
        (waiting.div_ceil(batches)).clamp(USUAL_ENTRIES, MAX_ENTRIES)
    }

    pub(super) fn spend(&mut self, now: Moment) {
        if self.0.len() == BATCHES_PER_WINDOW {
            self.0.pop_front();
        }
        self.0.push_back(now);
    }

    /// The server may have counted the latest batch as late as this.
    pub(super) fn handle_reply(&mut self, now: Moment) {
        if let Some(latest) = self.0.back_mut() {
            *latest = now;
        }
    }
}

/// A batch request. The id of each entry is its index.
pub(super) fn call<'a>(points: impl Iterator<Item = &'a Point>) -> Call {
    let requests: Vec<_> = (points.enumerate())
        .map(|(index, point)| json!({ "id": index.to_string(), "relativeUrl": point.path() }))
        .collect();
    let body = json!({ "method": "GET", "requests": requests });
    Call::post("objects/batch", &body)
}

/// The entries that failed, by index.
///
/// An entry that the reply leaves out, or a reply that cannot be read, counts as accepted. If it
/// was not, the wait for its first value times out.
pub(super) fn failures(body: &[u8]) -> HashMap<usize, Failure> {
    #[derive(Deserialize)]
    struct Body<'a> {
        #[serde(borrow)]
        responses: Vec<Entry<'a>>,
    }
    #[derive(Deserialize)]
    struct Entry<'a> {
        id: String,
        status: u16,
        #[serde(borrow)]
        body: Option<&'a RawValue>,
    }

    let entries = serde_json::from_slice(body).map_or(Vec::new(), |body: Body<'_>| body.responses);
    (entries.into_iter())
        .filter(|entry| !(200..300).contains(&entry.status))
        .filter_map(|entry| {
            let body = entry.body.map_or("", RawValue::get);
            let failure = Failure::from_status(entry.status, body, None);
            Some((entry.id.parse().ok()?, failure))
        })
        .collect()
}
