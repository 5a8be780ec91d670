//! The points' part of a checkpoint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Leftovers, Points, State};
use crate::{Point, Subscription, Timeouts};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedPoints {
    wanted: BTreeMap<Subscription, SavedPoint>,
    /// The location of each group.
    locations: BTreeMap<u64, Option<String>>,
    leftovers: Leftovers,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct SavedPoint {
    point: Point,
    group: Option<u64>,
    heard: bool,
}

impl Points {
    pub(in crate::machine) fn save(&self) -> SavedPoints {
        let wanted = self.entries.iter().map(|(handle, entry)| {
            let saved = SavedPoint {
                point: entry.point.clone(),
                group: match entry.state {
                    State::Held(group) => Some(group),
                    _ => None,
                },
                heard: entry.heard && entry.state != State::Waiting,
            };
            (*handle, saved)
        });
        let locations = self.groups.iter().map(|(id, g)| (*id, g.location.clone()));
        SavedPoints {
            wanted: wanted.collect(),
            locations: locations.collect(),
            leftovers: self.leftovers.clone(),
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
            entry.state = State::Unsure;
            entry.heard = wanted.heard;
            points.flowing |= wanted.heard;
            if let Some(group) = wanted.group {
                groups.entry(group).or_default().push(handle);
            }
        }
        for (group, members) in groups {
            points.hold(&members, saved.locations.remove(&group).flatten());
        }
        points.leftovers = saved.leftovers;
        points
    }
}
