//! Which stream is being read, and how far.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::seen_events::SeenEvents;
use crate::decode::Frame;

#[derive(Debug, Default)]
pub(super) struct Position {
    stream_id: Option<String>,
    last_id: String,
    previous_id: String,
    /// How many events the latest frame held, or 0 if it had no id to find it by.
    events_in_frame: usize,
    /// A frame that an earlier process had partly delivered.
    partial_frame: Option<PartialFrame>,
    /// The latest tick at which the reader had nothing to read. A process that was suspended can
    /// see its timers before its sockets, so this counts only once the next tick confirms it.
    ticked_at: Option<Timestamp>,
    /// The tick before that one. A frame that is read now arrived after it.
    caught_up_at: Option<Timestamp>,
    /// The earliest time at which the latest frame can have arrived. It is kept when the stream is
    /// lost, as the start of the gap.
    last_frame_at: Option<Timestamp>,
    seen_events: SeenEvents,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedPosition {
    stream_id: Option<String>,
    last_id: String,
    #[serde(rename = "begun")]
    partial_frame: Option<PartialFrame>,
    #[serde(rename = "heard_at")]
    last_frame_at: Option<Timestamp>,
}

/// An array of updates, of which the reader has seen the first few.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct PartialFrame {
    id: String,
    seen: usize,
}

impl Position {
    pub(super) fn restore(saved: SavedPosition) -> Self {
        let stream_id = saved.stream_id.as_deref().unwrap_or_default();
        Self {
            seen_events: SeenEvents::up_to(stream_id, &saved.last_id),
            stream_id: saved.stream_id,
            last_id: saved.last_id,
            partial_frame: saved.partial_frame,
            last_frame_at: saved.last_frame_at,
            ..Self::default()
        }
    }

    /// The position of a reader who has yet to see `unseen` events of the latest frame.
    pub(super) fn save(&self, unseen: usize) -> SavedPosition {
        let (last_id, partial_frame) = if (1..=self.events_in_frame).contains(&unseen) {
            let (id, seen) = (self.last_id.clone(), self.events_in_frame - unseen);
            (&self.previous_id, Some(PartialFrame { id, seen }))
        } else {
            (&self.last_id, self.partial_frame.clone())
        };
        SavedPosition {
            stream_id: self.stream_id.clone(),
            last_id: last_id.clone(),
            partial_frame,
            last_frame_at: self.last_frame_at,
        }
    }

    pub(super) fn stream_id(&self) -> Option<&str> {
        self.stream_id.as_deref()
    }

    /// A stream whose `hello` never came is of no use, and is not resumed.
    pub(super) fn resume_id(&self) -> Option<&str> {
        (self.stream_id.is_some() && !self.last_id.is_empty()).then_some(&self.last_id)
    }

    pub(super) fn lose_stream(&mut self) {
        *self = Self {
            last_frame_at: self.last_frame_at,
            ..Self::default()
        };
    }

    /// Starts a new stream. Returns the start of the gap, if there was a stream before it.
    pub(super) fn begin_stream(&mut self, stream_id: String, time: Timestamp) -> Option<Timestamp> {
        self.stream_id = Some(stream_id);
        self.caught_up_at = Some(time);
        self.last_frame_at
    }

    /// Forgets the ticks, because replayed frames can be older than they are.
    pub(super) fn handle_connected(&mut self) {
        (self.ticked_at, self.caught_up_at) = (None, None);
    }

    pub(super) fn catch_up(&mut self, time: Timestamp) {
        self.caught_up_at = self.ticked_at.replace(time).or(self.caught_up_at);
    }

    /// Moves on to a frame, unless it is a repeat.
    pub(super) fn advance(&mut self, frame: Frame<'_>) -> bool {
        let Some(stream_id) = &self.stream_id else {
            return true;
        };
        if !frame.id.is_empty() {
            if !self.seen_events.insert(stream_id, frame) {
                return false;
            }
            std::mem::swap(&mut self.last_id, &mut self.previous_id);
            frame.id.clone_into(&mut self.last_id);
        }
        self.last_frame_at = self.caught_up_at.or(self.last_frame_at);
        true
    }

    /// Records how many events the latest frame holds. Returns how many of them an earlier process
    /// has delivered.
    pub(super) fn begin_delivery(&mut self, id: &str, events: usize) -> usize {
        self.events_in_frame = if id.is_empty() { 0 } else { events };
        let partial_frame = self
            .partial_frame
            .take_if(|partial_frame| partial_frame.id == id);
        partial_frame.map_or(0, |partial_frame| partial_frame.seen.min(events))
    }
}
