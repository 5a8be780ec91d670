//! The framer, the encoder and the adapters, through their public interface.

mod allocation;
mod encoder;
mod framing;
mod ids;
mod limits;
mod model;
mod properties;
#[cfg(feature = "io")]
mod reader;
mod round_trip;
#[cfg(feature = "stream")]
mod stream;
mod text;

use sse_wire::{Framer, OwnedEvent};

/// The events that `framer` finds in `chunks`.
fn read<C: AsRef<[u8]>>(
    framer: &mut Framer,
    chunks: impl IntoIterator<Item = C>,
) -> Vec<OwnedEvent> {
    let mut found = Vec::new();
    for chunk in chunks {
        let mut events = framer.feed(chunk.as_ref());
        while let Some(event) = events.next_event().unwrap() {
            found.push(event.into_owned());
        }
    }
    found
}

/// The events in `input`, which must be the same whole, byte by byte and cut at every offset.
#[track_caller]
fn events_of(input: impl AsRef<[u8]>) -> Vec<OwnedEvent> {
    let input = input.as_ref();
    let whole = read(&mut Framer::new(), [input]);
    assert_eq!(
        read(&mut Framer::new(), input.chunks(1)),
        whole,
        "byte by byte"
    );
    for cut in 0..=input.len() {
        let chunks = [&input[..cut], &[], &input[cut..]];
        assert_eq!(read(&mut Framer::new(), chunks), whole, "cut at {cut}");
    }
    whole
}

fn data(events: &[OwnedEvent]) -> Vec<&str> {
    events.iter().map(OwnedEvent::data).collect()
}
