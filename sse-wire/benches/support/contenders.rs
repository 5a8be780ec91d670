//! Every framer doing the same job: hand over each event's name, id and data as validated text.

use std::{
    convert::Infallible,
    hint::black_box,
    num::NonZeroUsize,
    pin::pin,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use futures_util::{Stream, stream};

type Chunks<'a> = &'a [&'static [u8]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Contender {
    Borrowed,
    BytesFramer,
    Owned,
    Stream,
    SseStream,
    SseCore,
    SseParse,
    Sseer,
    SseerBytes,
    EventsourceStream,
}

impl Contender {
    pub(crate) const OURS: [Self; 4] =
        [Self::Borrowed, Self::BytesFramer, Self::Owned, Self::Stream];
    pub(crate) const PEERS: [Self; 6] = [
        Self::SseStream,
        Self::SseCore,
        Self::SseParse,
        Self::Sseer,
        Self::SseerBytes,
        Self::EventsourceStream,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Borrowed => "borrowed",
            Self::BytesFramer => "BytesFramer",
            Self::Owned => "owned",
            Self::Stream => "EventStream",
            Self::SseStream => "sse-stream",
            Self::SseCore => "sse-core",
            Self::SseParse => "sse-parse",
            Self::Sseer => "sseer",
            Self::SseerBytes => "sseer (Bytes)",
            Self::EventsourceStream => "eventsource-stream",
        }
    }

    /// The job that is timed.
    pub(crate) fn consume(self, chunks: Chunks<'_>) {
        self.run(chunks, |name, id, data| {
            black_box((name, id, data));
        });
    }

    pub(crate) fn run(self, chunks: Chunks<'_>, mut sink: impl FnMut(&str, &str, &str)) {
        let slices = || stream::iter(chunks.iter().map(|&chunk| Ok::<_, Infallible>(chunk)));
        // Static, so that those who need `Bytes` pay for no reference count that the others do not.
        let bytes = || {
            stream::iter(
                chunks
                    .iter()
                    .map(|chunk| Ok::<_, Infallible>(Bytes::from_static(chunk))),
            )
        };
        match self {
            Self::Borrowed => feed(chunks, |event| sink(event.name(), event.id(), event.data())),
            Self::BytesFramer => push(chunks, sink),
            Self::Owned => feed_owned(chunks, sink),
            Self::Stream => drain(sse_wire::EventStream::new(bytes()), |event| {
                sink(event.name(), event.id(), event.data());
            }),
            Self::SseStream => drain(sse_stream::SseByteStream::new(slices()), |event| {
                if let Some(data) = &event.data {
                    let name = event.event.as_deref().unwrap_or("message");
                    sink(name, event.id.as_deref().unwrap_or(""), data);
                }
            }),
            Self::SseCore => sse_core(chunks, sink),
            Self::SseParse => sse_parse(chunks, sink),
            Self::Sseer => drain(sseer::EventStream::new(slices()), |event| {
                sink(&event.event, &event.id, &event.data);
            }),
            Self::SseerBytes => drain(sseer::EventStreamBytes::new(bytes()), |event| {
                sink(&event.event, &event.id, &event.data);
            }),
            Self::EventsourceStream => {
                drain(eventsource_stream::EventStream::new(slices()), |event| {
                    sink(&event.event, &event.id, &event.data);
                });
            }
        }
    }
}

#[inline(never)]
fn feed(chunks: Chunks<'_>, mut sink: impl FnMut(sse_wire::Event<'_>)) {
    let mut framer = sse_wire::Framer::new();
    for chunk in chunks {
        let mut events = framer.feed(chunk);
        while let Some(event) = events.next_event().unwrap() {
            sink(event);
        }
    }
}

#[inline(never)]
fn feed_owned(chunks: Chunks<'_>, mut sink: impl FnMut(&str, &str, &str)) {
    let mut framer = sse_wire::Framer::new();
    for chunk in chunks {
        let mut events = framer.feed(chunk);
        while let Some(event) = events.next_owned_event().unwrap() {
            sink(event.name(), event.id(), event.data());
        }
    }
}

#[inline(never)]
fn push(chunks: Chunks<'_>, mut sink: impl FnMut(&str, &str, &str)) {
    let mut framer = sse_wire::BytesFramer::new();
    for chunk in chunks {
        framer.push(Bytes::from_static(chunk));
        while let Some(kind) = framer.advance().unwrap() {
            if kind == sse_wire::Kind::Event {
                let event = framer.event();
                sink(event.name(), event.id(), event.data());
            }
        }
    }
}

#[inline(never)]
fn sse_core(chunks: Chunks<'_>, mut sink: impl FnMut(&str, &str, &str)) {
    let mut decoder = sse_core::SseDecoder::with_limit(NonZeroUsize::MAX);
    for mut chunk in chunks.iter().copied() {
        while let Some(event) = decoder.next(&mut chunk) {
            if let sse_core::SseEvent::Message(event) = event.unwrap() {
                sink(
                    &event.event,
                    event.last_event_id.as_deref().unwrap_or(""),
                    &event.data,
                );
            }
        }
    }
}

#[inline(never)]
fn sse_parse(chunks: Chunks<'_>, mut sink: impl FnMut(&str, &str, &str)) {
    let mut parser = sse_parse::SseParser::new().max_buffer(usize::MAX);
    for chunk in chunks {
        parser.feed(chunk);
        while let Some(event) = parser.next_event() {
            sink(&event.event, &event.id, &event.data);
        }
    }
}

/// Polls with no runtime, since the chunks are always ready. An error ends the run, and then the
/// check of the events fails.
#[inline(never)]
fn drain<T, E>(events: impl Stream<Item = Result<T, E>>, mut sink: impl FnMut(T)) {
    let mut events = pin!(events);
    let mut context = Context::from_waker(Waker::noop());
    while let Poll::Ready(Some(Ok(event))) = events.as_mut().poll_next(&mut context) {
        sink(event);
    }
}
