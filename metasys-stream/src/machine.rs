//! Decides what to ask of the server and what to tell the reader. It does no I/O and reads no clock.
//!
//! The driver takes every event from [`Machine::poll_event`] before it hands in another frame. It
//! makes the call that [`Machine::poll_call`] gives, in place of any that is still under way.
//!
//! An event changes the state when it is delivered, not when it arrives. So a checkpoint holds
//! exactly what the reader has seen.

mod backfill;
mod batches;
mod calls;
mod delivered;
mod feeds;
mod outputs;
mod points;
mod position;
mod seen_events;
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
use outputs::{Deletions, Outputs};
use points::Points;
pub(crate) use points::SavedPoints;
use position::Position;
pub(crate) use position::SavedPosition;

const USUAL_EVENTS_PER_FRAME: usize = 2048;

#[derive(Debug)]
pub(crate) struct Machine {
    timeouts: Timeouts,
    position: Position,
    points: Points,
    feeds: Feeds,
    outputs: Outputs,
    /// The refusals of the stream itself.
    refusals: Failures,
    next_handle: u64,
    /// The events of the latest frame that have not been delivered yet.
    decoded: VecDeque<Event>,
    connection: Option<Connection>,
    /// One call runs at a time, so that a deletion precedes the subscription that replaces it.
    pending_call: Option<PendingCall>,
    /// No call is due before this. Any change that may make one due resets it to zero.
    next_call: Option<Moment>,
}

/// The open connection. Silence is counted only in ticks at which the reader had nothing left to
/// read, so a slow reader is not taken for a silent server.
#[derive(Debug)]
struct Connection {
    opened_at: Timestamp,
    next_tick: Moment,
    /// The silence since the last frame, or before `hello` since the connection opened.
    silent_for: Duration,
}

#[derive(Debug)]
enum PendingCall {
    Deletion,
    Points(Vec<Subscription>),
    Feed(Subscription),
}

