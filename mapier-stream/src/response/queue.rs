//! The bounded queue between the task that reads the lanes and the caller.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use super::{Delivery, ResponseError, ResponseEvent};

/// With this many bytes unread the lanes are no longer read, so the server has to hold the rest.
const MAX_QUEUED_BYTES: usize = 16 * 1024 * 1024;
/// The size that is counted for a notice, which may hold the body of a refusal.
const NOTICE_BYTES: usize = 4096;

/// Events in order. Their text is stored in one string, so an event costs no allocation and keeps
/// no network buffer alive.
#[derive(Default)]
pub(super) struct Batch {
    text: String,
    items: VecDeque<Item>,
    /// How many bytes of the text belong to events that have been popped.
    read: usize,
    bytes: usize,
}

enum Item {
    /// The lengths of the name, the id and the data.
    Frame([usize; 3]),
    Notice(Box<ResponseEvent<Delivery<'static>>>),
}

impl Batch {
    #[inline]
    pub(super) fn push_frame(&mut self, frame: sse_wire::Event<'_>) {
        let parts = [
            frame.name(),
            frame.own_id().unwrap_or_default(),
            frame.data(),
        ];
        self.text.extend(parts);
        let lengths = parts.map(str::len);
        self.bytes += size_of::<Item>() + lengths.iter().sum::<usize>();
        self.items.push_back(Item::Frame(lengths));
    }

    pub(super) fn push_notice(&mut self, notice: ResponseEvent<Delivery<'static>>) {
        self.bytes += NOTICE_BYTES;
        self.items.push_back(Item::Notice(Box::new(notice)));
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<ResponseEvent<Delivery<'_>>> {
        Some(match self.items.pop_front()? {
            Item::Notice(notice) => *notice,
            Item::Frame([name, id, data]) => {
                let start = self.read;
                self.read += name + id + data;
                let text = &self.text[start..self.read];
                ResponseEvent::Frame(Delivery::from_joined(text, name, id))
            }
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Moves all of `source`, of which nothing has been popped, to the end.
    fn take_from(&mut self, source: &mut Self) {
        if self.is_empty() {
            std::mem::swap(self, source);
        } else {
            self.text.push_str(&source.text);
            self.items.append(&mut source.items);
            self.bytes += source.bytes;
        }
        source.text.clear();
        (source.read, source.bytes) = (0, 0);
    }
}

#[derive(Clone, Default)]
pub(super) struct Queue(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    batch: Batch,
    error: Option<ResponseError>,
    reader: Option<Waker>,
    driver: Option<Waker>,
}

impl Queue {
    /// For the caller: fills the empty `batch`. The error comes after the last event.
    pub(super) fn poll_take(
        &self,
        cx: &mut Context<'_>,
        batch: &mut Batch,
    ) -> Poll<Result<(), ResponseError>> {
        let mut state = self.lock();
        if state.batch.is_empty() {
            state.reader = Some(cx.waker().clone());
            return state
                .error
                .clone()
                .map_or(Poll::Pending, |error| Poll::Ready(Err(error)));
        }
        if state.batch.bytes >= MAX_QUEUED_BYTES {
            wake(&mut state.driver);
        }
        batch.take_from(&mut state.batch);
        Poll::Ready(Ok(()))
    }

    /// For the driver: is ready while there is room.
    pub(super) fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.lock();
        state.driver.get_or_insert_with(|| cx.waker().clone());
        if state.batch.bytes >= MAX_QUEUED_BYTES {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    pub(super) fn publish(&self, batch: &mut Batch) {
        if !batch.is_empty() {
            let mut state = self.lock();
            state.batch.take_from(batch);
            wake(&mut state.reader);
        }
    }

    /// Ends the stream, unless it has already ended.
    pub(super) fn fail(&self, error: ResponseError) {
        let mut state = self.lock();
        state.error.get_or_insert(error);
        wake(&mut state.reader);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
