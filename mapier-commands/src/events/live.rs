//! Hands live events to each subscriber through a bounded buffer.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::Stream;

use super::Event;
use crate::lock;

/// How far a subscriber may fall behind before it misses the oldest events.
const MAX_EVENTS: usize = 8192;
const MAX_BYTES: usize = 64 << 20;

/// Live events. They are not stored: to lose none to a restart, use a [`Queue`](crate::Queue).
///
/// A frame that some queue of the account takes comes here once it is stored. A slow subscriber
/// holds up nothing: past 8,192 unread events, or 64 MiB of them, it gets [`Event::Lagged`].
///
/// It is also a [`Stream`], which ends when the client has stopped.
///
/// ```
#[doc = example_setup!()]
/// use futures_util::StreamExt;
/// let mut names = client.events().filter_map(|event| match event {
///     Event::Frame { frame, .. } => std::future::ready(Some(frame.name().to_owned())),
///     _ => std::future::ready(None),
/// });
/// client.ready().await?;
/// sandbox.inbound(CONVERSATION, "Hello");
/// assert_eq!(names.next().await.as_deref(), Some("message"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Events(Arc<Mutex<Buffer>>);

impl Events {
    /// The next event, or `None` once the client has stopped.
    ///
    /// # Cancel safety
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|cx| lock(&self.0).poll_pop(cx)).await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        lock(&self.0).poll_pop(cx)
    }
}

/// The events that one subscriber has not read.
#[derive(Debug, Default)]
struct Buffer {
    events: VecDeque<Event>,
    bytes: usize,
    /// How many events were dropped since the subscriber last read.
    missed: u64,
    is_closed: bool,
    waker: Option<Waker>,
}

impl Buffer {
    fn push(&mut self, event: Event) {
        let size = size_of_data(&event);
        while (self.events.len() >= MAX_EVENTS || self.bytes + size > MAX_BYTES)
            && self.pop().is_some()
        {
            self.missed += 1;
        }
        self.bytes += size;
        self.events.push_back(event);
        self.wake();
    }

    fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        self.bytes -= size_of_data(&event);
        Some(event)
    }

    fn poll_pop(&mut self, cx: &Context<'_>) -> Poll<Option<Event>> {
        if self.missed > 0 {
            let missed = std::mem::take(&mut self.missed);
            return Poll::Ready(Some(Event::Lagged { missed }));
        }
        if self.events.is_empty() && !self.is_closed {
            self.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(self.pop())
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// Counts only the text that came from the server. The rest of an event is small.
fn size_of_data(event: &Event) -> usize {
    match event {
        Event::Frame { frame, id } => {
            frame.name().len() + frame.json().len() + id.as_deref().map_or(0, str::len)
        }
        Event::Skipped {
            event: Some(event), ..
        } => event.0.size(),
        _ => 0,
    }
}

/// The sending side of [`Events`].
#[derive(Debug, Default)]
pub(crate) struct Broadcast {
    buffers: Vec<Weak<Mutex<Buffer>>>,
    is_closed: bool,
}

impl Broadcast {
    pub(crate) fn subscribe(&mut self) -> Events {
        let buffer = Arc::new(Mutex::new(Buffer {
            is_closed: self.is_closed,
            ..Buffer::default()
        }));
        self.buffers.retain(|buffer| buffer.strong_count() > 0);
        self.buffers.push(Arc::downgrade(&buffer));
        Events(buffer)
    }

    pub(crate) fn has_subscribers(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.strong_count() > 0)
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers build the event")]
    pub(crate) fn send(&self, event: Event) {
        for buffer in self.buffers.iter().filter_map(Weak::upgrade) {
            lock(&buffer).push(event.clone());
        }
    }

    fn close(&mut self) {
        self.is_closed = true;
        for buffer in self.buffers.drain(..).filter_map(|buffer| buffer.upgrade()) {
            let mut buffer = lock(&buffer);
            buffer.is_closed = true;
            buffer.wake();
        }
    }
}

/// Ends the subscribers' streams also if the client never connected.
impl Drop for Broadcast {
    fn drop(&mut self) {
        self.close();
    }
}

/// The subscribers of [`Client::events`](crate::Client::events) and of
/// [`Client::lane_events`](crate::Client::lane_events).
#[derive(Debug, Default)]
pub(crate) struct Subscribers {
    pub(crate) everything: Broadcast,
    pub(crate) lanes: Broadcast,
}

impl Subscribers {
    pub(crate) fn send_to_all(&self, event: Event) {
        self.lanes.send(event.clone());
        self.everything.send(event);
    }

    pub(crate) fn has_any(&self) -> bool {
        self.everything.has_subscribers() || self.lanes.has_subscribers()
    }

    pub(crate) fn close(&mut self) {
        self.everything.close();
        self.lanes.close();
    }
}
