//! The chunks that were encoded last, which all readers share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::frames::Chunk;

/// Past this, the oldest chunks are dropped. It is twice the largest event that Mapier's stream may carry.
const MAX_BYTES: usize = 32 << 20;
/// The shortest time for which a log keeps an entry. An older chunk may hold entries that are erased.
const MAX_AGE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ChunkCache {
    /// By the number of the last frame, each with the time when it was inserted.
    chunks: BTreeMap<u64, (Instant, Arc<Chunk>)>,
    /// The keys of `chunks`, oldest first.
    insertion_order: VecDeque<u64>,
    bytes: usize,
}

impl ChunkCache {
    /// Makes room first, so a chunk that is larger than the whole cache is kept until the next one.
    pub(super) fn insert(&mut self, now: Instant, chunk: Arc<Chunk>) {
        while let Some(&oldest) = self.insertion_order.front()
            && (self.bytes + chunk.size() > MAX_BYTES || now - self.chunks[&oldest].0 >= MAX_AGE)
        {
            self.insertion_order.pop_front();
            self.bytes -= self.chunks.remove(&oldest).map_or(0, |(_, it)| it.size());
        }
        if !self.chunks.contains_key(&chunk.through) {
            self.bytes += chunk.size();
            self.insertion_order.push_back(chunk.through);
            self.chunks.insert(chunk.through, (now, chunk));
        }
    }

    /// A chunk with the frame that follows this number.
    pub(super) fn get(&self, now: Instant, after: u64) -> Option<Arc<Chunk>> {
        let (_, (inserted_at, chunk)) = self.chunks.range(after.checked_add(1)?..).next()?;
        let is_usable = now - *inserted_at < MAX_AGE && chunk.frames_after(after).is_some();
        is_usable.then(|| Arc::clone(chunk))
    }
}

#[cfg(test)]
mod tests;
