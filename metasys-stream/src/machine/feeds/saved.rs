//! The feeds' part of a checkpoint.

use serde::{Deserialize, Serialize};

use super::{Backfill, DeliveredActivities, Feed, Feeds, State};
use crate::{Activities, Subscription};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedFeed {
    handle: Subscription,
    activities: Activities,
    state: State,
    #[serde(rename = "coverage")]
    delivered: Option<DeliveredActivities>,
    #[serde(rename = "refilling")]
    backfilling: bool,
}

impl Feeds {
    pub(in crate::machine) fn restore(saved: Vec<SavedFeed>) -> Self {
        let feeds = saved.into_iter().map(|saved| {
            let feed = Feed {
                state: saved.state,
                backfill: saved.backfilling.then(Backfill::default),
                delivered: saved.delivered,
                ..Feed::new(saved.activities)
            };
            (saved.handle, feed)
        });
        Self {
            feeds: feeds.collect(),
            removed: Vec::new(),
        }
    }

    pub(in crate::machine) fn save(&self) -> Vec<SavedFeed> {
        let saved = self.feeds.iter().map(|(handle, feed)| SavedFeed {
            handle: *handle,
            activities: feed.activities.clone(),
            state: feed.state.clone(),
            delivered: feed.delivered.clone(),
            backfilling: feed.is_backfilling(),
        });
        saved.collect()
    }
}
