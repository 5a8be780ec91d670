//! The state machine of one subscription: its status, its hydration and its polls.

mod events;
mod replay;
mod snapshots;

use std::sync::Arc;

use compact_str::CompactString;
use mapier_stream::Moment;

use self::replay::PendingReplay;
pub(super) use self::replay::REPLAY_GRACE;
use super::auth::AuthAttempts;
use super::buffer::EventBuffer;
use super::connection::{ConnectionChange, ConnectionState, ConnectionView};
use super::outputs::Outputs;
use super::reduced_state::{ReducedState, StateSlot};
use super::schedule::{PollStage, Schedule, Urgency};
use super::version_gate::VersionGate;
use super::{Action, SubscriptionId};
use crate::{Binding, Diagnostic, Event, Failure, Policy, Status, StopReason, Version};

pub(super) struct SubscriptionMachine<E, T> {
    id: SubscriptionId,
    pub(super) key: CompactString,
    policy: Arc<Policy>,
    pub(super) status: Status,
    pub(super) auth_attempts: AuthAttempts,
    pub(super) reduced: ReducedState<E, T>,
    /// The state has changed since it was last announced.
    pub(super) state_changed: bool,
    gate: VersionGate,
    schedule: Schedule,
    hydration: Hydration<E>,
    losses: Losses,
    pending_replay: Option<Box<PendingReplay>>,
    since_sent: SinceSent,
    has_events_since_snapshot: bool,
    /// Versionless snapshots in a row that were dropped because an event overtook them.
    refetches: u8,
    expires: Option<Moment>,
    /// The time of its entry in `Outputs::timers`.
    timer_entry: Option<Moment>,
}

/// Everything outside a subscription that an input to it may read or write.
pub(super) struct Context<'a, S, E, T> {
    pub(super) now: Moment,
    pub(super) connection: ConnectionView,
    pub(super) binding: &'a Binding<S, E, T>,
    pub(super) outputs: &'a mut Outputs<E>,
}

/// The first load. Events are held until a snapshot arrives that was requested after the stream
/// opened, so that no change falls between the two.
enum Hydration<E> {
    /// No stream has been open yet.
    NotStarted,
    Holding {
        held: EventBuffer<E>,
        /// Snapshots that were requested too early, or do not cover discarded events.
        unusable_snapshots: u32,
    },
    Done,
}

/// What is known to have been lost. It is cleared by a snapshot that covers it.
#[derive(Debug, Default)]
struct Losses {
    needs_repair: bool,
    /// The highest version that arrived and was not delivered.
    highest_version: Option<Version>,
    /// Whether it is counted in `Outputs::cursor_holders`.
    holds_cursor: bool,
    /// The channels disagreed on the epoch since the last answer.
    epochs_disagreed: bool,
}

/// What happened after the current poll was sent, and so may be missing from its answer.
#[derive(Debug, Clone, Copy, Default)]
struct SinceSent {
    /// Something was lost whose version is unknown.
    loss: bool,
    new_epoch: bool,
    event: bool,
}

impl<E: Clone, T> SubscriptionMachine<E, T> {
    pub(super) fn start<S>(
        id: SubscriptionId,
        key: &str,
        policy: Arc<Policy>,
        slot: StateSlot<T>,
        cx: &mut Context<'_, S, E, T>,
    ) -> Self {
        cx.outputs.running += 1;
        let mut subscription = Self {
            id,
            key: key.into(),
            status: Status::Connecting,
            auth_attempts: AuthAttempts::default(),
            reduced: ReducedState::new(slot, cx.binding.reducer.is_some()),
            state_changed: false,
            gate: VersionGate::default(),
            schedule: Schedule::new(cx.now, &policy),
            hydration: Hydration::NotStarted,
            losses: Losses::default(),
            pending_replay: None,
            since_sent: SinceSent::default(),
            has_events_since_snapshot: false,
            refetches: 0,
            expires: policy.max_duration.map(|limit| cx.now + limit),
            timer_entry: None,
            policy,
        };
        if subscription.policy.eager {
            subscription
                .schedule
                .await_stream(cx.now, &subscription.policy);
        } else {
            subscription.restart_deadman(cx);
        }
        match cx.connection.state {
            ConnectionState::Open => subscription.handle_opened(cx),
            ConnectionState::Down if subscription.policy.eager => {
                subscription.schedule.request_poll(Urgency::Immediate);
            }
            ConnectionState::Down | ConnectionState::Untried => {}
        }
        subscription.update_status(cx);
        subscription.finish_input(cx);
        subscription
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.status == Status::Stopped
    }

