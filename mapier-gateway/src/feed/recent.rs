//! The latest frames, which readers that keep up share.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::frames::Chunk;

/// Past this, the oldest frames are dropped.
const MAX_BYTES: usize = 4 << 20;
/// The shortest time for which a log keeps an entry. Older frames may be of entries that are erased.
const MAX_AGE: Duration = Duration::from_secs(1);

pub(super) struct Recent {
    chunks: VecDeque<(Instant, Chunk)>,
    bytes: usize,
    through: u64,
}

impl Recent {
    pub(super) fn starting_after(through: u64) -> Self {
        Self {
            chunks: VecDeque::new(),
            bytes: 0,
            through,
        }
    }

    /// The number of the latest frame.
    pub(super) fn through(&self) -> u64 {
        self.through
    }

    pub(super) fn extend(&mut self, chunks: Vec<Chunk>) {
        let now = Instant::now();
        for chunk in chunks {
            (self.bytes, self.through) = (self.bytes + size(&chunk), chunk.through);
            self.chunks.push_back((now, chunk));
        }
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.chunks.pop_front()
        {
            self.bytes -= size(&oldest);
        }
    }

    /// Some frames that follow this number, and the number of the last, if they are here.
    pub(super) fn after(&self, number: u64) -> Option<(Bytes, u64)> {
        let index = self
            .chunks
            .partition_point(|(_, chunk)| chunk.through <= number);
        let (_, chunk) = self
            .chunks
            .get(index)
            .filter(|(at, _)| at.elapsed() < MAX_AGE)?;
        let frame = chunk
            .starts
            .binary_search_by_key(&number, |(after, _)| *after)
            .ok()?;
        Some((chunk.frames.slice(chunk.starts[frame].1..), chunk.through))
    }
}

fn size(chunk: &Chunk) -> usize {
    size_of::<(Instant, Chunk)>()
        + chunk.frames.len()
        + chunk.starts.capacity() * size_of::<(u64, usize)>()
}

#[cfg(test)]
mod tests;
