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
const BATCHES_A_WINDOW: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);
/// No limit on entries is documented. This brings an engine's 1,500 points back in six requests.
const USUAL_ENTRIES: usize = 250;
const MOST_ENTRIES: usize = 1500;

/// The batches of the last minute.
#[derive(Debug, Default)]
pub(super) struct Allowance(VecDeque<Moment>);

impl Allowance {
    /// When the next batch may go.
    pub(super) fn free_at(&self) -> Moment {
        match self.0.front() {
            Some(&oldest) if self.0.len() == BATCHES_A_WINDOW => oldest + WINDOW,
            _ => Moment::ZERO,
        }
    }

    /// How many of `waiting` points the next batch should hold. Batches grow as the allowance
    /// runs low, to leave some of it for another recovery.
    pub(super) fn size(&self, now: Moment, waiting: usize) -> usize {
        let spent = self.0.iter().filter(|&&at| now - at < WINDOW).count();
        let batches = ((BATCHES_A_WINDOW - spent) / 2).max(1);
        (waiting.div_ceil(batches)).clamp(USUAL_ENTRIES, MOST_ENTRIES)
    }

    pub(super) fn spend(&mut self, now: Moment) {
        if self.0.len() == BATCHES_A_WINDOW {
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

/// A batch whose entries have their places as ids.
pub(super) fn call<'a>(points: impl Iterator<Item = &'a Point>) -> Call {
    let requests: Vec<_> = (points.enumerate())
        .map(|(place, point)| json!({ "id": place.to_string(), "relativeUrl": point.path() }))
        .collect();
    let body = json!({ "method": "GET", "requests": requests });
    Call::post("objects/batch", &body)
}

/// The entries that failed, by their places.
///
/// An entry that the reply leaves out, or a reply that cannot be read, counts as accepted: the
/// wait for first values finds out.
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
