//! The feeds' part of a checkpoint.

use serde::{Deserialize, Serialize};

use super::{Coverage, Feed, Feeds, Refill, State};
use crate::{Activities, Subscription};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedFeed {
    handle: Subscription,
    activities: Activities,
    state: State,
    coverage: Option<Coverage>,
    refilling: bool,
}

impl Feeds {
    pub(in crate::machine) fn restore(saved: Vec<SavedFeed>) -> Self {
        let feeds = saved.into_iter().map(|saved| {
            let feed = Feed {
                state: saved.state,
                refill: saved.refilling.then(Refill::default),
                coverage: saved.coverage,
                ..Feed::new(saved.activities)
            };
            (saved.handle, feed)
        });
        Self {
            feeds: feeds.collect(),
            abandoned: Vec::new(),
        }
    }

    pub(in crate::machine) fn save(&self) -> Vec<SavedFeed> {
        let saved = self.feeds.iter().map(|(handle, feed)| SavedFeed {
            handle: *handle,
            activities: feed.activities.clone(),
            state: feed.state.clone(),
            coverage: feed.coverage.clone(),
            refilling: feed.is_refilling(),
        });
        saved.collect()
    }
}