    pub(super) fn has_poll_in_flight(&self) -> bool {
        matches!(self.schedule.stage, PollStage::InFlight { .. })
    }

    pub(super) fn handle_connection_change<S>(
        &mut self,
        change: ConnectionChange,
        cx: &mut Context<'_, S, E, T>,
    ) {
        match change {
            ConnectionChange::Opened => self.handle_opened(cx),
            ConnectionChange::Working => {}
            ConnectionChange::Down {
                wants_poll,
                degrades,
            } => {
                if wants_poll {
                    self.schedule.request_poll(Urgency::Throttled);
                }
                if degrades {
                    self.restart_deadman(cx);
                }
            }
        }
        self.schedule_poll_after_replay(cx);
        let is_holding = matches!(self.hydration, Hydration::Holding { .. });
        if !is_holding || matches!(change, ConnectionChange::Down { .. }) {
            self.update_status(cx);
        }
    }

    fn handle_opened<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        let is_first = matches!(self.hydration, Hydration::NotStarted);
        if is_first && self.policy.eager && cx.binding.can_poll() {
            self.hydration = Hydration::Holding {
                held: EventBuffer::default(),
                unusable_snapshots: 0,
            };
            self.since_sent.loss = true;
            self.schedule.request_poll(Urgency::Immediate);
        } else if is_first {
            self.hydration = Hydration::Done;
            // A change between an earlier snapshot and this connection would be on neither channel,
            // so poll again.
            if self.schedule.sent > 0 {
                self.request_fresh_repair();
            }
        } else if cx.binding.rules.settings.trusts_replay {
            self.restart_replay_grace(cx);
        } else {
            self.request_fresh_repair();
        }
    }

    /// A frame could not be decoded. `version` is that of its id, if it has one.
    pub(super) fn handle_bad_frame<S>(
        &mut self,
        version: Option<&Version>,
        cx: &mut Context<'_, S, E, T>,
    ) {
        if let Some(version) = version {
            self.record_lost_version(version, cx);
        }
        self.request_fresh_repair();
        if !std::mem::replace(&mut self.losses.holds_cursor, true) {
            cx.outputs.cursor_holders += 1;
        }
    }

    pub(super) fn nudge(&mut self) {
        self.schedule.request_poll(Urgency::Immediate);
    }

    /// The reader has dropped events that were delivered to it, so deliver a snapshot again.
    pub(super) fn repair(&mut self) {
        self.has_events_since_snapshot = true;
        self.request_repair();
    }

    /// Called when its timer entry is due. The caller has removed the entry.
    pub(super) fn handle_timeout<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        self.timer_entry = None;
        let is_due = |deadline: Option<Moment>| deadline.is_some_and(|due| due <= cx.now);
        if is_due(self.expires) {
            self.stop(StopReason::MaxDuration, cx);
        } else if self.has_poll_in_flight() && is_due(self.schedule.deadline(&self.policy)) {
            cx.outputs.push(Action::CancelPoll(self.id));
            let limit = self.policy.poll_timeout.unwrap_or_default();
            self.handle_poll_failure(Failure::TimedOut(limit), cx);
        }
    }

    pub(super) fn handle_poll_sent<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        cx.outputs.polls.leave();
        self.schedule.handle_sent(cx.now, &self.policy);
        self.since_sent = SinceSent::default();
        if !self.reduced.is_suspended() {
            self.reduced.clear_replay_buffer(self.gate.watermark());
        }
    }

    pub(super) fn handle_poll_failure<S>(
        &mut self,
        failure: Failure,
        cx: &mut Context<'_, S, E, T>,
    ) {
        self.report(Diagnostic::PollFailed(failure), cx);
        let random = cx.outputs.random.f64();
        self.schedule.handle_failed(cx.now, &self.policy, random);
        self.abandon_hydration_after_failures(cx);
    }

    /// The poll was refused. No other is sent until `repeat_poll` is called.
    pub(super) fn handle_poll_refusal(&mut self) {
        self.schedule.stage = PollStage::AwaitingAuth;
    }

    pub(super) fn repeat_poll(&mut self) {
        self.schedule.stage = PollStage::Idle;
        self.schedule.request_poll(Urgency::Immediate);
    }

    pub(super) fn stop<S>(&mut self, reason: StopReason, cx: &mut Context<'_, S, E, T>) {
        self.status = Status::Stopped;
        match std::mem::replace(&mut self.schedule.stage, PollStage::Idle) {
            PollStage::Queued => cx.outputs.polls.leave(),
            PollStage::InFlight { .. } => cx.outputs.push(Action::CancelPoll(self.id)),
            PollStage::Idle | PollStage::AwaitingAuth => {}
        }
        if let Some(timer_entry) = self.timer_entry.take() {
            cx.outputs.timers.remove(&(timer_entry, self.id));
        }
        self.clear_losses(cx);
        cx.outputs.running -= 1;
        if std::mem::take(&mut self.state_changed) {
            cx.outputs.push(Action::StateChanged(self.id));
        }
        cx.outputs.push(Action::Stopped(self.id, reason));
    }

    /// Called after every input. Queues a poll that is due, and sets the timer for the next
    /// deadline.
    pub(super) fn finish_input<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        self.abandon_hydration_for_retry_after(cx);
        if self.is_stopped() {
            return;
        }
        let mut next_poll = self.schedule.deadline(&self.policy);
        next_poll.take_if(|_| !cx.binding.can_poll());
        let is_idle = self.schedule.stage == PollStage::Idle;
        if next_poll.take_if(|due| is_idle && *due <= cx.now).is_some() {
            if self.policy.max_polls == Some(self.schedule.sent) {
                return self.stop(StopReason::MaxPolls, cx);
            }
            self.schedule.stage = PollStage::Queued;
            cx.outputs.polls.join(self.id);
        }
        if let Some(due) = super::earliest([next_poll, self.expires])
            && self.timer_entry.is_none_or(|timer_entry| due < timer_entry)
        {
            if let Some(timer_entry) = self.timer_entry.replace(due) {
                cx.outputs.timers.remove(&(timer_entry, self.id));
            }
            cx.outputs.timers.insert((due, self.id));
        }
    }

    fn update_status<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        let is_holding = matches!(self.hydration, Hydration::Holding { .. });
        let status = match cx.connection.state {
            _ if cx.connection.degraded && cx.binding.can_poll() => Status::Polling,
            ConnectionState::Untried => Status::Connecting,
            ConnectionState::Down => Status::Reconnecting,
            ConnectionState::Open if is_holding => Status::Connecting,
            ConnectionState::Open => Status::Live,
        };
        if std::mem::replace(&mut self.status, status) != status {
            cx.outputs.push(Action::StatusChanged(self.id, status));
        }
    }

    /// Returns whether that brought the deadman forward.
    #[inline]
    fn restart_deadman<S>(&mut self, cx: &Context<'_, S, E, T>) -> bool {
        self.schedule
            .restart_deadman(cx.now, &self.policy, cx.connection.degraded)
    }

    fn request_repair(&mut self) {
        self.losses.needs_repair = true;
        self.schedule.request_poll(Urgency::Throttled);
    }

    /// Like `request_repair`, but a poll that is already in flight does not count, because it may
    /// be older than the loss.
    fn request_fresh_repair(&mut self) {
        self.since_sent.loss = true;
        self.request_repair();
    }

    fn record_lost_version<S>(&mut self, version: &Version, cx: &Context<'_, S, E, T>) {
        let order = &cx.binding.rules.settings.order;
        let is_later = |lost: &Version| {
            version.is_in_another_epoch_than(lost) || order.compare(version, lost).is_gt()
        };
        if self.losses.highest_version.as_ref().is_none_or(is_later) {
            self.losses.highest_version = Some(version.clone());
        }
    }

    fn clear_losses<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if std::mem::take(&mut self.losses).holds_cursor {
            cx.outputs.cursor_holders -= 1;
        }
    }

    #[inline]
    fn mark_state_changed<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if !std::mem::replace(&mut self.state_changed, true) {
            cx.outputs.changed_states.push(self.id);
        }
    }

    /// Hands an event to the subscriber, and stops if it is terminal.
    fn deliver<S>(&mut self, event: Event<E>, cx: &mut Context<'_, S, E, T>) {
        let is_terminal = cx.binding.is_terminal(event.name());
        cx.outputs.push(Action::Event(self.id, event));
        if is_terminal {
            self.stop(StopReason::Terminal, cx);
        }
    }

    fn report<S>(&self, diagnostic: Diagnostic, cx: &mut Context<'_, S, E, T>) {
        cx.outputs.report(Some(self.id), diagnostic);
    }
}
