//! Recognises the events that a replay sends again, in bounded memory.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::decode::Frame;

/// Beyond this many ranges, the two oldest are joined, so the counters between them count as seen.
const MAX_RUNS: usize = 1024;
/// Beyond this, the oldest id without a counter is forgotten, and a repeat of it is delivered.
const MAX_OPAQUE_IDS: usize = 8192;

#[derive(Debug, Default)]
pub(super) struct SeenEvents {
    /// The counters that were seen, as ranges in order.
    runs: VecDeque<RangeInclusive<u64>>,
    /// The hash of each other id, with that of its frame, or `None` once two frames have shared it.
    opaque: HashMap<u64, Option<u64>>,
    opaque_order: VecDeque<u64>,
}

impl SeenEvents {
    /// Takes every event up to `last_id` as seen.
    pub(super) fn up_to(stream_id: &str, last_id: &str) -> Self {
        Self {
            runs: (counter(stream_id, last_id).map(|last| 0..=last).into_iter()).collect(),
            ..Self::default()
        }
    }

    /// Notes a frame that has an id, and says whether it is new.
    pub(super) fn insert(&mut self, stream_id: &str, frame: Frame<'_>) -> bool {
        match counter(stream_id, frame.id) {
            Some(counter) => self.insert_counter(counter),
            None => self.insert_opaque(frame),
        }
    }

    fn insert_counter(&mut self, counter: u64) -> bool {
        if let Some(last) = self.runs.back_mut()
            && last.end().checked_add(1) == Some(counter)
        {
            *last = *last.start()..=counter;
            return true;
        }
        let index = self.runs.partition_point(|run| *run.end() < counter);
        if self.runs.get(index).is_some_and(|r| r.contains(&counter)) {
            return false;
        }
        self.runs.insert(index, counter..=counter);
        if self.runs.len() > MAX_RUNS
            && let Some(oldest) = self.runs.pop_front()
        {
            self.runs[0] = *oldest.start()..=*self.runs[0].end();
        }
        true
    }

    /// An id without a counter may not be unique. Once two different frames have shared one, it no
    /// longer marks a repeat, since a value may simply have returned to what it was.
    fn insert_opaque(&mut self, frame: Frame<'_>) -> bool {
        let id = FixedState::default().hash_one(frame.id);
        let content = Some(FixedState::default().hash_one((frame.name, frame.data)));
        if let Some(known) = self.opaque.get_mut(&id) {
            *known = known.filter(|_| *known == content);
            return known.is_none();
        }
        self.opaque.insert(id, content);
        self.opaque_order.push_back(id);
        if self.opaque_order.len() > MAX_OPAQUE_IDS
            && let Some(oldest) = self.opaque_order.pop_front()
        {
            self.opaque.remove(&oldest);
        }
        true
    }
}

fn counter(stream_id: &str, id: &str) -> Option<u64> {
    id.strip_prefix(stream_id)?.strip_prefix(':')?.parse().ok()
}
