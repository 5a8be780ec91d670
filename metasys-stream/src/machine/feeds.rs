//! Subscriptions to alarms and audits.

mod saved;
mod watching;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mapier_stream::{Failures, Moment};
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::refill::{Refill, subscribe_call};
use super::{Call, Outbox, Reply};
use crate::{Activities, Activity, Event, Failure, Subject, Subscription};
pub(crate) use saved::SavedFeed;

#[derive(Debug, Default)]
pub(super) struct Feeds {
    feeds: BTreeMap<Subscription, Feed>,
    /// The locations of the feeds that are no longer wanted, which this stream may still carry.
    abandoned: Vec<Option<String>>,
}

#[derive(Debug)]
struct Feed {
    activities: Activities,
    state: State,
    /// `None` until the server first accepts it.
    coverage: Option<Coverage>,
    /// What is being fetched after a gap.
    refill: Option<Refill>,
    /// The rest of the latest page, oldest first. The next page is fetched once this is empty.
    missed: VecDeque<Activity>,
    failures: Failures,
    not_before: Moment,
    quiet: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Waiting,
    Held { location: Option<String> },
}

impl Feeds {
    /// Returns the feed's handle, which is `fresh` unless it has one.
    pub(super) fn add(&mut self, fresh: Subscription, activities: Activities) -> Subscription {
        if let Some((handle, _)) = self.feeds.iter().find(|(_, f)| f.activities == activities) {
            return *handle;
        }
        self.feeds.insert(fresh, Feed::new(activities));
        fresh
    }

    pub(super) fn remove(&mut self, handle: Subscription, outbox: &mut Outbox) -> bool {
        let feed = self.feeds.remove(&handle);
        if let Some(State::Held { location }) = feed.as_ref().map(|feed| &feed.state) {
            self.abandon(location.clone(), outbox);
        }
        feed.is_some()
    }

    pub(super) fn list(&self) -> impl Iterator<Item = (Subscription, Subject)> {
        (self.feeds.iter()).map(|(handle, feed)| (*handle, feed.activities.clone().into()))
    }

    pub(super) fn is_live(&self, handle: Subscription) -> bool {
        let feed = self.feeds.get(&handle);
        feed.is_some_and(|feed| feed.state != State::Waiting && !feed.is_refilling())
    }

    pub(super) fn lose_stream(&mut self) {
        self.feeds.values_mut().for_each(Feed::start_over);
        self.abandoned.clear();
    }

    pub(super) fn poll_call(&self, now: Moment, stream_id: &str) -> Option<(Subscription, Call)> {
        self.feeds.iter().find_map(|(handle, feed)| {
            feed.due().filter(|due| now >= *due)?;
            let call = match (&feed.refill, &feed.coverage) {
                (Some(refill), Some(coverage)) if feed.state != State::Waiting => {
                    refill.call(&feed.activities, coverage)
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
        outbox: &mut Outbox,
    ) {
        let Some(feed) = self.feeds.get_mut(&handle) else {
            if let Some(location) = reply.ok().and_then(|reply| reply.location) {
                self.abandon(Some(location), outbox);
            }
            return;
        };
        let Err(cause) = reply.and_then(|reply| feed.handle_reply(handle, reply, outbox)) else {
            feed.failures.handle_success();
            return;
        };
        let wait = (outbox.delays).handle_failure(&mut feed.failures, now, &cause);
        let notice = match (wait, &feed.coverage) {
            (Some(retry_in), _) => {
                feed.not_before = now + retry_in;
                Event::Delayed {
                    subscriptions: vec![handle],
                    cause,
                    retry_in,
                }
            }
            (None, Some(coverage)) if feed.state != State::Waiting => {
                let since = coverage.refill_from();
                (feed.refill, feed.failures) = (None, Failures::default());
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
        outbox.notices.push_back(notice);
    }

    fn abandon(&mut self, location: Option<String>, outbox: &mut Outbox) {
        /// A deleted subscription's events soon stop, so the latest few are enough.
        const MAX_ABANDONED: usize = 256;

        if self.abandoned.len() == MAX_ABANDONED {
            self.abandoned.remove(0);
        }
        self.abandoned.push(location.clone());
        outbox.deletions.add(location);
    }
}

impl Feed {
    fn new(activities: Activities) -> Self {
        Self {
            activities,
            state: State::Waiting,
            coverage: None,
            refill: None,
            missed: VecDeque::new(),
            failures: Failures::default(),
            not_before: Moment::ZERO,
            quiet: Duration::ZERO,
        }
    }

    fn start_over(&mut self) {
        *self = Self {
            coverage: self.coverage.take(),
            ..Self::new(self.activities.clone())
        };
    }

    fn due(&self) -> Option<Moment> {
        let needs_page = self.refill.is_some() && self.missed.is_empty();
        (self.state == State::Waiting || needs_page).then_some(self.not_before)
    }

    fn is_refilling(&self) -> bool {
        self.refill.is_some() || !self.missed.is_empty()
    }

    fn handle_reply(
        &mut self,
        handle: Subscription,
        reply: Reply,
        outbox: &mut Outbox,
    ) -> Result<(), Failure> {
        let coverage = self.coverage.get_or_insert_default();
        if self.state == State::Waiting {
            self.refill = coverage.begin(&reply).then(Refill::default);
            let location = reply.location;
            self.state = State::Held { location };
            outbox.notices.push_back(Event::Subscribed(vec![handle]));
        } else if let Some(refill) = &mut self.refill {
            self.missed = refill.handle_page(&reply.body, coverage, outbox)?.into();
            self.refill.take_if(|refill| !refill.has_next_page());
        }
        Ok(())
    }
}
