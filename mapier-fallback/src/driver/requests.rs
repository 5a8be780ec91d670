//! The requests that the driver has under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::{AbortHandle, Abortable, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use slotmap::SparseSecondaryMap;

use super::poll_gate::{PollGate, Slot};
use crate::machine::{Head, SubscriptionId};
use crate::runtime::BoxFuture;
use crate::{Body, BoxError, Piece, Transport};

type PollResult = (SubscriptionId, Result<(Head, Bytes), BoxError>);

pub(super) struct Requests<X> {
    transport: Arc<X>,
    stream: Stream,
    gate: PollGate,
    /// Places in the gate's queue. A slot is assigned to a subscription only when it is granted, so
    /// even a thousand due polls need no more places than the gate has slots.
    queued_for_slot: FuturesUnordered<BoxFuture<'static, Slot>>,
    polls: FuturesUnordered<Abortable<BoxFuture<'static, PollResult>>>,
    abort_handles: SparseSecondaryMap<SubscriptionId, AbortHandle>,
}

enum Stream {
    Closed,
    Opening {
        open: BoxFuture<'static, Result<(Head, Body), BoxError>>,
        /// Set by the transport when the request leaves, and cleared once that has been passed on.
        was_sent: Arc<AtomicBool>,
    },
    Open {
        body: Body,
        unread: Bytes,
    },
}

pub(super) enum StreamInput {
    Sent,
    Head(Head),
    Piece(Piece),
    End(Option<BoxError>),
}

impl<X: Transport> Requests<X> {
    pub(super) fn new(transport: X, gate: PollGate) -> Self {
        Self {
            transport: Arc::new(transport),
            stream: Stream::Closed,
            gate,
            queued_for_slot: FuturesUnordered::new(),
            polls: FuturesUnordered::new(),
            abort_handles: SparseSecondaryMap::new(),
        }
    }

    pub(super) fn connect(&mut self, last_event_id: Option<String>) {
        let transport = Arc::clone(&self.transport);
        let was_sent = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&was_sent);
        let on_sent = move || flag.store(true, Ordering::Relaxed);
        let open =
            Box::pin(async move { transport.open_with(last_event_id.as_deref(), on_sent).await });
        self.stream = Stream::Opening { open, was_sent };
    }

    pub(super) fn disconnect(&mut self) {
        self.stream = Stream::Closed;
    }

    /// Reads at most `room` frames from the stream. If `room` is zero, no waker is registered.
    pub(super) fn poll_stream(
        &mut self,
        cx: &mut Context<'_>,
        room: Option<usize>,
    ) -> Poll<StreamInput> {
        let error = match &mut self.stream {
            Stream::Closed => return Poll::Pending,
            Stream::Opening { open, was_sent } => match open.poll_unpin(cx) {
                Poll::Pending if was_sent.swap(false, Ordering::Relaxed) => {
                    return Poll::Ready(StreamInput::Sent);
                }
                Poll::Pending => return Poll::Pending,
                Poll::Ready(Ok((head, body))) => {
                    self.stream = Stream::Open {
                        body,
                        unread: Bytes::new(),
                    };
                    return Poll::Ready(StreamInput::Head(head));
                }
                Poll::Ready(Err(error)) => Some(error),
            },
            Stream::Open { .. } if room == Some(0) => return Poll::Pending,
            Stream::Open { unread, .. } if !unread.is_empty() => {
                return Poll::Ready(take_frames(unread, room));
            }
            Stream::Open { body, unread } => match ready!(body.poll_next_unpin(cx)).transpose() {
                Ok(Some(Piece::Bytes(chunk))) => {
                    *unread = chunk;
                    return Poll::Ready(take_frames(unread, room));
                }
                Ok(Some(piece)) => return Poll::Ready(StreamInput::Piece(piece)),
                ended => ended.err(),
            },
        };
        self.disconnect();
        Poll::Ready(StreamInput::End(error))
    }

    /// Waits for a slot, as long as any poll is `due`.
    pub(super) fn poll_slot(&mut self, cx: &mut Context<'_>, due: usize) -> Option<Slot> {
        if due == 0 {
            if !self.queued_for_slot.is_empty() {
                self.queued_for_slot.clear();
            }
            return None;
        }
        for _ in self.queued_for_slot.len()..due.min(self.gate.capacity()) {
            self.queued_for_slot
                .push(Box::pin(self.gate.clone().enter()));
        }
        next_ready(&mut self.queued_for_slot, cx)
    }

    pub(super) fn send_poll(&mut self, id: SubscriptionId, key: String, slot: Slot) {
        let transport = Arc::clone(&self.transport);
        let poll = async move {
            let _slot = slot;
            (id, transport.fetch(&key).await)
        };
        let (poll, abort_handle) = abortable(Box::pin(poll) as BoxFuture<_>);
        self.polls.push(poll);
        self.abort_handles.insert(id, abort_handle);
    }

    pub(super) fn cancel_poll(&mut self, id: SubscriptionId) {
        if let Some(abort_handle) = self.abort_handles.remove(id) {
            abort_handle.abort();
        }
    }

    pub(super) fn poll_answer(&mut self, cx: &mut Context<'_>) -> Option<PollResult> {
        while !self.polls.is_empty() {
            if let Ok(answer) = next_ready(&mut self.polls, cx)? {
                self.abort_handles.remove(answer.0);
                return Some(answer);
            }
        }
        None
    }
}

/// Splits off at most `room` lines. They hold at most `room` frames, because each frame ends with a
/// line break.
fn take_frames(unread: &mut Bytes, room: Option<usize>) -> StreamInput {
    let mut line_ends = (1..)
        .zip(&unread[..])
        .filter(|(_, byte)| b"\r\n".contains(byte));
    let taken = match room.and_then(|room| line_ends.nth(room - 1)) {
        Some((end, _)) => unread.split_to(end),
        None => std::mem::take(unread),
    };
    StreamInput::Piece(Piece::Bytes(taken))
}

fn next_ready<F: Future>(
    futures: &mut FuturesUnordered<F>,
    cx: &mut Context<'_>,
) -> Option<F::Output> {
    match futures.poll_next_unpin(cx) {
        Poll::Ready(output) => output,
        Poll::Pending => None,
    }
}
