//! Asks the server for the points that wait, and acts on its answer.

use std::collections::BTreeMap;
use std::time::Duration;

use mapier_stream::Moment;

use super::{Points, State};
use crate::machine::{Call, Outbox, Reply, batches};
use crate::retry::{CALL_RULES, should_retry};
use crate::{Event, Failure, Subscription};

/// A smaller limit on a batch probably comes from one bad entry. It is neither applied to other
/// points nor kept for the next stream.
pub(super) const LEAST_SHARED_LIMIT: usize = 100;

impl Points {
    pub(in crate::machine) fn poll_call(
        &mut self,
        now: Moment,
        stream_id: &str,
        outbox: &mut Outbox,
    ) -> Option<(Vec<Subscription>, Call)> {
        self.adopt_answered(outbox);
        if now < self.held_until {
            return None;
        }
        let mut asked = self.waiting_at(now);
        let mut size = self.allowance.size(now, asked.len());
        let fitting = asked.iter().enumerate().take_while(|(place, handle)| {
            size = size.min(self.entries[*handle].max_batch);
            *place < size
        });
        asked.truncate(fitting.count());

        let call = match asked[..] {
            [] => return None,
            [only] => Call::read(&self.entries[&only].point),
            _ if now < self.allowance.free_at() => {
                self.held_until = self.allowance.free_at();
                return None;
            }
            _ => {
                self.allowance.spend(now);
                batches::call(asked.iter().map(|handle| &self.entries[handle].point))
            }
        };
        for handle in &asked {
            self.waiting.remove(handle);
            if let Some(entry) = self.entries.get_mut(handle) {
                if entry.state == State::Unsure {
                    self.leftovers.add(&entry.point, None);
                }
                entry.state = State::Asked;
                entry.heard = false;
                entry.source = None;
                entry.copies = None;
            }
        }
        Some((asked, call.subscribing(stream_id)))
    }

    /// When a point next comes due.
    pub(in crate::machine) fn due(&self) -> Option<Moment> {
        let times = self.waiting.iter().map(|h| self.entries[h].not_before);
        Some(times.min()?.max(self.held_until))
    }

    pub(in crate::machine) fn handle_reply(
        &mut self,
        now: Moment,
        asked: &[Subscription],
        reply: Result<Reply, Failure>,
        outbox: &mut Outbox,
    ) {
        let is_batch = asked.len() > 1;
        if is_batch {
            self.allowance.handle_reply(now);
        }
        match reply {
            Ok(reply) => self.handle_accepted(now, asked, reply, outbox),
            Err(failure) if is_batch && matches!(failure.status(), Some(400 | 413)) => {
                self.split(asked);
            }
            Err(failure) => {
                // A request that timed out, here or at a proxy, may have taken effect.
                let state = match failure.status() {
                    None | Some(500..=502 | 504..) => State::Unsure,
                    Some(_) => State::Waiting,
                };
                let failed = asked.iter().map(|&handle| (handle, failure.clone()));
                let next_try = self.fail(now, failed, state, outbox);
                if is_batch {
                    self.held_until = next_try;
                }
            }
        }
    }

    fn handle_accepted(
        &mut self,
        now: Moment,
        asked: &[Subscription],
        reply: Reply,
        outbox: &mut Outbox,
    ) {
        let mut failures = batches::failures(&reply.body);
        let mut accepted = Vec::new();
        let mut failed = Vec::new();
        for (place, &handle) in asked.iter().enumerate() {
            if let Some(failure) = failures.remove(&place) {
                failed.push((handle, failure));
            } else if self.entries.contains_key(&handle) {
                accepted.push(handle);
            }
        }
        if accepted.is_empty() {
            outbox.deletions.add(reply.location);
        } else {
            self.hold(&accepted, reply.location);
            outbox.notices.push_back(Event::Subscribed(accepted));
        }
        self.fail(now, failed, State::Waiting, outbox);
    }

    /// Plans the next try of these points, or gives them up. Returns when that try is due.
    fn fail(
        &mut self,
        now: Moment,
        failed: impl IntoIterator<Item = (Subscription, Failure)>,
        state: State,
        outbox: &mut Outbox,
    ) -> Moment {
        // Points that failed alike wait equally long, so that they share a batch again.
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (handle, failure) in failed {
            if let Some(entry) = self.entries.get_mut(&handle) {
                let is_retried = should_retry(&CALL_RULES, &mut entry.failures, now, &failure);
                let key = (entry.failures.count(), failure.status(), is_retried);
                alike.entry(key).or_default().push((handle, failure));
            }
        }
        let mut next_try = None;
        for ((count, _, is_retried), failed) in alike {
            if !is_retried {
                self.refuse(failed, outbox);
                continue;
            }
            let cause = failed[0].1.clone();
            let retry_in = outbox.delays.delay(count, &cause);
            let retry_in = self.shared_wait(now, &cause, retry_in);
            let subscriptions: Vec<_> = failed.into_iter().map(|(handle, _)| handle).collect();
            for &handle in &subscriptions {
                self.wait(handle, state, now + retry_in);
            }
            next_try.get_or_insert(now + retry_in);
            outbox.notices.push_back(Event::Delayed {
                subscriptions,
                cause,
                retry_in,
            });
        }
        next_try.unwrap_or(now)
    }

    /// The wait of other points, if it is near `wait` and the cause is a device that is offline.
    /// Were the failed entries of each batch tried apart, they would use up the allowance.
    fn shared_wait(&self, now: Moment, cause: &Failure, wait: Duration) -> Duration {
        let Failure::Status {
            status: 500..,
            retry_after: None,
            ..
        } = cause
        else {
            return wait;
        };
        let mut others = (self.waiting.iter()).map(|h| self.entries[h].not_before - now);
        (others.find(|other| (wait / 2..=wait * 2).contains(other))).unwrap_or(wait)
    }

    fn refuse(&mut self, refused: Vec<(Subscription, Failure)>, outbox: &mut Outbox) {
        for (subscription, cause) in refused {
            if let Some(point) = self.forget(subscription) {
                outbox.notices.push_back(Event::Refused {
                    subscription,
                    subject: Box::new(point.into()),
                    cause,
                });
            }
        }
    }

    /// Asks again in halves.
    fn split(&mut self, asked: &[Subscription]) {
        let half = asked.len().div_ceil(2);
        for &handle in asked {
            self.wait(handle, State::Waiting, Moment::ZERO);
            if let Some(entry) = self.entries.get_mut(&handle) {
                entry.max_batch = half;
            }
        }
        // If the size was the trouble, the others need not find that out again.
        for entry in self.entries.values_mut() {
            entry.max_batch = entry.max_batch.min(half.max(LEAST_SHARED_LIMIT));
        }
    }

    pub(super) fn wait(&mut self, handle: Subscription, state: State, until: Moment) {
        if let Some(entry) = self.entries.get_mut(&handle) {
            entry.state = state;
            entry.not_before = until;
            self.waiting.insert(handle);
        }
    }

    /// A value proves that a request took effect though its reply was lost.
    fn adopt_answered(&mut self, outbox: &mut Outbox) {
        let answered: Vec<_> = (self.waiting.iter().copied())
            .filter(|h| self.entries[h].state == State::Unsure && self.entries[h].heard)
            .collect();
        if !answered.is_empty() {
            self.hold(&answered, None);
            outbox.notices.push_back(Event::Subscribed(answered));
        }
    }

    fn waiting_at(&self, now: Moment) -> Vec<Subscription> {
        let is_due = |handle: &Subscription| now >= self.entries[handle].not_before;
        self.waiting.iter().copied().filter(is_due).collect()
    }
}
