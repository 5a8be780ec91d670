//! Events from a `Stream` of `Bytes`.

use core::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_core::{FusedStream, Stream};

use crate::{BytesFramer, OwnedEvent, ReadError};

/// A chunk up to this long is only borrowed. It seldom holds a second event, and copying that is
/// cheaper than keeping every such chunk.
const MAX_BORROWED: usize = 512;

pin_project_lite::pin_project! {
    /// The events in a stream of chunks, such as reqwest's `bytes_stream()`. It needs no runtime.
    ///
    /// Waiting for an event is cancel-safe. Comments are skipped.
    ///
    /// ```
    /// use futures_util::{StreamExt, stream};
    ///
    /// # futures_executor::block_on(async {
    /// let chunks = ["data: hel", "lo\n\n"].map(|chunk| Ok::<_, std::io::Error>(chunk.into()));
    /// let mut events = sse_wire::EventStream::new(stream::iter(chunks));
    /// while let Some(event) = events.next().await {
    ///     assert_eq!(event?.data(), "hello");
    /// }
    /// # Ok::<(), sse_wire::ReadError<std::io::Error>>(())
    /// # }).unwrap();
    /// ```
    #[derive(Debug)]
    #[must_use = "a stream does nothing unless it is polled"]
    pub struct EventStream<S> {
        #[pin]
        chunks: S,
        framer: BytesFramer,
        has_ended: bool,
    }
}

impl<S> EventStream<S> {
    /// Frames `chunks` with the default size limit.
    pub fn new<E>(chunks: S) -> Self
    where
        S: Stream<Item = Result<Bytes, E>>,
    {
        Self::with_framer(chunks, BytesFramer::new())
    }

    /// Frames `chunks` with a framer that has its own size limit or last event id.
    pub fn with_framer<E>(chunks: S, framer: BytesFramer) -> Self
    where
        S: Stream<Item = Result<Bytes, E>>,
    {
        Self {
            chunks,
            framer,
            has_ended: false,
        }
    }

    /// The framer, which knows the last event id and the server's `retry`.
    pub fn framer_mut(&mut self) -> &mut BytesFramer {
        &mut self.framer
    }
}

impl<S: Stream<Item = Result<Bytes, E>>, E> Stream for EventStream<S> {
    type Item = Result<OwnedEvent, ReadError<E>>;

    #[inline(always)]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        // Whether the framer is known to have nothing unread.
        let mut is_drained = false;
        while !*this.has_ended {
            if !is_drained && this.framer.advance_to_event()?.is_some() {
                return Poll::Ready(Some(Ok(this.framer.take_event())));
            }
            if let Some(chunk) = ready!(this.chunks.as_mut().poll_next(cx)) {
                let chunk = chunk.map_err(ReadError::Source)?;
                is_drained = chunk.len() <= MAX_BORROWED;
                if !is_drained {
                    this.framer.push(chunk);
                } else if let Some(event) = this.framer.feed(&chunk).next_owned_event()? {
                    return Poll::Ready(Some(Ok(event)));
                }
            } else {
                *this.has_ended = true;
                return Poll::Ready(
                    this.framer
                        .is_mid_frame()
                        .then_some(Err(ReadError::Truncated)),
                );
            }
        }
        Poll::Ready(None)
    }
}

impl<S: Stream<Item = Result<Bytes, E>>, E> FusedStream for EventStream<S> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}
