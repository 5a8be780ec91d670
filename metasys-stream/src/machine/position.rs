//! Which stream is being read, and how far.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::repeats::Repeats;
use crate::decode::Frame;

#[derive(Debug, Default)]
pub(super) struct Place {
    stream_id: Option<String>,
    last_id: String,
    previous_id: String,
    /// How many events the latest frame held, or 0 if it had no id to find it by.
    events_in_frame: usize,
    /// A frame that an earlier process had begun to hand out.
    begun: Option<Begun>,
    /// When the reader last seemed to have nothing to read. A process that was stopped can see
    /// its timers before its sockets, so this counts only once the next tick confirms it.
    ticked_at: Option<Timestamp>,
    /// A frame on this connection is no older than this, however late it is read.
    caught_up_at: Option<Timestamp>,
    /// The earliest that the latest frame can have come. It outlives the stream, to date the gap.
    heard_at: Option<Timestamp>,
    repeats: Repeats,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedPlace {
    stream_id: Option<String>,
    last_id: String,
    begun: Option<Begun>,
    heard_at: Option<Timestamp>,
}

/// An array of updates, of which the reader has seen the first few.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Begun {
    id: String,
    seen: usize,
}

impl Place {
    pub(super) fn restore(saved: SavedPlace) -> Self {
        let stream_id = saved.stream_id.as_deref().unwrap_or_default();
        Self {
            repeats: Repeats::up_to(stream_id, &saved.last_id),
            stream_id: saved.stream_id,
            last_id: saved.last_id,
            begun: saved.begun,
            heard_at: saved.heard_at,
            ..Self::default()
        }
    }

    /// The place of a reader who has yet to see `unseen` events of the latest frame.
    pub(super) fn save(&self, unseen: usize) -> SavedPlace {
        let (last_id, begun) = if (1..=self.events_in_frame).contains(&unseen) {
            let (id, seen) = (self.last_id.clone(), self.events_in_frame - unseen);
            (&self.previous_id, Some(Begun { id, seen }))
        } else {
            (&self.last_id, self.begun.clone())
        };
        SavedPlace {
            stream_id: self.stream_id.clone(),
            last_id: last_id.clone(),
            begun,
            heard_at: self.heard_at,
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
            heard_at: self.heard_at,
            ..Self::default()
        };
    }

    /// Returns when the stream before this one was last heard, if there was one.
    pub(super) fn begin_stream(&mut self, stream_id: String, time: Timestamp) -> Option<Timestamp> {
        self.stream_id = Some(stream_id);
        self.caught_up_at = Some(time);
        self.heard_at
    }

    /// A replay can be as old as the latest frame, however long the last connection was silent.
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
            if !self.repeats.insert(stream_id, frame) {
                return false;
            }
            std::mem::swap(&mut self.last_id, &mut self.previous_id);
            frame.id.clone_into(&mut self.last_id);
        }
        self.heard_at = self.caught_up_at.or(self.heard_at);
        true
    }

    /// Notes how many events the latest frame holds, and returns how many the reader has seen.
    pub(super) fn begin_handing_out(&mut self, id: &str, events: usize) -> usize {
        self.events_in_frame = if id.is_empty() { 0 } else { events };
        let begun = self.begun.take_if(|begun| begun.id == id);
        begun.map_or(0, |begun| begun.seen.min(events))
    }
}
