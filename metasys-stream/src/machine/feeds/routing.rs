//! Matches activities to their feeds, and notices the feeds that fall silent.

use std::time::Duration;

use super::{Feed, Feeds, State};
use crate::machine::Outputs;
use crate::machine::calls::has_id_in;
use crate::timeouts::subscription_timeout;
use crate::{Activity, Change, Event, Heartbeat, HeartbeatScope};

impl Feeds {
    /// Adds the handles of the feeds that want an activity. Returns whether to deliver it.
    pub(in crate::machine) fn route(&mut self, activity: &mut Activity) -> bool {
        let ids = &activity.subscription_ids;
        let of_feeds = self
            .feeds
            .values()
            .filter(|f| f.has_id_in(ids) == Some(true));
        let of_removed = self.removed.iter().filter(|location| match location {
            Some(location) => has_id_in(location, ids),
            None => self.feeds.is_empty(),
        });
        let known = of_feeds.count() + of_removed.count();

        let mut has_feed = false;
        for (handle, feed) in &mut self.feeds {
            let is_its_kind = feed.activities.kind.is_none_or(|k| k == activity.kind());
            let is_named = feed.has_id_in(ids);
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
                feed.silent_for = Duration::ZERO;
            }
            if feed.record(activity) {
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
                if feed.record(&activity) {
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
            if feed.state == State::Waiting
                || ids.and_then(|ids| feed.has_id_in(ids)) == Some(false)
            {
                continue;
            }
            feed.silent_for = Duration::ZERO;
            if let (false, Some(delivered), Some(time)) =
                (feed.is_backfilling(), &mut feed.delivered, heartbeat.time)
            {
                delivered.extend_to(time);
            }
        }
    }

    pub(in crate::machine) fn handle_tick(
        &mut self,
        tick: Duration,
        timeout: Duration,
        outputs: &mut Outputs,
    ) {
        for (handle, feed) in &mut self.feeds {
            // A feed is not restarted during a backfill, or a page would be taken for the reply to
            // its subscription.
            let (State::Subscribed { location }, None) = (&mut feed.state, &feed.backfill) else {
                continue;
            };
            feed.silent_for += tick;
            if feed.silent_for >= subscription_timeout(timeout) {
                outputs.deletions.add(location.take());
                outputs.notices.push_back(Event::Silent(vec![*handle]));
                feed.restart();
            }
        }
    }
}

impl Feed {
    /// Whether it is one of these subscriptions, if its id is known.
    fn has_id_in(&self, subscription_ids: &[String]) -> Option<bool> {
        match &self.state {
            State::Subscribed { location } => Some(has_id_in(location.as_ref()?, subscription_ids)),
            State::Waiting => None,
        }
    }

    /// Records an activity. Returns whether to deliver it, which is false for a repeated creation.
    fn record(&mut self, activity: &Activity) -> bool {
        activity.change != Change::New || self.delivered.get_or_insert_default().insert(activity)
    }
}