/// The connection may be dead, and should be replaced.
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
            position: Position::restore(checkpoint.position),
            points,
            feeds,
            outputs: Outputs::new(Deletions::restore(checkpoint.deletions), jitter_seed),
            refusals: Failures::default(),
            next_handle,
            decoded: VecDeque::new(),
            connection: None,
            pending_call: None,
            next_call: Some(Moment::ZERO),
        }
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            position: self.position.save(self.decoded.len()),
            points: self.points.save(),
            feeds: self.feeds.save(),
            deletions: self.outputs.deletions.save(),
            next_handle: self.next_handle,
            ..Checkpoint::default()
        }
    }

    pub(crate) fn subscribe(&mut self, subject: Subject) -> Subscription {
        let fresh = Subscription(self.next_handle);
        self.next_handle = self.next_handle.wrapping_add(1);
        self.recheck_calls();
        match subject {
            Subject::Point(point) => self.points.add(fresh, point),
            Subject::Activities(activities) => self.feeds.add(fresh, activities),
        }
    }

    pub(crate) fn unsubscribe(&mut self, handle: Subscription) -> bool {
        self.recheck_calls();
        self.points.remove(handle, &mut self.outputs)
            || self.feeds.remove(handle, &mut self.outputs)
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
        self.position.resume_id()
    }

    /// How long the connection may carry no byte, given the heartbeats that are due.
    pub(crate) fn idle_timeout(&self) -> Duration {
        if self.points.expects_heartbeats() {
            self.timeouts.values
        } else {
            self.timeouts.activities
        }
    }

    pub(crate) fn handle_connected(&mut self, now: Moment, time: Timestamp) {
        self.connection = Some(Connection {
            opened_at: time,
            next_tick: now + self.timeouts.tick(),
            silent_for: Duration::ZERO,
        });
        self.position.handle_connected();
        self.refusals.handle_success();
        self.recheck_calls();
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
        if let (Some(connection), Some(_)) = (&mut self.connection, self.position.stream_id()) {
            connection.silent_for = Duration::ZERO;
        }
        if !self.position.advance(frame) {
            return false;
        }
        // One huge array must not keep its memory.
        self.decoded.shrink_to(USUAL_EVENTS_PER_FRAME);
        decode_into(frame, &mut self.decoded);
        let seen = self.position.begin_delivery(frame.id, self.decoded.len());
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
        connection.silent_for += tick;
        self.position.catch_up(time);
        let nothing_came = connection.silent_for >= self.timeouts.first_value;
        if self.position.stream_id().is_none() {
            return nothing_came.then_some(Reconnect);
        }
        self.recheck_calls();
        (self.feeds).handle_tick(tick, self.timeouts.activities, &mut self.outputs);
        let unanswered = self.points.handle_tick(tick, &mut self.outputs);
        // The server accepts a subscription to a stream that it has lost. Only a reconnect shows
        // that.
        (unanswered && nothing_came).then_some(Reconnect)
    }

    pub(crate) fn handle_reply(&mut self, now: Moment, reply: Result<Reply, Failure>) {
        let outputs = &mut self.outputs;
        match self.pending_call.take() {
            Some(PendingCall::Deletion) => {
                if let Some(location) = outputs.handle_deletion(now, reply) {
                    self.points.handle_deleted(&location);
                }
            }
            Some(PendingCall::Points(handles)) => {
                self.points.handle_reply(now, &handles, reply, outputs);
            }
            Some(PendingCall::Feed(handle)) => self.feeds.handle_reply(now, handle, reply, outputs),
            // It was for a stream that is gone.
            None => {}
        }
        self.recheck_calls();
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        if let Some(notice) = self.outputs.notices.pop_front() {
            return Some(notice);
        }
        while let Some(mut event) = self.decoded.pop_front() {
            let wanted = match &mut event {
                Event::Update(update) | Event::Notification(update) => self.points.route(update),
                Event::Activity(activity) => self.feeds.route(activity),
                Event::Heartbeat(heartbeat) => {
                    self.feeds.handle_heartbeat(heartbeat);
                    self.points.handle_heartbeat(heartbeat, &mut self.outputs);
                    self.recheck_calls();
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
        self.recheck_calls();
        self.feeds.poll_missed().map(Event::Activity)
    }

    /// When [`Self::poll_call`] may next have a call.
    pub(crate) fn call_due(&self) -> Option<Moment> {
        let can_call = self.pending_call.is_none()
            && self.connection.is_some()
            && self.position.stream_id().is_some();
        self.next_call.filter(|_| can_call)
    }

    pub(crate) fn poll_call(&mut self, now: Moment) -> Option<Call> {
        self.call_due().filter(|due| now >= *due)?;
        let stream_id = self.position.stream_id()?;
        let next = (self.outputs.deletions.poll_call(now))
            .map(|call| (PendingCall::Deletion, call))
            .or_else(|| {
                let (handles, call) = self.points.poll_call(now, stream_id, &mut self.outputs)?;
                Some((PendingCall::Points(handles), call))
            })
            .or_else(|| {
                let (handle, call) = self.feeds.poll_call(now, stream_id)?;
                Some((PendingCall::Feed(handle), call))
            });
        let Some((pending_call, call)) = next else {
            let deletions = self.outputs.deletions.due();
            let due = [deletions, self.points.due(), self.feeds.due()];
            self.next_call = due.into_iter().flatten().min();
            return None;
        };
        self.pending_call = Some(pending_call);
        Some(call)
    }

    pub(crate) fn poll_timeout(&self) -> Option<Moment> {
        let tick = self.connection.as_ref()?.next_tick;
        Some(self.call_due().map_or(tick, |call| call.min(tick)))
    }

    fn handle_hello(&mut self, stream_id: String, frame: Frame<'_>) {
        if self.position.stream_id() == Some(&stream_id) {
            return;
        }
        self.lose_stream();
        let to = (self.connection.as_ref()).map_or(Timestamp::MAX, |c| c.opened_at);
        if let Some(from) = self.position.begin_stream(stream_id.clone(), to) {
            self.outputs.notices.push_back(Event::Gap(Gap { from, to }));
        }
        self.position.advance(frame);
        self.outputs.notices.push_back(Event::Hello { stream_id });
    }

    fn lose_stream(&mut self) {
        self.position.lose_stream();
        self.points.lose_stream();
        self.feeds.lose_stream();
        self.outputs.deletions = Deletions::default();
        self.pending_call = None;
        self.recheck_calls();
    }

    fn recheck_calls(&mut self) {
        self.next_call = Some(Moment::ZERO);
    }
}
