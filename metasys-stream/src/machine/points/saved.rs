//! The points' part of a checkpoint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Points, StaleSubscriptions, State};
use crate::{Point, Subscription, Timeouts};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedPoints {
    wanted: BTreeMap<Subscription, SavedPoint>,
    /// The location of each group.
    locations: BTreeMap<u64, Option<String>>,
    #[serde(rename = "leftovers")]
    stale: StaleSubscriptions,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct SavedPoint {
    point: Point,
    group: Option<u64>,
    #[serde(rename = "heard")]
    has_value: bool,
}

impl Points {
    pub(in crate::machine) fn save(&self) -> SavedPoints {
        let wanted = self.entries.iter().map(|(handle, entry)| {
            let saved = SavedPoint {
                point: entry.point.clone(),
                group: match entry.state {
                    State::Subscribed(group) => Some(group),
                    _ => None,
                },
                has_value: entry.has_value && entry.state != State::Waiting,
            };
            (*handle, saved)
        });
        let locations = self.groups.iter().map(|(id, g)| (*id, g.location.clone()));
        SavedPoints {
            wanted: wanted.collect(),
            locations: locations.collect(),
            stale: self.stale.clone(),
        }
    }

    pub(in crate::machine) fn restore(mut saved: SavedPoints, timeouts: Timeouts) -> Self {
        let mut points = Self {
            timeouts,
            ..Self::default()
        };
        let mut groups: BTreeMap<u64, Vec<Subscription>> = BTreeMap::new();
        for (handle, wanted) in saved.wanted {
            points.add(handle, wanted.point);
            let Some(entry) = points.entries.get_mut(&handle) else {
                continue;
            };
            // The earlier process may have asked for it after it took the checkpoint.
            entry.state = State::Uncertain;
            entry.has_value = wanted.has_value;
            points.has_any_value |= wanted.has_value;
            if let Some(group) = wanted.group {
                groups.entry(group).or_default().push(handle);
            }
        }
        for (group, members) in groups {
            points.mark_subscribed(&members, saved.locations.remove(&group).flatten());
        }
        points.stale = saved.stale;
        points
    }
}
