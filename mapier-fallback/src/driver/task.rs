//! The one task behind a stream: it feeds the machine, and does what the machine says.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use compact_str::CompactString;
use futures_util::FutureExt;
use slotmap::SecondaryMap;
use tokio::sync::mpsc;

use super::hooks::Hooks;
use super::inbox::{Crowding, Inbox, Outlet};
use super::pause::Pause;
use super::queue::Amount;
use super::requests::{Requests, StreamInput};
use crate::machine::{Action, Cell, Machine, Moment, SubscriptionId};
use crate::runtime::{self, BoxFuture, Wakeups};
use crate::{Decode, Diagnostic, Piece, Policy, StopReason, Transport};

pub(super) enum Command<E, T> {
    Subscribe {
        key: CompactString,
        policy: Arc<Policy>,
        outlet: Outlet<E, T>,
    },
    Request(Arc<Inbox<E>>, Request),
    /// A reader that the stream was paused for has made room.
    Resume,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Request {
    Nudge,
    Repair,
    Stop,
}

pub(super) struct Task<X, S, E, T> {
    machine: Machine<S, E, T>,
    requests: Requests<X>,
    hooks: Hooks,
    commands: mpsc::UnboundedReceiver<Command<E, T>>,
    stream_refused: Arc<AtomicBool>,
    outlets: SecondaryMap<SubscriptionId, Outlet<E, T>>,
    renewal: Option<BoxFuture<'static, bool>>,
    pause: Pause,
    wakeups: Wakeups,
    /// The stop signal has come, so that no subscription starts any more.
    cancelled: bool,
}

impl<X: Transport, S: Decode, E: Decode + Clone, T> Task<X, S, E, T> {
    pub(super) fn new(
        machine: Machine<S, E, T>,
        requests: Requests<X>,
        hooks: Hooks,
        commands: mpsc::UnboundedReceiver<Command<E, T>>,
        stream_refused: Arc<AtomicBool>,
    ) -> Self {
        Self {
            pause: Pause::new(machine.policy().pause_for_reader),
            wakeups: Wakeups::listen(),
            machine,
            requests,
            hooks,
            commands,
            stream_refused,
            outlets: SecondaryMap::new(),
            renewal: None,
            cancelled: false,
        }
    }

    pub(super) async fn run(mut self) {
        while poll_fn(|cx| self.turn(cx)).await {
            runtime::yield_if_busy().await;
        }
    }

    /// Takes one input from each source, so that none starves another. `false` ends the task.
    fn turn(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let now = self.pause.now();
        let mut busy = self.take_stop_signal(cx, now);
        match self.commands.poll_recv(cx) {
            Poll::Ready(Some(command)) => {
                self.obey(now, command);
                busy = true;
            }
            Poll::Ready(None) => return Poll::Ready(false),
            Poll::Pending => {}
        }
        self.end_pauses(now);
        if self.pause.stops_time() {
            return if busy {
                Poll::Ready(true)
            } else {
                Poll::Pending
            };
        }
        busy |= self.take_wakeup(cx, now);
        busy |= self.take_renewal(cx, now);
        busy |= self.take_answer(cx, now);
        // The stream comes before the timers, so that bytes that have waited are not taken for silence.
        busy |= !self.pause.is_on() && self.read_stream(cx, now);
        busy |= self.send_poll(cx, now);
        let deadline = self.machine.poll_timeout();
        if deadline.is_some_and(|due| due <= now) {
            self.machine.handle_timeout(now);
            self.act(now, None);
            busy = true;
        }
        if busy || self.pause.poll_until(cx, deadline).is_ready() {
            return Poll::Ready(true);
        }
        Poll::Pending
    }

    fn take_stop_signal(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        let signal = &mut self.hooks.stop;
        if signal.take_if(|s| s.poll_unpin(cx).is_ready()).is_none() {
            return false;
        }
        self.cancelled = true;
        for id in self.outlets.keys() {
            self.machine.stop(now, id);
        }
        self.machine.close();
        self.act(now, None);
        true
    }

    fn obey(&mut self, now: Moment, command: Command<E, T>) {
        match command {
            Command::Subscribe { outlet, .. } if self.cancelled => {
                outlet.inbox.stop(StopReason::Manual);
            }
            // It was stopped before it began, and makes no request.
            Command::Subscribe { outlet, .. } if outlet.inbox.reason().is_some() => {}
            Command::Subscribe {
                key,
                policy,
                outlet,
            } => {
                let cell = Cell::Watched(outlet.state.clone());
                let id = self.machine.add(now, &key, policy, cell);
                outlet.inbox.id.get_or_init(|| id);
                self.outlets.insert(id, outlet);
            }
            Command::Request(inbox, request) => match (inbox.id.get(), request) {
                (Some(&id), Request::Nudge) => self.machine.nudge(now, id),
                (Some(&id), Request::Repair) => self.machine.repair(now, id),
                (Some(&id), Request::Stop) => self.machine.stop(now, id),
                (None, _) => {}
            },
            Command::Resume => {}
        }
        self.act(now, None);
    }

