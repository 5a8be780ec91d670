//! Subscriptions to alarms and audits, which are called feeds here.

mod routing;
mod saved;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mapier_stream::{Failures, Moment};
use serde::{Deserialize, Serialize};

use super::backfill::{Backfill, subscribe_call};
use super::delivered::DeliveredActivities;
use super::{Call, Outputs, Reply};
use crate::{Activities, Activity, Event, Failure, Subject, Subscription};
pub(crate) use saved::SavedFeed;

#[derive(Debug, Default)]
pub(super) struct Feeds {
    feeds: BTreeMap<Subscription, Feed>,
    /// The locations of the feeds that are no longer wanted, which this stream may still carry.
    removed: Vec<Option<String>>,
}

#[derive(Debug)]
struct Feed {
    activities: Activities,
    state: State,
    /// `None` until the server first accepts it.
    delivered: Option<DeliveredActivities>,
    /// What is being fetched after a gap.
    backfill: Option<Backfill>,
    /// The rest of the latest page, oldest first. The next page is fetched once this is empty.
    missed: VecDeque<Activity>,
    failures: Failures,
    not_before: Moment,
    silent_for: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Waiting,
    #[serde(rename = "held")]
    Subscribed {
        location: Option<String>,
    },
}

impl Feeds {
    /// Adds a feed with the handle `fresh`, unless it exists. Returns its handle.
    pub(super) fn add(&mut self, fresh: Subscription, activities: Activities) -> Subscription {
        if let Some((handle, _)) = self.feeds.iter().find(|(_, f)| f.activities == activities) {
            return *handle;
        }
        self.feeds.insert(fresh, Feed::new(activities));
        fresh
    }

    pub(super) fn remove(&mut self, handle: Subscription, outputs: &mut Outputs) -> bool {
        let feed = self.feeds.remove(&handle);
        if let Some(State::Subscribed { location }) = feed.as_ref().map(|feed| &feed.state) {
            self.delete_subscription(location.clone(), outputs);
        }
        feed.is_some()
    }

    pub(super) fn list(&self) -> impl Iterator<Item = (Subscription, Subject)> {
        (self.feeds.iter()).map(|(handle, feed)| (*handle, feed.activities.clone().into()))
    }

    pub(super) fn is_live(&self, handle: Subscription) -> bool {
        let feed = self.feeds.get(&handle);
        feed.is_some_and(|feed| feed.state != State::Waiting && !feed.is_backfilling())
    }

    pub(super) fn lose_stream(&mut self) {
        self.feeds.values_mut().for_each(Feed::restart);
        self.removed.clear();
    }

    pub(super) fn poll_call(&self, now: Moment, stream_id: &str) -> Option<(Subscription, Call)> {
        self.feeds.iter().find_map(|(handle, feed)| {
            feed.due().filter(|due| now >= *due)?;
            let call = match (&feed.backfill, &feed.delivered) {
                (Some(backfill), Some(delivered)) if feed.state != State::Waiting => {
                    backfill.call(&feed.activities, delivered)
                }
                _ => subscribe_call(&feed.activities, stream_id),
            };
            Some((*handle, call))
        })
    }

    pub(super) fn due(&self) -> Option<Moment> {
        self.feeds.values().filter_map(Feed::due).min()
    }

    pub(super) fn handle_reply(
        &mut self,
        now: Moment,
        handle: Subscription,
        reply: Result<Reply, Failure>,
        outputs: &mut Outputs,
    ) {
        let Some(feed) = self.feeds.get_mut(&handle) else {
            if let Some(location) = reply.ok().and_then(|reply| reply.location) {
                self.delete_subscription(Some(location), outputs);
            }
            return;
        };
        let Err(cause) = reply.and_then(|reply| feed.handle_reply(handle, reply, outputs)) else {
            feed.failures.handle_success();
            return;
        };
        let wait = (outputs.delays).handle_failure(&mut feed.failures, now, &cause);
        let notice = match (wait, &feed.delivered) {
            (Some(retry_in), _) => {
                feed.not_before = now + retry_in;
                Event::Delayed {
                    subscriptions: vec![handle],
                    cause,
                    retry_in,
                }
            }
            (None, Some(delivered)) if feed.state != State::Waiting => {
                let since = delivered.backfill_from();
                (feed.backfill, feed.failures) = (None, Failures::default());
                Event::Incomplete {
                    subscription: handle,
                    since,
                    cause,
                }
            }
            (None, _) => {
                let subject = Box::new(feed.activities.clone().into());
                self.feeds.remove(&handle);
                Event::Refused {
                    subscription: handle,
                    subject,
                    cause,
                }
            }
        };
        outputs.notices.push_back(notice);
    }

    fn delete_subscription(&mut self, location: Option<String>, outputs: &mut Outputs) {
        /// A deleted subscription's events soon stop, so the latest few are enough.
        const MAX_REMOVED: usize = 256;

        if self.removed.len() == MAX_REMOVED {
            self.removed.remove(0);
        }
        self.removed.push(location.clone());
        outputs.deletions.add(location);
    }
}

impl Feed {
    fn new(activities: Activities) -> Self {
        Self {
            activities,
            state: State::Waiting,
            delivered: None,
            backfill: None,
            missed: VecDeque::new(),
            failures: Failures::default(),
            not_before: Moment::ZERO,
            silent_for: Duration::ZERO,
        }
    }

    fn restart(&mut self) {
        *self = Self {
            delivered: self.delivered.take(),
            ..Self::new(self.activities.clone())
        };
    }

    fn due(&self) -> Option<Moment> {
        let needs_page = self.backfill.is_some() && self.missed.is_empty();
        (self.state == State::Waiting || needs_page).then_some(self.not_before)
    }

    fn is_backfilling(&self) -> bool {
        self.backfill.is_some() || !self.missed.is_empty()
    }

    fn handle_reply(
        &mut self,
        handle: Subscription,
        reply: Reply,
        outputs: &mut Outputs,
    ) -> Result<(), Failure> {
        let delivered = self.delivered.get_or_insert_default();
        if self.state == State::Waiting {
            self.backfill = delivered.begin(&reply).then(Backfill::default);
            let location = reply.location;
            self.state = State::Subscribed { location };
            outputs.notices.push_back(Event::Subscribed(vec![handle]));
        } else if let Some(backfill) = &mut self.backfill {
            self.missed = backfill
                .handle_page(&reply.body, delivered, outputs)?
                .into();
            self.backfill.take_if(|backfill| !backfill.has_next_page());
        }
        Ok(())
    }
}
