//! Matches activities to their feeds, and notices the feeds that fall silent.

use std::time::Duration;

use super::{Feed, Feeds, State};
use crate::machine::Outbox;
use crate::machine::calls::is_among;
use crate::timeouts::subscription_patience;
use crate::{Activity, Change, Event, Heartbeat, HeartbeatScope};

impl Feeds {
    /// Gives an activity its handles, and says whether it is wanted and no repeat.
    pub(in crate::machine) fn route(&mut self, activity: &mut Activity) -> bool {
        let ids = &activity.subscription_ids;
        let of_feeds = self
            .feeds
            .values()
            .filter(|f| f.is_among(ids) == Some(true));
        let of_abandoned = self.abandoned.iter().filter(|location| match location {
            Some(location) => is_among(location, ids),
            None => self.feeds.is_empty(),
        });
        let known = of_feeds.count() + of_abandoned.count();

        let mut has_feed = false;
        for (handle, feed) in &mut self.feeds {
            let is_its_kind = feed.activities.kind.is_none_or(|k| k == activity.kind());
            let is_named = feed.is_among(ids);
            // An id that is not known may be one whose reply is still on its way, or was lost.
            let is_for_it = match is_named {
                Some(named) => named || (is_its_kind && known == 0),
                None => is_its_kind && known < ids.len().max(1),
            };
            if !is_for_it {
                continue;
            }
            has_feed = true;
            if is_named != Some(false) {
                feed.quiet = Duration::ZERO;
            }
            if feed.take(activity) {
                activity.subscriptions.push(*handle);
            }
        }
        !activity.subscriptions.is_empty() || (!has_feed && known == 0)
    }

    pub(in crate::machine) fn has_missed(&self) -> bool {
        self.feeds.values().any(|feed| !feed.missed.is_empty())
    }

    pub(in crate::machine) fn poll_missed(&mut self) -> Option<Box<Activity>> {
        for (handle, feed) in &mut self.feeds {
            while let Some(mut activity) = feed.missed.pop_front() {
                if feed.take(&activity) {
                    activity.subscriptions.push(*handle);
                    return Some(Box::new(activity));
                }
            }
        }
        None
    }

    pub(in crate::machine) fn handle_heartbeat(&mut self, heartbeat: &Heartbeat) {
        if heartbeat.scope != HeartbeatScope::Activities {
            return;
        }
        for feed in self.feeds.values_mut() {
            let ids = heartbeat.subscription_ids.as_deref();
            if feed.state == State::Waiting || ids.and_then(|ids| feed.is_among(ids)) == Some(false)
            {
                continue;
            }
            feed.quiet = Duration::ZERO;
            if let (false, Some(coverage), Some(time)) =
                (feed.is_refilling(), &mut feed.coverage, heartbeat.time)
            {
                coverage.extend_to(time);
            }
        }
    }

    pub(in crate::machine) fn handle_tick(
        &mut self,
        tick: Duration,
        timeout: Duration,
        outbox: &mut Outbox,
    ) {
        for (handle, feed) in &mut self.feeds {
            // While a page is being fetched, its reply must find the feed as it was.
            let (State::Held { location }, None) = (&mut feed.state, &feed.refill) else {
                continue;
            };
            feed.quiet += tick;
            if feed.quiet >= subscription_patience(timeout) {
                outbox.deletions.add(location.take());
                outbox.notices.push_back(Event::Silent(vec![*handle]));
                feed.start_over();
            }
        }
    }
}

impl Feed {
    /// Whether it is one of these subscriptions, if its id is known.
    fn is_among(&self, subscription_ids: &[String]) -> Option<bool> {
        match &self.state {
            State::Held { location } => Some(is_among(location.as_ref()?, subscription_ids)),
            State::Waiting => None,
        }
    }

    /// Notes an activity, and says whether it is news.
    fn take(&mut self, activity: &Activity) -> bool {
        activity.change != Change::New || self.coverage.get_or_insert_default().insert(activity)
    }
}