    fn take_wakeup(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        if self.wakeups.poll_next(cx).is_pending() {
            return false;
        }
        self.machine.nudge_all(now);
        self.act(now, None);
        true
    }

    fn take_renewal(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        let Some(Poll::Ready(renewed)) = self.renewal.as_mut().map(|r| r.poll_unpin(cx)) else {
            return false;
        };
        self.renewal = None;
        self.machine.handle_refresh(now, renewed);
        self.act(now, None);
        true
    }

    fn take_answer(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        let Some((id, answer)) = self.requests.poll_answer(cx) else {
            return false;
        };
        match answer {
            Ok((head, body)) => self.machine.handle_poll_response(now, id, &head, &body),
            Err(error) => self.machine.handle_poll_error(now, id, error),
        }
        self.act(now, Some(id));
        true
    }

    fn read_stream(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        let Poll::Ready(input) = self.requests.poll_stream(cx, self.machine.room()) else {
            return false;
        };
        let machine = &mut self.machine;
        match input {
            StreamInput::Head(head) => machine.handle_stream_head(now, head),
            StreamInput::Piece(Piece::Bytes(chunk)) => machine.handle_chunk(now, &chunk),
            StreamInput::Piece(Piece::Frame(frame)) => machine.handle_frame(now, frame.as_event()),
            StreamInput::Piece(Piece::Retry(hint)) => machine.handle_retry_hint(hint),
            StreamInput::End(error) => machine.handle_stream_end(now, error),
        }
        self.act(now, None);
        true
    }

    fn send_poll(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        let Some(slot) = self.requests.poll_slot(cx, self.machine.polls_ready()) else {
            return false;
        };
        if let Some(id) = self.machine.start_poll(now) {
            let key = self.machine.key(id).unwrap_or_default();
            self.requests.send_poll(id, key.to_owned(), slot);
        }
        true
    }

    /// Does all that the machine asks for. `answered` is the subscription whose poll just ended.
    fn act(&mut self, now: Moment, answered: Option<SubscriptionId>) {
        let mut crowded = Vec::new();
        let mut queued = Amount::default();
        while let Some(action) = self.machine.poll_action() {
            match action {
                Action::Event(id, event) => {
                    let inbox = &self.outlets[id].inbox;
                    queued.events += 1;
                    queued.bytes += event.size();
                    if self.machine.is_terminal(event.name()) {
                        inbox.finish(event);
                    } else if inbox.push(event) && crowded.last() != Some(&id) {
                        crowded.push(id);
                    }
                }
                Action::Connect { last_event_id } => self.requests.connect(last_event_id),
                Action::Disconnect => self.requests.disconnect(),
                Action::CancelPoll(id) => self.requests.cancel_poll(id),
                Action::Refresh { status, channel } => {
                    self.renewal = Some(self.hooks.renewal(status, channel));
                }
                Action::CancelRefresh => self.renewal = None,
                Action::StateChanged(id) => self.outlets[id].state.send_modify(|_| {}),
                Action::StatusChanged(id, status) => {
                    self.publish_refusal();
                    self.outlets[id].inbox.set_status(status);
                }
                Action::Stopped(id, reason) => {
                    if let Some(outlet) = self.outlets.remove(id) {
                        outlet.inbox.stop(reason);
                    }
                }
                Action::Diagnostic(id, diagnostic) => self.report(id, *diagnostic),
            }
        }
        self.publish_refusal();
        if let Some(outlet) = answered.and_then(|id| self.outlets.get(id)) {
            outlet.inbox.allow_for(queued);
        }
        for id in crowded {
            match self.outlets.get(id).and_then(|o| o.inbox.relieve()) {
                Some(Crowding::PauseStream) => self.pause.begin(id, now),
                Some(Crowding::ReportLag) => self.report(Some(id), Diagnostic::Lagged),
                None => {}
            }
        }
    }

    fn end_pauses(&mut self, now: Moment) {
        let is_awaited = |id| self.outlets.get(id).is_some_and(|o| o.inbox.is_awaited());
        for id in self.pause.end(now, is_awaited) {
            if self.outlets.get(id).is_some_and(|o| o.inbox.stop_waiting()) {
                self.report(Some(id), Diagnostic::Lagged);
            }
        }
    }

    fn publish_refusal(&self) {
        self.stream_refused
            .store(self.machine.is_stream_refused(), Ordering::Relaxed);
    }

    fn report(&mut self, id: Option<SubscriptionId>, diagnostic: Diagnostic) {
        let key = id.and_then(|id| self.machine.key(id));
        self.hooks.tell(key, diagnostic);
    }
}
