//! Events from a `std::io::Read`.

use std::io::{self, Read};

use bytes::BytesMut;

use crate::{BytesFramer, Event, OwnedEvent, ReadError};

/// The size of the read buffer: what a pipe holds.
const BUFFER_SIZE: usize = 64 << 10;
/// The buffer is reused from its start once less than this is left of it.
const MIN_READ: usize = 4 << 10;

/// The events in a blocking reader, such as a file, a pipe or ureq's body. It does its own buffering.
///
/// [`next_event`](Self::next_event) gives borrowed events, and the iterator owned ones. Comments
/// are skipped.
///
/// ```
/// let mut events = sse_wire::EventReader::new(&b"event: tick\ndata: 1\n\n"[..]);
/// while let Some(event) = events.next_event()? {
///     assert_eq!((event.name(), event.data()), ("tick", "1"));
/// }
/// # Ok::<(), sse_wire::ReadError<std::io::Error>>(())
/// ```
pub struct EventReader<R> {
    reader: R,
    framer: BytesFramer,
    /// The part of the buffer that no read has filled yet.
    spare: BytesMut,
    has_ended: bool,
}

impl<R: Read> EventReader<R> {
    /// Frames `reader` with the default size limit.
    pub fn new(reader: R) -> Self {
        Self::with_framer(reader, BytesFramer::new())
    }

    /// Frames `reader` with a framer that has its own size limit or last event id.
    pub fn with_framer(reader: R, framer: BytesFramer) -> Self {
        Self {
            reader,
            framer,
            spare: BytesMut::new(),
            has_ended: false,
        }
    }

    /// The framer, which knows the last event id and the server's `retry`.
    pub fn framer_mut(&mut self) -> &mut BytesFramer {
        &mut self.framer
    }

    /// Blocks until the next event. `None` means that the reader has ended.
    ///
    /// # Errors
    /// Fails if the reader does, on an event over the size limit, and once if the reader ends in
    /// the middle of a frame. It can be called again after each.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, ReadError<io::Error>> {
        Ok(self.advance()?.then(|| self.framer.event()))
    }

    /// Reads on to the next event, and says whether there is one.
    fn advance(&mut self) -> Result<bool, ReadError<io::Error>> {
        while !self.has_ended {
            if self.framer.advance_to_event()?.is_some() {
                return Ok(true);
            }
            self.read()?;
        }
        Ok(false)
    }

    fn read(&mut self) -> Result<(), ReadError<io::Error>> {
        if self.spare.len() < MIN_READ {
            // The framer has dropped every chunk by now, so this takes the same memory back.
            self.spare.clear();
            self.spare.resize(BUFFER_SIZE, 0);
        }
        match self.reader.read(&mut self.spare) {
            Ok(0) => self.has_ended = true,
            Ok(len) => self.framer.push(self.spare.split_to(len).freeze()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(ReadError::Source(error)),
        }
        if self.has_ended && self.framer.is_mid_frame() {
            return Err(ReadError::Truncated);
        }
        Ok(())
    }
}

impl<R: Read> Iterator for EventReader<R> {
    type Item = Result<OwnedEvent, ReadError<io::Error>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance()
            .map(|is_found| is_found.then(|| self.framer.take_event()))
            .transpose()
    }
}

impl<R> core::fmt::Debug for EventReader<R> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("EventReader")
            .field("framer", &self.framer)
            .finish_non_exhaustive()
    }
}
