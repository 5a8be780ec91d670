//! Decides what to ask of the server and what to tell the reader. It does no I/O and reads no clock.
//!
//! The driver takes every event from [`Machine::poll_event`] before it hands in another frame. It
//! makes the call that [`Machine::poll_call`] gives, in place of any that is still under way.
//!
//! An event takes effect when it is handed out, not when it arrives. So a checkpoint holds exactly
//! what the reader has seen.

mod batches;
mod calls;
mod coverage;
mod feeds;
mod outbox;
mod place;
mod points;
mod refill;
mod repeats;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use mapier_stream::{Failures, Moment};

use crate::decode::{Frame, decode_into};
use crate::retry::STREAM_RULES;
use crate::{Checkpoint, Event, Failure, Gap, Subject, Subscription, Timeouts};
pub(crate) use calls::{Call, Method, Reply};
use feeds::Feeds;
pub(crate) use feeds::SavedFeed;
use outbox::{Deletions, Outbox};
use place::Place;
pub(crate) use place::SavedPlace;
use points::Points;
pub(crate) use points::SavedPoints;

const USUAL_EVENTS_PER_FRAME: usize = 2048;

#[derive(Debug)]
pub(crate) struct Machine {
    timeouts: Timeouts,
    place: Place,
    points: Points,
    feeds: Feeds,
    outbox: Outbox,
    /// The refusals of the stream itself.
    refusals: Failures,
    next_handle: u64,
    /// What is left of the latest frame.
    decoded: VecDeque<Event>,
    connection: Option<Connection>,
    /// One call runs at a time, so that a deletion precedes the subscription that replaces it.
    asked: Option<Asked>,
    /// No call is due before this. Whatever may make one due sets it to zero.
    next_call: Option<Moment>,
}

/// Silence is counted in ticks at which the reader had caught up, so a slow reader causes none.
#[derive(Debug)]
struct Connection {
    opened_at: Timestamp,
    next_tick: Moment,
    /// The silence since the last frame, or before `hello` since the connection opened.
    quiet: Duration,
}

#[derive(Debug)]
enum Asked {
    Deletion,
    Points(Vec<Subscription>),
    Feed(Subscription),
}

/// The connection is suspect, and should be replaced.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reconnect;

/// The server refuses the stream, and another attempt will not help.
#[derive(Debug)]
pub(crate) struct FinalRefusal {
    pub(crate) status: u16,
}

