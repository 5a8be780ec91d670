//! The frames that were delivered lately, in bounded memory.

use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;

use super::ConnectionId;
use crate::Moment;

/// A frame is remembered for at least this many frames or this long, whichever ends first.
/// The count just fills a table of 2^18 slots.
const GENERATION_FRAMES: usize = 229_000;
const GENERATION_AGE: Duration = Duration::from_secs(600);

/// A keyed hash of a frame's name, own id and data.
pub(super) type Fingerprint = u64;

/// Maps each frame to the connection that delivered it. Forgets a whole generation at a time.
#[derive(Debug)]
pub(super) struct RecentFrames {
    current: HashMap<Fingerprint, ConnectionId>,
    previous: HashMap<Fingerprint, ConnectionId>,
    started: Moment,
}

impl RecentFrames {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            current: HashMap::default(),
            previous: HashMap::default(),
            started: now,
        }
    }

    /// Returns the connection that delivered this frame before, or else records that `connection`
    /// does now.
    #[inline]
    pub(super) fn find_or_insert(
        &mut self,
        now: Moment,
        frame: Fingerprint,
        connection: ConnectionId,
    ) -> Option<ConnectionId> {
        if self.current.len() >= GENERATION_FRAMES || now >= self.started + GENERATION_AGE {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
            self.started = now;
        }
        match self.current.entry(frame) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(slot) => {
                let earlier = self.previous.get(&frame).copied();
                slot.insert(earlier.unwrap_or(connection));
                earlier
            }
        }
    }

    pub(super) fn remove(&mut self, frame: Fingerprint) {
        self.current.remove(&frame);
    }

    pub(super) fn len(&self) -> usize {
        self.current.len() + self.previous.len()
    }
}
