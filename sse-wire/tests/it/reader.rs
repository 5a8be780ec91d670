//! `EventReader`.

use std::{collections::VecDeque, io};

use sse_wire::{BytesFramer, EventReader, OwnedEvent, ReadError};

use crate::data;

/// Gives one result for each read.
struct Script(VecDeque<io::Result<&'static str>>);

impl io::Read for Script {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .pop_front()
            .unwrap_or(Ok(""))?
            .as_bytes()
            .read(buffer)
    }
}

#[test]
fn every_event_comes_before_the_end_from_one_reused_buffer() {
    let body = "id: 1\ndata: the same again\n\n".repeat(100_000);
    let mut count = 0;
    let memory = allocation_counter::measure(|| {
        let mut events = EventReader::new(body.as_bytes());
        while let Some(event) = events.next_event().unwrap() {
            assert_eq!(event.data(), "the same again");
            count += 1;
        }
    });
    assert_eq!(count, 100_000);
    assert!(memory.bytes_total < 100_000, "{memory:?}");
}

#[test]
fn a_failed_read_loses_nothing_and_an_interrupted_one_is_repeated() {
    let mut events = EventReader::new(Script(VecDeque::from([
        Ok("data: be"),
        Err(io::ErrorKind::Interrupted.into()),
        Err(io::ErrorKind::TimedOut.into()),
        Ok("fore\n\n"),
    ])));
    let error = events.next().unwrap().unwrap_err();
    assert!(matches!(error, ReadError::Source(error) if error.kind() == io::ErrorKind::TimedOut));
    assert_eq!(
        data(&events.map(Result::unwrap).collect::<Vec<_>>()),
        ["before"]
    );
}

#[test]
fn an_oversized_event_and_a_cut_end_are_each_reported_once() {
    let body = &b"data: well over the limit\n\ndata: ok\n\ndata: cu"[..];
    let events = EventReader::with_framer(body, BytesFramer::new().with_max_event_size(12));
    let results: Vec<_> = events
        .map(|event| event.map(OwnedEvent::into_data))
        .collect();
    assert!(
        matches!(
            &results[..],
            [Err(ReadError::TooLarge(_)), Ok(data), Err(ReadError::Truncated)] if data == "ok"
        ),
        "{results:?}"
    );
}
