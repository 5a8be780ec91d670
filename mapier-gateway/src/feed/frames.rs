//! Entries of the log as SSE frames, and their ids.

use std::sync::Arc;

use bytes::Bytes;
use mapier_commands::{LogPage, Timestamp};
use sse_wire::Frame;

use crate::activity::{self, GAP, Gap, GapCause};
use crate::{json, sse};

/// A chunk takes no further frame once it has this many bytes, and a larger frame is a chunk by itself.
pub(super) const CHUNK_BYTES: usize = 64 << 10;
/// No chunk of several frames is larger, so one that is larger is a single frame.
pub(super) const MAX_SHARED_BYTES: usize = 2 * CHUNK_BYTES;
const FIELD_NAME_BYTES: usize = "id: \nevent: \ndata: \n\n".len();

/// Makes and reads the ids of one log: its own id in hexadecimal, a hyphen, and an entry's number.
#[derive(Clone, Copy)]
pub(super) struct EventIds {
    pub(super) log: u64,
}

/// Consecutive frames in one allocation.
pub(super) struct Chunk {
    pub(super) frames: Bytes,
    /// For each frame, the number of the entry before it, and its offset in `frames`.
    pub(super) starts: Vec<(u64, usize)>,
    /// The number of the last frame.
    pub(super) through: u64,
}

impl Chunk {
    /// The frames that follow this number, if one of them follows it directly.
    pub(super) fn frames_after(&self, number: u64) -> Option<&[u8]> {
        let index = self.starts.binary_search_by_key(&number, |(it, _)| *it);
        Some(&self.frames[self.starts[index.ok()?].1..])
    }

    /// The memory that it takes.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.frames.len() + self.starts.capacity() * size_of::<(u64, usize)>()
    }
}

impl EventIds {
    /// `0` stands for the start of any log.
    pub(super) fn parse(self, id: &str) -> Option<u64> {
        if id == "0" {
            return Some(0);
        }
        let (log, number) = id.split_once('-')?;
        (u64::from_str_radix(log, 16) == Ok(self.log)).then(|| number.parse().ok())?
    }

    fn id(self, number: u64) -> String {
        format!("{:x}-{number}", self.log)
    }

    /// A frame with only an id, so that a client whose connection drops before the first event can resume.
    pub(super) fn first_frame(self, after: u64) -> Bytes {
        sse::encode(Frame::new().id(&self.id(after)).retry(sse::RECONNECT_AFTER))
    }

    pub(super) fn unknown_id_gap(self, last: u64) -> Bytes {
        let (id, gap) = (
            self.id(last),
            gap_json(Timestamp::now(), GapCause::UnknownId),
        );
        sse::encode(
            Frame::new()
                .id(&id)
                .name(GAP)
                .data(&gap)
                .retry(sse::RECONNECT_AFTER),
        )
    }

    /// The frames that take a reader from `after` to the page's end, with a gap for what is erased.
    pub(super) fn encode(self, after: u64, page: &LogPage) -> Vec<Arc<Chunk>> {
        let mut encoder = Encoder {
            ids: self,
            chunks: Vec::new(),
            frames: Vec::new(),
            starts: Vec::new(),
            through: after,
        };
        for entry in &page.entries {
            encoder.push_gap_through(entry.number - 1, entry.stored_at);
            let (name, data) = activity::name_and_data(&entry.activity);
            encoder.push(entry.number, &name, &data);
        }
        encoder.push_gap_through(page.through, Timestamp::now());
        encoder.end_chunk();
        encoder.chunks
    }
}

struct Encoder {
    ids: EventIds,
    chunks: Vec<Arc<Chunk>>,
    frames: Vec<u8>,
    starts: Vec<(u64, usize)>,
    through: u64,
}

impl Encoder {
    /// Adds a gap if the entries up to `number` are missing, which means that they have been erased.
    fn push_gap_through(&mut self, number: u64, to: Timestamp) {
        if number > self.through {
            self.push(number, GAP, &gap_json(to, GapCause::Expired));
        }
    }

    fn push(&mut self, number: u64, name: &str, data: &str) {
        let id = self.ids.id(number);
        // Sized in advance, because growing would copy a large frame.
        let mut frame = Vec::with_capacity(FIELD_NAME_BYTES + id.len() + name.len() + data.len());
        // It cannot fail: the name came from an event stream.
        _ = Frame::new()
            .id(&id)
            .name(name)
            .data(data)
            .encode(&mut frame);
        if frame.len() > CHUNK_BYTES {
            self.end_chunk();
        }
        self.starts.push((self.through, self.frames.len()));
        self.through = number;
        if self.frames.is_empty() {
            self.frames = frame;
        } else {
            self.frames.extend(frame);
        }
        if self.frames.len() >= CHUNK_BYTES {
            self.end_chunk();
        }
    }

    fn end_chunk(&mut self) {
        if !self.starts.is_empty() {
            self.chunks.push(Arc::new(Chunk {
                frames: std::mem::take(&mut self.frames).into_boxed_slice().into(),
                starts: std::mem::take(&mut self.starts),
                through: self.through,
            }));
        }
    }
}

fn gap_json(to: Timestamp, cause: GapCause) -> String {
    json::to_string(&Gap {
        from: None,
        to,
        cause,
    })
}
