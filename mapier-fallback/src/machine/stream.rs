//! The machine's inputs from the stream.

use std::time::Duration;

use super::auth::Requester;
use super::follower::REPLAY_GRACE;
use super::frames::{lose_frame, take_frame};
use super::link::News;
use super::{Action, Head, Machine, Moment};
use crate::{BoxError, Decode, Failure};

/// Inputs from the stream. Any that does not fit the state of the connection is ignored.
impl<S: Decode, E: Decode + Clone, T> Machine<S, E, T> {
    /// The request for the stream was answered. Unless [`Action::Disconnect`] follows, read on.
    pub fn handle_stream_head(&mut self, now: Moment, head: Head) {
        let is_refusal = head.status == 204 || self.policy().is_refusal(head.status);
        let Some(link) = self.link.as_mut().filter(|link| link.is_connecting()) else {
            return;
        };
        if is_refusal {
            link.handle_refusal(head.retry_after);
            self.roster.agenda.push(Action::Disconnect);
            self.rule_on_refusal(now, Requester::Stream, head.status);
        } else {
            let news = link.handle_head(now, head, &mut self.roster.agenda);
            self.spread(now, news);
        }
        self.settle(now);
    }

    /// How many more frames are sure to be held for the first snapshot. A driver that leaves the rest
    /// unread loses none to an overflow. It is `None` after hydration, and on a shared stream,
    /// which waits for nobody's snapshot.
    pub fn room(&self) -> Option<usize> {
        self.roster.room()
    }

    /// The stream carried these bytes, cut anywhere.
    pub fn handle_chunk(&mut self, now: Moment, chunk: &[u8]) {
        if chunk.is_empty() || !self.hear(now) {
            return;
        }
        let mut frames = self.framer.feed(chunk);
        while let Some(frame) = frames.next_event().transpose() {
            match frame {
                Ok(frame) => take_frame(now, frame, &mut self.cursor, &mut self.roster),
                Err(error) => {
                    lose_frame(now, error.into(), None, &mut self.cursor, &mut self.roster);
                }
            }
        }
        drop(frames);
        // A frame that holds only an id moves the cursor too.
        self.cursor.move_to(self.framer.last_event_id());
        if let Some(hint) = self.framer.take_retry() {
            self.handle_retry_hint(hint);
        }
        self.settle(now);
    }

    /// The stream carried this frame, for a transport that parses frames itself. Such a transport
    /// hides comments, so a stream of nothing else counts as silent.
    pub fn handle_frame(&mut self, now: Moment, frame: sse_wire::Event<'_>) {
        if !self.hear(now) {
            return;
        }
        // Parsers differ on whether an empty id means that there was none.
        let frame = match frame.own_id() {
            Some("") => frame.with_inherited_id(""),
            _ => frame,
        };
        take_frame(now, frame, &mut self.cursor, &mut self.roster);
        self.settle(now);
    }

    /// The stream carried a `retry` field, for a transport that parses frames itself.
    pub fn handle_retry_hint(&mut self, hint: Duration) {
        if let Some(link) = self.link.as_mut().filter(|link| link.is_open()) {
            link.handle_retry_hint(hint);
        }
    }

    /// The stream ended, or the request for it failed.
    pub fn handle_stream_end(&mut self, now: Moment, error: Option<BoxError>) {
        let link = self.link.as_mut();
        if let Some(link) = link.filter(|link| link.is_connecting() || link.is_open()) {
            let failure = error.map_or(Failure::Ended, Failure::Transport);
            let news = link.handle_failure(now, failure, None, &mut self.roster.agenda);
            self.spread(now, news);
            self.settle(now);
        }
    }

    /// Closes a silent connection that a snapshot has shown to be behind, so that the next replays.
    pub(super) fn reconnect_if_behind(&mut self, now: Moment) {
        let agenda = &mut self.roster.agenda;
        if std::mem::take(&mut agenda.wants_replay)
            && let Some(link) = &mut self.link
            && link.is_silent_for(REPLAY_GRACE, now)
        {
            agenda.push(Action::Disconnect);
            let news = link.handle_failure(now, Failure::Behind, None, agenda);
            self.spread(now, news);
        }
    }

    /// Notes a sign of life. Returns whether a stream is open to give one.
    #[inline]
    fn hear(&mut self, now: Moment) -> bool {
        let Some(link) = self.link.as_mut().filter(|link| link.is_open()) else {
            return false;
        };
        if link.handle_bytes(now, &mut self.roster.agenda) {
            self.auth.handle_success(&mut link.ticket);
            self.spread(now, News::Improved);
        }
        true
    }
}
