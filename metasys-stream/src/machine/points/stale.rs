//! The subscriptions that points have left, and that may still carry them on this stream.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Point;

/// Beyond this many for one point, the copies from further ones are delivered.
const MAX_FOR_A_POINT: usize = 16;

/// The locations of each point's stale subscriptions, where known. A point stays listed after the
/// last is deleted, since updates from it may still be unread.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StaleSubscriptions(HashMap<Point, Vec<Option<String>>>);

impl StaleSubscriptions {
    /// Notes that the point has left a subscription that is surely gone.
    pub(super) fn add_ended(&mut self, point: &Point) {
        self.0.entry(point.clone()).or_default();
    }

    pub(super) fn add(&mut self, point: &Point, location: Option<String>) {
        let locations = self.0.entry(point.clone()).or_default();
        if locations.len() < MAX_FOR_A_POINT {
            locations.push(location);
        }
    }

    /// How many may still carry the point, if it has ever left one.
    #[inline]
    pub(super) fn count(&self, point: &Point) -> Option<usize> {
        self.0.get(point).map(Vec::len)
    }

    pub(super) fn handle_deleted(&mut self, location: &str) {
        for locations in self.0.values_mut() {
            locations.retain(|left| left.as_deref() != Some(location));
        }
    }
}
