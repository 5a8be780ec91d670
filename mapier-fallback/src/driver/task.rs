//! The task that drives one stream: it passes inputs to the machine, and carries out the machine's
//! actions.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use compact_str::CompactString;
use futures_util::FutureExt;
use slotmap::SecondaryMap;
use tokio::sync::mpsc;

use super::hooks::Hooks;
use super::inbox::{Inbox, OverflowAction, Publisher};
use super::pause::Pause;
use super::queue::Amount;
use super::requests::{Requests, StreamInput};
use crate::machine::{Action, Machine, Moment, StateSlot, SubscriptionId};
use crate::runtime::{self, BoxFuture, Wakeups};
use crate::{Decode, Diagnostic, Piece, Policy, StopReason, Transport};

pub(super) enum Command<E, T> {
    Subscribe {
        key: CompactString,
        policy: Arc<Policy>,
        publisher: Publisher<E, T>,
    },
    ForSubscription(Arc<Inbox<E>>, SubscriptionCommand),
    /// A reader that the stream was paused for has made room.
    Resume,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum SubscriptionCommand {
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
    publishers: SecondaryMap<SubscriptionId, Publisher<E, T>>,
    renewal: Option<BoxFuture<'static, bool>>,
    pause: Pause,
    wakeups: Wakeups,
    /// The stop signal has come, so new subscriptions are stopped at once.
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
            publishers: SecondaryMap::new(),
            renewal: None,
            cancelled: false,
        }
    }

    pub(super) async fn run(mut self) {
        while poll_fn(|cx| self.poll_inputs(cx)).await {
            runtime::yield_if_busy().await;
        }
    }

    /// Handles at most one input from each source, so that none starves another. `false` ends the
    /// task.
    fn poll_inputs(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let now = self.pause.now();
        let mut has_progressed = self.take_stop_signal(cx, now);
        match self.commands.poll_recv(cx) {
            Poll::Ready(Some(command)) => {
                self.handle_command(now, command);
                has_progressed = true;
            }
            Poll::Ready(None) => return Poll::Ready(false),
            Poll::Pending => {}
        }
        self.end_pauses(now);
        if self.pause.stops_time() {
            return if has_progressed {
                Poll::Ready(true)
            } else {
                Poll::Pending
            };
        }
        has_progressed |= self.take_wakeup(cx, now);
        has_progressed |= self.take_renewal(cx, now);
        has_progressed |= self.take_answer(cx, now);
        // Read the stream before running the timers, so that bytes that are already waiting prevent
        // a stale timeout.
        has_progressed |= !self.pause.is_active() && self.read_stream(cx, now);
        has_progressed |= self.send_poll(cx, now);
        let deadline = self.machine.poll_timeout();
        if deadline.is_some_and(|due| due <= now) {
            self.machine.handle_timeout(now);
            self.run_actions(now, None);
            has_progressed = true;
        }
        if has_progressed || self.pause.poll_until(cx, deadline).is_ready() {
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
        for id in self.publishers.keys() {
            self.machine.stop(now, id);
        }
        self.machine.close();
        self.run_actions(now, None);
        true
    }

    fn handle_command(&mut self, now: Moment, command: Command<E, T>) {
        match command {
            Command::Subscribe { publisher, .. } if self.cancelled => {
                publisher.inbox.stop(StopReason::Manual);
            }
            // It was stopped before it began, and makes no request.
            Command::Subscribe { publisher, .. } if publisher.inbox.reason().is_some() => {}
            Command::Subscribe {
                key,
                policy,
                publisher,
            } => {
                let slot = StateSlot::Watched(publisher.state.clone());
                let id = self.machine.add(now, &key, policy, slot);
                publisher.inbox.id.get_or_init(|| id);
                self.publishers.insert(id, publisher);
            }
            Command::ForSubscription(inbox, command) => match (inbox.id.get(), command) {
                (Some(&id), SubscriptionCommand::Nudge) => self.machine.nudge(now, id),
                (Some(&id), SubscriptionCommand::Repair) => self.machine.repair(now, id),
                (Some(&id), SubscriptionCommand::Stop) => self.machine.stop(now, id),
                (None, _) => {}
            },
            Command::Resume => {}
        }
        self.run_actions(now, None);
    }

    fn take_wakeup(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        if self.wakeups.poll_next(cx).is_pending() {
            return false;
        }
        self.machine.nudge_all(now);
        self.run_actions(now, None);
        true
    }

    fn take_renewal(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        let Some(Poll::Ready(renewed)) = self.renewal.as_mut().map(|r| r.poll_unpin(cx)) else {
            return false;
        };
        self.renewal = None;
        self.machine.handle_refresh(now, renewed);
        self.run_actions(now, None);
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
        self.run_actions(now, Some(id));
        true
    }

    fn read_stream(&mut self, cx: &mut Context<'_>, now: Moment) -> bool {
        let Poll::Ready(input) = self.requests.poll_stream(cx, self.machine.room()) else {
            return false;
        };
        let machine = &mut self.machine;
        match input {
            StreamInput::Sent => machine.handle_stream_sent(now),
            StreamInput::Head(head) => machine.handle_stream_head(now, head),
            StreamInput::Piece(Piece::Bytes(chunk)) => machine.handle_chunk(now, &chunk),
            StreamInput::Piece(Piece::Frame(frame)) => machine.handle_frame(now, frame.as_event()),
            StreamInput::Piece(Piece::Retry(hint)) => machine.handle_retry_hint(hint),
            StreamInput::End(error) => machine.handle_stream_end(now, error),
        }
        self.run_actions(now, None);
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

    /// Carries out all of the machine's actions. `answered` is the subscription whose poll just
    /// ended.
    fn run_actions(&mut self, now: Moment, answered: Option<SubscriptionId>) {
        let mut overflowing = Vec::new();
        let mut queued = Amount::default();
        while let Some(action) = self.machine.poll_action() {
            match action {
                Action::Event(id, event) => {
                    let inbox = &self.publishers[id].inbox;
                    queued.events += 1;
                    queued.bytes += event.size();
                    if self.machine.is_terminal(event.name()) {
                        inbox.finish(event);
                    } else if inbox.push(event) && overflowing.last() != Some(&id) {
                        overflowing.push(id);
                    }
                }
                Action::Connect { last_event_id } => self.requests.connect(last_event_id),
                Action::Disconnect => self.requests.disconnect(),
                Action::CancelPoll(id) => self.requests.cancel_poll(id),
                Action::Refresh { status, channel } => {
                    self.renewal = Some(self.hooks.renewal(status, channel));
                }
                Action::CancelRefresh => self.renewal = None,
                Action::StateChanged(id) => self.publishers[id].state.send_modify(|_| {}),
                Action::StatusChanged(id, status) => {
                    self.publish_refusal();
                    self.publishers[id].inbox.set_status(status);
                }
                Action::Stopped(id, reason) => {
                    if let Some(publisher) = self.publishers.remove(id) {
                        publisher.inbox.stop(reason);
                    }
                }
                Action::Diagnostic(id, diagnostic) => self.report(id, *diagnostic),
            }
        }
        self.publish_refusal();
        if let Some(publisher) = answered.and_then(|id| self.publishers.get(id)) {
            publisher.inbox.allow_for(queued);
        }
        for id in overflowing {
            match self
                .publishers
                .get(id)
                .and_then(|o| o.inbox.handle_overflow())
            {
                Some(OverflowAction::PauseStream) => self.pause.begin(id, now),
                Some(OverflowAction::ReportLag) => self.report(Some(id), Diagnostic::Lagged),
                None => {}
            }
        }
    }

    fn end_pauses(&mut self, now: Moment) {
        let blocks_stream = |id| {
            self.publishers
                .get(id)
                .is_some_and(|o| o.inbox.blocks_stream())
        };
        for id in self.pause.end(now, blocks_stream) {
            if self.publishers.get(id).is_some_and(|o| o.inbox.end_pause()) {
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
        self.hooks.report(key, diagnostic);
    }
}
