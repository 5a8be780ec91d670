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
    /// Dropped at the end, which closes the channel.
    status: Option<watch::Sender<Status>>,
    reason: Option<StopReason>,
    terminal: Option<Event<E>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Reader {
    /// It may never come, so nothing waits for it.
    Absent,
    Present,
    /// The queue is over its limit, and the stream is paused for it.
    Awaited,
    /// It has lost events, and gets a repair once it has caught up.
    Lagging,
    Gone,
}

/// What the task must do about a queue that is over its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Crowding {
    PauseStream,
    ReportLag,
}

/// What a reader must tell the task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    MadeRoom,
    CaughtUp,
}

impl<E> Inbox<E> {
    pub(super) fn new(policy: &Policy) -> Self {
        let (sender, status) = watch::channel(Status::Connecting);
        let state = State {
            unread: EventQueue::new(policy),
            missed: 0,
            reader: Reader::Absent,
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

    /// Queues an event. Returns whether [`relieve`](Self::relieve) is needed.
    pub(super) fn push(&self, event: Event<E>) -> bool {
        let mut state = self.lock();
        if state.reason.is_none() {
            state.push(event);
        }
        state.unread.is_over_limit()
    }

    /// Queues the terminal event and stops, in one step for those who look.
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

    /// Waits for a reader that keeps up, and drops the oldest events of any other.
    pub(super) fn relieve(&self) -> Option<Crowding> {
        let mut state = self.lock();
        match state.reader {
            _ if !state.unread.is_over_limit() => None,
            Reader::Present => {
                state.reader = Reader::Awaited;
                Some(Crowding::PauseStream)
            }
            Reader::Awaited | Reader::Gone => None,
            Reader::Absent | Reader::Lagging => state.shed().then_some(Crowding::ReportLag),
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.lock().reader == Reader::Awaited
    }

    /// The pause is over. Returns whether the reader has now begun to lag.
    pub(super) fn stop_waiting(&self) -> bool {
        let mut state = self.lock();
        if state.reader != Reader::Awaited {
            return false;
        }
        state.reader = Reader::Present;
        state.unread.is_over_limit() && state.shed()
    }

    pub(super) fn poll_next(&self, cx: &Context<'_>) -> (Poll<Option<Event<E>>>, Option<Progress>) {
        let mut state = self.lock();
        let mut event = state.unread.pop();
        if let Some(event) = &mut event {
            event.missed = std::mem::take(&mut state.missed);
        }
        let progress = match state.reader {
            Reader::Awaited if state.unread.is_at_most_half_full() => Some(Progress::MadeRoom),
            Reader::Lagging if state.unread.is_empty() => Some(Progress::CaughtUp),
            _ => None,
        };
        if progress.is_some() || state.reader == Reader::Absent {
            state.reader = Reader::Present;
        }
        if event.is_none() && state.reason.is_none() {
            state.waker = Some(cx.waker().clone());
            return (Poll::Pending, progress);
        }
        (Poll::Ready(event), progress)
    }

    /// Nobody will read again. Returns whether the stream was paused for this reader.
    pub(super) fn close(&self) -> bool {
        let mut state = self.lock();
        state.unread.clear();
        std::mem::replace(&mut state.reader, Reader::Gone) == Reader::Awaited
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
        if self.reader != Reader::Gone {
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
    fn shed(&mut self) -> bool {
        while self.unread.is_over_limit() {
            self.unread.pop();
            self.missed = self.missed.saturating_add(1);
        }
        std::mem::replace(&mut self.reader, Reader::Lagging) != Reader::Lagging
    }
}

/// The task's end of a subscription. However the task ends, dropping this wakes those who wait.
pub(super) struct Outlet<E, T> {
    pub(super) inbox: Arc<Inbox<E>>,
    pub(super) state: watch::Sender<Option<T>>,
}

impl<E, T> Drop for Outlet<E, T> {
    fn drop(&mut self) {
        self.inbox.stop(StopReason::Aborted);
    }
}