impl Machine {
    pub(crate) fn new(timeouts: Timeouts, checkpoint: Checkpoint, jitter_seed: u64) -> Self {
        let points = Points::restore(checkpoint.points, timeouts);
        let feeds = Feeds::restore(checkpoint.feeds);
        // A stored checkpoint may have been edited, and no handle may be given twice.
        let handles = points
            .list()
            .chain(feeds.list())
            .map(|(handle, _)| handle.0);
        let next_handle = handles.fold(checkpoint.next_handle, |next, taken| {
            next.max(taken.saturating_add(1))
        });
        Self {
            timeouts,
            place: Place::restore(checkpoint.place),
            points,
            feeds,
            outbox: Outbox::new(Deletions::restore(checkpoint.deletions), jitter_seed),
            refusals: Failures::default(),
            next_handle,
            decoded: VecDeque::new(),
            connection: None,
            asked: None,
            next_call: Some(Moment::ZERO),
        }
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            place: self.place.save(self.decoded.len()),
            points: self.points.save(),
            feeds: self.feeds.save(),
            deletions: self.outbox.deletions.save(),
            next_handle: self.next_handle,
            ..Checkpoint::default()
        }
    }

    pub(crate) fn subscribe(&mut self, subject: Subject) -> Subscription {
        let fresh = Subscription(self.next_handle);
        self.next_handle = self.next_handle.wrapping_add(1);
        self.plan_calls();
        match subject {
            Subject::Point(point) => self.points.add(fresh, point),
            Subject::Activities(activities) => self.feeds.add(fresh, activities),
        }
    }

    pub(crate) fn unsubscribe(&mut self, handle: Subscription) -> bool {
        self.plan_calls();
        self.points.remove(handle, &mut self.outbox) || self.feeds.remove(handle, &mut self.outbox)
    }

    pub(crate) fn subscriptions(&self) -> Vec<(Subscription, Subject)> {
        let mut all: Vec<_> = self.points.list().chain(self.feeds.list()).collect();
        all.sort_unstable_by_key(|(handle, _)| *handle);
        all
    }

    pub(crate) fn is_live(&self, handle: Subscription) -> bool {
        self.connection.is_some() && (self.points.is_live(handle) || self.feeds.is_live(handle))
    }

    /// The `Last-Event-ID` of the next attempt.
    pub(crate) fn resume_id(&self) -> Option<&str> {
        self.place.resume_id()
    }

    /// How long the connection may carry no byte, given the heartbeats that are due.
    pub(crate) fn idle_timeout(&self) -> Duration {
        if self.points.are_flowing() {
            self.timeouts.values
        } else {
            self.timeouts.activities
        }
    }

    pub(crate) fn handle_connected(&mut self, now: Moment, time: Timestamp) {
        self.connection = Some(Connection {
            opened_at: time,
            next_tick: now + self.timeouts.tick(),
            quiet: Duration::ZERO,
        });
        self.place.handle_connected();
        self.refusals.handle_success();
        self.plan_calls();
    }

    /// The connection ended, or an attempt failed, perhaps with a status.
    pub(crate) fn handle_disconnected(
        &mut self,
        now: Moment,
        status: Option<u16>,
    ) -> Result<(), FinalRefusal> {
        self.connection = None;
        match status {
            Some(204) => self.lose_stream(),
            Some(status) if !self.refusals.handle_refusal(&STREAM_RULES, now, status) => {
                return Err(FinalRefusal { status });
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes a frame, and says whether it was progress: neither a repeat nor a `hello`.
    pub(crate) fn handle_frame(&mut self, frame: Frame<'_>) -> bool {
        if frame.name == "hello" {
            decode_into(frame, &mut self.decoded);
            if let Some(Event::Hello { stream_id }) = self.decoded.front() {
                let stream_id = stream_id.clone();
                self.decoded.clear();
                self.handle_hello(stream_id, frame);
            }
            return false;
        }
        if let (Some(connection), Some(_)) = (&mut self.connection, self.place.stream_id()) {
            connection.quiet = Duration::ZERO;
        }
        if !self.place.advance(frame) {
            return false;
        }
        // One huge array must not keep its memory.
        self.decoded.shrink_to(USUAL_EVENTS_PER_FRAME);
        decode_into(frame, &mut self.decoded);
        let seen = self.place.begin_handing_out(frame.id, self.decoded.len());
        if seen > 0 {
            self.decoded.drain(..seen);
        }
        true
    }

    /// The reader has caught up with the stream, and [`Self::poll_timeout`] may have come.
    pub(crate) fn handle_caught_up(&mut self, now: Moment, time: Timestamp) -> Option<Reconnect> {
        let tick = self.timeouts.tick();
        let connection = self.connection.as_mut().filter(|c| now >= c.next_tick)?;
        connection.next_tick = now + tick;
        connection.quiet += tick;
        self.place.catch_up(time);
        let nothing_came = connection.quiet >= self.timeouts.first_value;
        if self.place.stream_id().is_none() {
            return nothing_came.then_some(Reconnect);
        }
        self.plan_calls();
        (self.feeds).handle_tick(tick, self.timeouts.activities, &mut self.outbox);
        let unanswered = self.points.handle_tick(tick, &mut self.outbox);
        // A subscription to a dead stream is silent too, and only a resume can tell.
        (unanswered && nothing_came).then_some(Reconnect)
    }

    pub(crate) fn handle_reply(&mut self, now: Moment, reply: Result<Reply, Failure>) {
        let outbox = &mut self.outbox;
        match self.asked.take() {
            Some(Asked::Deletion) => {
                if let Some(location) = outbox.handle_deletion(now, reply) {
                    self.points.handle_deleted(&location);
                }
            }
            Some(Asked::Points(asked)) => self.points.handle_reply(now, &asked, reply, outbox),
            Some(Asked::Feed(handle)) => self.feeds.handle_reply(now, handle, reply, outbox),
            // It was for a stream that is gone.
            None => {}
        }
        self.plan_calls();
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        if let Some(notice) = self.outbox.notices.pop_front() {
            return Some(notice);
        }
        while let Some(mut event) = self.decoded.pop_front() {
            let wanted = match &mut event {
                Event::Update(update) | Event::Notification(update) => self.points.route(update),
                Event::Activity(activity) => self.feeds.route(activity),
                Event::Heartbeat(heartbeat) => {
                    self.feeds.handle_heartbeat(heartbeat);
                    self.points.handle_heartbeat(heartbeat, &mut self.outbox);
                    self.plan_calls();
                    true
                }
                _ => true,
            };
            if wanted {
                return Some(event);
            }
        }
        if !self.feeds.has_missed() {
            return None;
        }
        // This may be the last of its page, which makes the next page due.
        self.plan_calls();
        self.feeds.poll_missed().map(Event::Activity)
    }

    /// When [`Self::poll_call`] may next have a call.
    pub(crate) fn call_due(&self) -> Option<Moment> {
        let can_call =
            self.asked.is_none() && self.connection.is_some() && self.place.stream_id().is_some();
        self.next_call.filter(|_| can_call)
    }

    pub(crate) fn poll_call(&mut self, now: Moment) -> Option<Call> {
        self.call_due().filter(|due| now >= *due)?;
        let stream_id = self.place.stream_id()?;
        let next = (self.outbox.deletions.poll_call(now))
            .map(|call| (Asked::Deletion, call))
            .or_else(|| {
                let (asked, call) = self.points.poll_call(now, stream_id, &mut self.outbox)?;
                Some((Asked::Points(asked), call))
            })
            .or_else(|| {
                let (handle, call) = self.feeds.poll_call(now, stream_id)?;
                Some((Asked::Feed(handle), call))
            });
        let Some((asked, call)) = next else {
            let deletions = self.outbox.deletions.due();
            let due = [deletions, self.points.due(), self.feeds.due()];
            self.next_call = due.into_iter().flatten().min();
            return None;
        };
        self.asked = Some(asked);
        Some(call)
    }

    pub(crate) fn poll_timeout(&self) -> Option<Moment> {
        let tick = self.connection.as_ref()?.next_tick;
        Some(self.call_due().map_or(tick, |call| call.min(tick)))
    }

    fn handle_hello(&mut self, stream_id: String, frame: Frame<'_>) {
        if self.place.stream_id() == Some(&stream_id) {
            return;
        }
        self.lose_stream();
        let to = (self.connection.as_ref()).map_or(Timestamp::MAX, |c| c.opened_at);
        if let Some(from) = self.place.begin_stream(stream_id.clone(), to) {
            self.outbox.notices.push_back(Event::Gap(Gap { from, to }));
        }
        self.place.advance(frame);
        self.outbox.notices.push_back(Event::Hello { stream_id });
    }

    fn lose_stream(&mut self) {
        self.place.lose_stream();
        self.points.lose_stream();
        self.feeds.lose_stream();
        self.outbox.deletions = Deletions::default();
        self.asked = None;
        self.plan_calls();
    }

    fn plan_calls(&mut self) {
        self.next_call = Some(Moment::ZERO);
    }
}
