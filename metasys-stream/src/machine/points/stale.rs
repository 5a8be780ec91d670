//! The subscriptions that points have left, and that may still carry them on this stream.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Point;

/// Beyond this many for a point, their copies are handed out.
const MAX_FOR_A_POINT: usize = 16;

/// Their locations, where known. A point stays listed when its last one is deleted,
/// since that one's updates may be unread.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Leftovers(HashMap<Point, Vec<Option<String>>>);

impl Leftovers {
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
