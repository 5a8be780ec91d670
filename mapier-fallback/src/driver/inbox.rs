//! The bounded queue between the task and the reader of one subscription.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use tokio::sync::watch;

use super::queue::{Amount, EventQueue};
use crate::machine::SubscriptionId;
use crate::{Event, Policy, Status, StopReason};

pub(super) struct Inbox<E> {
    /// Set by the task, before it reads any command about this subscription.
    pub(super) id: OnceLock<SubscriptionId>,
    pub(super) status: watch::Receiver<Status>,
    state: Mutex<State<E>>,
}

struct State<E> {
    unread: EventQueue<E>,
    missed: u32,
    reader: Reader,
    waker: Option<Waker>,
    /// Dropped when the subscription stops, which closes the channel.
    status: Option<watch::Sender<Status>>,
    reason: Option<StopReason>,
    terminal: Option<Event<E>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Reader {
    /// It has not read yet and may never do so, so the stream is not paused for it.
    NotStarted,
    Reading,
    /// The queue is over its limit, and the stream is paused for it.
    Blocking,
    /// It has lost events, and gets a repair once it has caught up.
    Lagging,
    Dropped,
}

/// What the task must do about a queue that is over its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OverflowAction {
    PauseStream,
    ReportLag,
}

/// A change that the reader must report to the task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ReaderProgress {
    MadeRoom,
    CaughtUp,
}

impl<E> Inbox<E> {
    pub(super) fn new(policy: &Policy) -> Self {
        let (sender, status) = watch::channel(Status::Connecting);
        let state = State {
            unread: EventQueue::new(policy),
            missed: 0,
            reader: Reader::NotStarted,
            waker: None,
            status: Some(sender),
            reason: None,
            terminal: None,
        };
        Self {
            id: OnceLock::new(),
            status,
            state: Mutex::new(state),
        }
    }

    /// Queues an event. Returns whether the queue is over its limit, so that `handle_overflow` must
    /// be called.
    pub(super) fn push(&self, event: Event<E>) -> bool {
        let mut state = self.lock();
        if state.reason.is_none() {
            state.push(event);
        }
        state.unread.is_over_limit()
    }

    /// Queues the terminal event and stops, under one lock, so that no reader sees only one of the
    /// two.
    pub(super) fn finish(&self, event: Event<E>)
    where
        E: Clone,
    {
        let mut state = self.lock();
        if state.reason.is_none() {
            state.terminal = Some(event.clone());
            state.push(event);
            state.stop(StopReason::Terminal);
        }
    }

    pub(super) fn stop(&self, reason: StopReason) {
        self.lock().stop(reason);
    }

    pub(super) fn set_status(&self, status: Status) {
        if let Some(sender) = &self.lock().status {
            sender.send_replace(status);
        }
    }

    pub(super) fn allow_for(&self, one_poll: Amount) {
        self.lock().unread.allow_for(one_poll);
    }

    /// Asks to pause the stream for an active reader. For any other, drops the oldest events.
    pub(super) fn handle_overflow(&self) -> Option<OverflowAction> {
        let mut state = self.lock();
        match state.reader {
            _ if !state.unread.is_over_limit() => None,
            Reader::Reading => {
                state.reader = Reader::Blocking;
                Some(OverflowAction::PauseStream)
            }
            Reader::Blocking | Reader::Dropped => None,
            Reader::NotStarted | Reader::Lagging => {
                state.drop_oldest().then_some(OverflowAction::ReportLag)
            }
        }
    }

    pub(super) fn blocks_stream(&self) -> bool {
        self.lock().reader == Reader::Blocking
    }

    /// Ends the pause, and drops the oldest events if the reader has not made room. Returns whether
    /// it dropped any.
    pub(super) fn end_pause(&self) -> bool {
        let mut state = self.lock();
        if state.reader != Reader::Blocking {
            return false;
        }
        state.reader = Reader::Reading;
        state.unread.is_over_limit() && state.drop_oldest()
    }

    pub(super) fn poll_next(
        &self,
        cx: &Context<'_>,
    ) -> (Poll<Option<Event<E>>>, Option<ReaderProgress>) {
        let mut state = self.lock();
        let mut event = state.unread.pop();
        if let Some(event) = &mut event {
            event.missed = std::mem::take(&mut state.missed);
        }
        let progress = match state.reader {
            Reader::Blocking if state.unread.is_at_most_half_full() => {
                Some(ReaderProgress::MadeRoom)
            }
            Reader::Lagging if state.unread.is_empty() => Some(ReaderProgress::CaughtUp),
            _ => None,
        };
        if progress.is_some() || state.reader == Reader::NotStarted {
            state.reader = Reader::Reading;
        }
        if event.is_none() && state.reason.is_none() {
            state.waker = Some(cx.waker().clone());
            return (Poll::Pending, progress);
        }
        (Poll::Ready(event), progress)
    }

    /// Called when the reader is dropped. Returns whether the stream was paused for it.
    pub(super) fn close(&self) -> bool {
        let mut state = self.lock();
        state.unread.clear();
        std::mem::replace(&mut state.reader, Reader::Dropped) == Reader::Blocking
    }

    pub(super) fn reason(&self) -> Option<StopReason> {
        self.lock().reason
    }

    /// The terminal event, or else why there is none. Call it once the subscription has stopped.
    pub(super) fn outcome(&self) -> Result<Event<E>, StopReason>
    where
        E: Clone,
    {
        let state = self.lock();
        let reason = state.reason.unwrap_or(StopReason::Aborted);
        state.terminal.clone().ok_or(reason)
    }

    fn lock(&self) -> MutexGuard<'_, State<E>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<E> State<E> {
    fn push(&mut self, event: Event<E>) {
        if self.reader != Reader::Dropped {
            self.unread.push(event);
            self.wake();
        }
    }

    fn stop(&mut self, reason: StopReason) {
        self.reason.get_or_insert(reason);
        if let Some(sender) = self.status.take() {
            sender.send_replace(Status::Stopped);
        }
        self.wake();
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    /// Drops the oldest events until the rest fit. Returns whether the reader was not lagging before.
    fn drop_oldest(&mut self) -> bool {
        while self.unread.is_over_limit() {
            self.unread.pop();
            self.missed = self.missed.saturating_add(1);
        }
        std::mem::replace(&mut self.reader, Reader::Lagging) != Reader::Lagging
    }
}

/// The task's end of a subscription. Dropping it stops the subscription, so that waiters wake even
/// if the task panics.
pub(super) struct Publisher<E, T> {
    pub(super) inbox: Arc<Inbox<E>>,
    pub(super) state: watch::Sender<Option<T>>,
}

impl<E, T> Drop for Publisher<E, T> {
    fn drop(&mut self) {
        self.inbox.stop(StopReason::Aborted);
    }
}
