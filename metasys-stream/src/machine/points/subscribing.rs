//! Subscribes to the points that wait, and handles the reply.

use std::collections::BTreeMap;
use std::time::Duration;

use mapier_stream::Moment;

use super::{Points, State};
use crate::machine::{Call, Outputs, Reply, batches};
use crate::retry::{CALL_RULES, should_retry};
use crate::{Event, Failure, Subscription};

/// A smaller limit on a batch probably comes from one bad entry. It is neither applied to other
/// points nor kept for the next stream.
pub(super) const MIN_SHARED_BATCH_LIMIT: usize = 100;

impl Points {
    pub(in crate::machine) fn poll_call(
        &mut self,
        now: Moment,
        stream_id: &str,
        outputs: &mut Outputs,
    ) -> Option<(Vec<Subscription>, Call)> {
        self.confirm_by_values(outputs);
        if now < self.held_until {
            return None;
        }
        let mut requested = self.waiting_at(now);
        let mut size = self.rate_limiter.size(now, requested.len());
        let fitting = requested.iter().enumerate().take_while(|(index, handle)| {
            size = size.min(self.entries[*handle].max_batch);
            *index < size
        });
        requested.truncate(fitting.count());

        let call = match requested[..] {
            [] => return None,
            [only] => Call::read(&self.entries[&only].point),
            _ if now < self.rate_limiter.free_at() => {
                self.held_until = self.rate_limiter.free_at();
                return None;
            }
            _ => {
                self.rate_limiter.spend(now);
                batches::call(requested.iter().map(|handle| &self.entries[handle].point))
            }
        };
        for handle in &requested {
            self.waiting.remove(handle);
            if let Some(entry) = self.entries.get_mut(handle) {
                if entry.state == State::Uncertain {
                    self.stale.add(&entry.point, None);
                }
                entry.state = State::Requested;
                entry.has_value = false;
                entry.source_ids = None;
                entry.copy_filter = None;
            }
        }
        Some((requested, call.subscribing(stream_id)))
    }

    /// When a point next comes due.
    pub(in crate::machine) fn due(&self) -> Option<Moment> {
        let times = self.waiting.iter().map(|h| self.entries[h].not_before);
        Some(times.min()?.max(self.held_until))
    }

    pub(in crate::machine) fn handle_reply(
        &mut self,
        now: Moment,
        requested: &[Subscription],
        reply: Result<Reply, Failure>,
        outputs: &mut Outputs,
    ) {
        let is_batch = requested.len() > 1;
        if is_batch {
            self.rate_limiter.handle_reply(now);
        }
        match reply {
            Ok(reply) => self.handle_accepted(now, requested, reply, outputs),
            Err(failure) if is_batch && matches!(failure.status(), Some(400 | 413)) => {
                self.split(requested);
            }
            Err(failure) => {
                // A request that timed out, here or at a proxy, may have taken effect.
                let state = match failure.status() {
                    None | Some(500..=502 | 504..) => State::Uncertain,
                    Some(_) => State::Waiting,
                };
                let failed = requested.iter().map(|&handle| (handle, failure.clone()));
                let next_try = self.retry_or_refuse(now, failed, state, outputs);
                if is_batch {
                    self.held_until = next_try;
                }
            }
        }
    }

    fn handle_accepted(
        &mut self,
        now: Moment,
        requested: &[Subscription],
        reply: Reply,
        outputs: &mut Outputs,
    ) {
        let mut failures = batches::failures(&reply.body);
        let mut accepted = Vec::new();
        let mut failed = Vec::new();
        for (index, &handle) in requested.iter().enumerate() {
            if let Some(failure) = failures.remove(&index) {
                failed.push((handle, failure));
            } else if self.entries.contains_key(&handle) {
                accepted.push(handle);
            }
        }
        if accepted.is_empty() {
            outputs.deletions.add(reply.location);
        } else {
            self.mark_subscribed(&accepted, reply.location);
            outputs.notices.push_back(Event::Subscribed(accepted));
        }
        self.retry_or_refuse(now, failed, State::Waiting, outputs);
    }

    /// Plans the next try of these points, or gives them up. Returns when that try is due.
    fn retry_or_refuse(
        &mut self,
        now: Moment,
        failed: impl IntoIterator<Item = (Subscription, Failure)>,
        state: State,
        outputs: &mut Outputs,
    ) -> Moment {
        // Points that failed in the same way wait equally long, so that they share a batch again.
        let mut by_failure: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (handle, failure) in failed {
            if let Some(entry) = self.entries.get_mut(&handle) {
                let is_retried = should_retry(&CALL_RULES, &mut entry.failures, now, &failure);
                let key = (entry.failures.count(), failure.status(), is_retried);
                by_failure.entry(key).or_default().push((handle, failure));
            }
        }
        let mut next_try = None;
        for ((count, _, is_retried), failed) in by_failure {
            if !is_retried {
                self.refuse(failed, outputs);
                continue;
            }
            let cause = failed[0].1.clone();
            let retry_in = outputs.delays.delay(count, &cause);
            let retry_in = self.shared_wait(now, &cause, retry_in);
            let subscriptions: Vec<_> = failed.into_iter().map(|(handle, _)| handle).collect();
            for &handle in &subscriptions {
                self.wait(handle, state, now + retry_in);
            }
            next_try.get_or_insert(now + retry_in);
            outputs.notices.push_back(Event::Delayed {
                subscriptions,
                cause,
                retry_in,
            });
        }
        next_try.unwrap_or(now)
    }

    /// After a 5xx, such as for a device that is offline, returns the wait of other points if it is
    /// near `wait`. They then share a batch: separate retries for each batch would use up the rate
    /// limit.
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

    fn refuse(&mut self, refused: Vec<(Subscription, Failure)>, outputs: &mut Outputs) {
        for (subscription, cause) in refused {
            if let Some(point) = self.remove_entry(subscription) {
                outputs.notices.push_back(Event::Refused {
                    subscription,
                    subject: Box::new(point.into()),
                    cause,
                });
            }
        }
    }

    /// Plans to subscribe to these points again, in two batches of half the size.
    fn split(&mut self, requested: &[Subscription]) {
        let half = requested.len().div_ceil(2);
        for &handle in requested {
            self.wait(handle, State::Waiting, Moment::ZERO);
            if let Some(entry) = self.entries.get_mut(&handle) {
                entry.max_batch = half;
            }
        }
        // The batch may have been too large, so apply the limit to the other points too.
        for entry in self.entries.values_mut() {
            entry.max_batch = entry.max_batch.min(half.max(MIN_SHARED_BATCH_LIMIT));
        }
    }

    pub(super) fn wait(&mut self, handle: Subscription, state: State, until: Moment) {
        if let Some(entry) = self.entries.get_mut(&handle) {
            entry.state = state;
            entry.not_before = until;
            self.waiting.insert(handle);
        }
    }

    /// Marks the points as subscribed whose reply was lost, if a value proves that the request took
    /// effect.
    fn confirm_by_values(&mut self, outputs: &mut Outputs) {
        let answered: Vec<_> = (self.waiting.iter().copied())
            .filter(|h| self.entries[h].state == State::Uncertain && self.entries[h].has_value)
            .collect();
        if !answered.is_empty() {
            self.mark_subscribed(&answered, None);
            outputs.notices.push_back(Event::Subscribed(answered));
        }
    }

    fn waiting_at(&self, now: Moment) -> Vec<Subscription> {
        let is_due = |handle: &Subscription| now >= self.entries[handle].not_before;
        self.waiting.iter().copied().filter(is_due).collect()
    }
}
