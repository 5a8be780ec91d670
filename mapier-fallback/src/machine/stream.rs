//! The machine's inputs from the stream.

use std::time::Duration;

use super::auth::Requester;
use super::connection::ConnectionChange;
use super::frames::{handle_frame, handle_unreadable_frame};
use super::subscription::REPLAY_GRACE;
use super::{Action, Head, Machine, Moment};
use crate::{BoxError, Decode, Failure};

/// Inputs from the stream. Any that does not fit the state of the connection is ignored.
impl<S: Decode, E: Decode + Clone, T> Machine<S, E, T> {
    /// The request for the stream has left. From now on the policy's `stale_timeout` applies in place
    /// of its `connect_timeout`, because some servers send the head only with their first event.
    pub fn handle_stream_sent(&mut self, now: Moment) {
        if let Some(connection) = &mut self.connection {
            connection.handle_sent(now);
        }
    }

    /// The request for the stream was answered. Unless [`Action::Disconnect`] follows, read on.
    pub fn handle_stream_head(&mut self, now: Moment, head: Head) {
        let is_refusal = head.status == 204 || self.policy().is_refusal(head.status);
        let Some(connection) = self
            .connection
            .as_mut()
            .filter(|connection| connection.is_connecting())
        else {
            return;
        };
        if is_refusal {
            connection.handle_refusal(head.retry_after);
            self.subscriptions.outputs.push(Action::Disconnect);
            self.handle_refusal(now, Requester::Stream, head.status);
        } else {
            let change = connection.handle_head(now, head, &mut self.subscriptions.outputs);
            self.broadcast(now, change);
        }
        self.finish_input(now);
    }

    /// How many more frames are sure to be held for the first snapshot. A driver that leaves the rest
    /// unread loses none to an overflow. It is `None` after hydration, and on a shared stream,
    /// which waits for nobody's snapshot.
    pub fn room(&self) -> Option<usize> {
        self.subscriptions.room()
    }

    /// The stream carried these bytes, cut anywhere.
    pub fn handle_chunk(&mut self, now: Moment, chunk: &[u8]) {
        if chunk.is_empty() || !self.handle_activity(now) {
            return;
        }
        let mut frames = self.framer.feed(chunk);
        while let Some(frame) = frames.next_event().transpose() {
            match frame {
                Ok(frame) => handle_frame(now, frame, &mut self.cursor, &mut self.subscriptions),
                Err(error) => {
                    handle_unreadable_frame(
                        now,
                        error.into(),
                        None,
                        &mut self.cursor,
                        &mut self.subscriptions,
                    );
                }
            }
        }
        drop(frames);
        // A frame that holds only an id moves the cursor too.
        self.cursor.move_to(self.framer.last_event_id());
        if let Some(hint) = self.framer.take_retry() {
            self.handle_retry_hint(hint);
        }
        self.finish_input(now);
    }

    /// The stream carried this frame, for a transport that parses frames itself. Such a transport
    /// hides comments, so a stream of nothing else counts as silent.
    pub fn handle_frame(&mut self, now: Moment, frame: sse_wire::Event<'_>) {
        if !self.handle_activity(now) {
            return;
        }
        // Some parsers report an empty id for a frame that had none, so it must not clear the
        // cursor.
        let frame = match frame.own_id() {
            Some("") => frame.with_inherited_id(""),
            _ => frame,
        };
        handle_frame(now, frame, &mut self.cursor, &mut self.subscriptions);
        self.finish_input(now);
    }

    /// The stream carried a `retry` field, for a transport that parses frames itself.
    pub fn handle_retry_hint(&mut self, hint: Duration) {
        if let Some(connection) = self
            .connection
            .as_mut()
            .filter(|connection| connection.is_open())
        {
            connection.handle_retry_hint(hint);
        }
    }

    /// The stream ended, or the request for it failed.
    pub fn handle_stream_end(&mut self, now: Moment, error: Option<BoxError>) {
        let connection = self.connection.as_mut();
        let Some(connection) = connection.filter(|it| it.is_connecting() || it.is_open()) else {
            return;
        };
        let outputs = &mut self.subscriptions.outputs;
        let has_advanced = outputs.has_new_version || self.cursor.has_moved();
        let change = match error {
            None if connection.is_open() && has_advanced && !self.framer.is_mid_frame() => {
                connection.handle_completed(now, outputs)
            }
            None => connection.handle_failure(now, Failure::Ended, None, outputs),
            Some(error) => connection.handle_failure(now, Failure::Transport(error), None, outputs),
        };
        self.broadcast(now, change);
        self.finish_input(now);
    }

    /// Closes a silent connection that a snapshot has shown to be behind, so that the next replays.
    pub(super) fn reconnect_if_behind(&mut self, now: Moment) {
        let outputs = &mut self.subscriptions.outputs;
        if std::mem::take(&mut outputs.wants_replay)
            && let Some(connection) = &mut self.connection
            && connection.is_silent_for(REPLAY_GRACE, now)
        {
            outputs.push(Action::Disconnect);
            let change = connection.handle_failure(now, Failure::Behind, None, outputs);
            self.broadcast(now, change);
        }
    }

    /// Records that the stream carried something. Returns `false` if no stream is open.
    #[inline]
    fn handle_activity(&mut self, now: Moment) -> bool {
        let Some(connection) = self
            .connection
            .as_mut()
            .filter(|connection| connection.is_open())
        else {
            return false;
        };
        if connection.handle_bytes(now, &mut self.subscriptions.outputs) {
            self.auth.handle_success(&mut connection.auth_attempts);
            self.broadcast(now, ConnectionChange::Working);
        }
        true
    }
}
