//! The machine of one subscription: its life, its status and its one poll.

mod events;
mod replay;
mod snapshots;

use std::sync::Arc;

use compact_str::CompactString;
use mapier_stream::Moment;

use self::replay::PendingReplay;
pub(super) use self::replay::REPLAY_GRACE;
use super::agenda::Agenda;
use super::auth::Ticket;
use super::buffer::EventBuffer;
use super::gate::Gate;
use super::link::{Connection, LinkView, News};
use super::reduced::{Cell, Reduced};
use super::schedule::{Schedule, Stage, Wish};
use super::{Action, SubscriptionId};
use crate::{Binding, Diagnostic, Event, Failure, Policy, Status, StopReason, Version};

pub(super) struct Follower<E, T> {
    id: SubscriptionId,
    pub(super) key: CompactString,
    policy: Arc<Policy>,
    pub(super) status: Status,
    pub(super) ticket: Ticket,
    pub(super) reduced: Reduced<E, T>,
    /// The state has changed since it was last announced.
    pub(super) state_changed: bool,
    gate: Gate,
    schedule: Schedule,
    hydration: Hydration<E>,
    debt: Debt,
    pending_replay: Option<Box<PendingReplay>>,
    since_sent: SinceSent,
    /// Events were delivered after the last snapshot that was used.
    pushed: bool,
    /// Versionless snapshots in a row that were dropped because an event overtook them.
    refetches: u8,
    expires: Option<Moment>,
    /// Its entry among the timers.
    armed: Option<Moment>,
}

/// Everything outside a subscription that an input to it may read or write.
pub(super) struct Context<'a, S, E, T> {
    pub(super) now: Moment,
    pub(super) link: LinkView,
    pub(super) binding: &'a Binding<S, E, T>,
    pub(super) agenda: &'a mut Agenda<E>,
}

/// Subscribe first: events wait for a snapshot that was requested after the stream opened.
enum Hydration<E> {
    /// No stream has been open yet.
    Awaited,
    Holding {
        held: EventBuffer<E>,
        /// Snapshots that came, but could not end it.
        unusable: u32,
    },
    Over,
}

/// What is known to have been lost, until a snapshot covers it.
#[derive(Debug, Default)]
struct Debt {
    repair_owed: bool,
    /// The highest version that arrived and was not delivered.
    lost: Option<Version>,
    holds_cursor: bool,
    /// The channels disagreed on the epoch since the last answer.
    flipped: bool,
}

/// What happened after the current poll was sent, and so may be missing from its answer.
#[derive(Debug, Clone, Copy, Default)]
struct SinceSent {
    /// A loss that no version locates.
    loss: bool,
    new_epoch: bool,
    event: bool,
}

impl<E: Clone, T> Follower<E, T> {
    pub(super) fn start<S>(
        id: SubscriptionId,
        key: &str,
        policy: Arc<Policy>,
        cell: Cell<T>,
        cx: &mut Context<'_, S, E, T>,
    ) -> Self {
        cx.agenda.running += 1;
        let mut follower = Self {
            id,
            key: key.into(),
            status: Status::Connecting,
            ticket: Ticket::default(),
            reduced: Reduced::new(cell, cx.binding.reducer.is_some()),
            state_changed: false,
            gate: Gate::default(),
            schedule: Schedule::new(cx.now, &policy),
            hydration: Hydration::Awaited,
            debt: Debt::default(),
            pending_replay: None,
            since_sent: SinceSent::default(),
            pushed: false,
            refetches: 0,
            expires: policy.max_duration.map(|limit| cx.now + limit),
            armed: None,
            policy,
        };
        if follower.policy.eager {
            follower.schedule.await_stream(cx.now, &follower.policy);
        } else {
            follower.restart_deadman(cx);
        }
        match cx.link.connection {
            Connection::Open => follower.handle_opened(cx),
            Connection::Down if follower.policy.eager => follower.schedule.wish(Wish::Urgent),
            Connection::Down | Connection::Untried => {}
        }
        follower.update_status(cx);
        follower.settle(cx);
        follower
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.status == Status::Stopped
    }

    pub(super) fn has_poll_out(&self) -> bool {
        matches!(self.schedule.stage, Stage::Out { .. })
    }

    pub(super) fn handle_news<S>(&mut self, news: News, cx: &mut Context<'_, S, E, T>) {
        match news {
            News::Opened => self.handle_opened(cx),
            News::Improved => {}
            News::Down {
                wants_poll,
                degrades,
            } => {
                if wants_poll {
                    self.schedule.wish(Wish::Paced);
                }
                if degrades {
                    self.restart_deadman(cx);
                }
            }
        }
        self.schedule_poll_after_replay(cx);
        let is_holding = matches!(self.hydration, Hydration::Holding { .. });
        if !is_holding || matches!(news, News::Down { .. }) {
            self.update_status(cx);
        }
    }

    fn handle_opened<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        let is_first = matches!(self.hydration, Hydration::Awaited);
        if is_first && self.policy.eager && cx.binding.can_poll() {
            self.hydration = Hydration::Holding {
                held: EventBuffer::default(),
                unusable: 0,
            };
            self.since_sent.loss = true;
            self.schedule.wish(Wish::Urgent);
        } else if is_first {
            self.hydration = Hydration::Over;
            // What happened between an earlier snapshot and this connection is on neither.
            if self.schedule.sent > 0 {
                self.owe_repair_from_now();
            }
        } else if cx.binding.rules.settings.trusts_replay {
            self.restart_replay_grace(cx);
        } else {
            self.owe_repair_from_now();
        }
    }

    /// `version` is the frame's, if that much could be read.
    pub(super) fn handle_bad_frame<S>(
        &mut self,
        version: Option<&Version>,
        cx: &mut Context<'_, S, E, T>,
    ) {
        if let Some(version) = version {
            self.note_lost(version, cx);
        }
        self.owe_repair_from_now();
        if !std::mem::replace(&mut self.debt.holds_cursor, true) {
            cx.agenda.cursor_holders += 1;
        }
    }

    pub(super) fn nudge(&mut self) {
        self.schedule.wish(Wish::Urgent);
    }

    /// The subscriber has lost events that were delivered.
    pub(super) fn repair(&mut self) {
        self.pushed = true;
        self.owe_repair();
    }

    /// The timer entry has come, and has been taken out.
    pub(super) fn handle_timeout<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        self.armed = None;
        let is_due = |deadline: Option<Moment>| deadline.is_some_and(|due| due <= cx.now);
        if is_due(self.expires) {
            self.stop(StopReason::MaxDuration, cx);
        } else if self.has_poll_out() && is_due(self.schedule.deadline(&self.policy)) {
            cx.agenda.push(Action::CancelPoll(self.id));
            let limit = self.policy.poll_timeout.unwrap_or_default();
            self.handle_poll_failure(Failure::TimedOut(limit), cx);
        }
    }

    pub(super) fn handle_poll_sent<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        cx.agenda.polls.leave();
        self.schedule.handle_sent(cx.now, &self.policy);
        self.since_sent = SinceSent::default();
        if !self.reduced.is_suspended() {
            self.reduced.forget(self.gate.watermark());
        }
    }

    pub(super) fn handle_poll_failure<S>(
        &mut self,
        failure: Failure,
        cx: &mut Context<'_, S, E, T>,
    ) {
        self.report(Diagnostic::PollFailed(failure), cx);
        let random = cx.agenda.random.f64();
        self.schedule.handle_failed(cx.now, &self.policy, random);
        self.abandon_hydration_if_hopeless(cx);
    }

    /// The poll was refused, and waits for a ruling.
    pub(super) fn handle_poll_refusal(&mut self) {
        self.schedule.stage = Stage::Challenged;
    }

    pub(super) fn repeat_poll(&mut self) {
        self.schedule.stage = Stage::Idle;
        self.schedule.wish(Wish::Urgent);
    }

    pub(super) fn stop<S>(&mut self, reason: StopReason, cx: &mut Context<'_, S, E, T>) {
        self.status = Status::Stopped;
        match std::mem::replace(&mut self.schedule.stage, Stage::Idle) {
            Stage::Queued => cx.agenda.polls.leave(),
            Stage::Out { .. } => cx.agenda.push(Action::CancelPoll(self.id)),
            Stage::Idle | Stage::Challenged => {}
        }
        if let Some(armed) = self.armed.take() {
            cx.agenda.timers.remove(&(armed, self.id));
        }
        self.clear_debt(cx);
        cx.agenda.running -= 1;
        if std::mem::take(&mut self.state_changed) {
            cx.agenda.push(Action::StateChanged(self.id));
        }
        cx.agenda.push(Action::Stopped(self.id, reason));
    }

    /// Ends every input: queues a poll that is due, and makes sure of the next wake-up.
    pub(super) fn settle<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        self.abandon_hydration_if_held_back(cx);
        if self.is_stopped() {
            return;
        }
        let mut next_poll = self.schedule.deadline(&self.policy);
        next_poll.take_if(|_| !cx.binding.can_poll());
        let is_idle = self.schedule.stage == Stage::Idle;
        if next_poll.take_if(|due| is_idle && *due <= cx.now).is_some() {
            if self.policy.max_polls == Some(self.schedule.sent) {
                return self.stop(StopReason::MaxPolls, cx);
            }
            self.schedule.stage = Stage::Queued;
            cx.agenda.polls.join(self.id);
        }
        if let Some(due) = super::earliest([next_poll, self.expires])
            && self.armed.is_none_or(|armed| due < armed)
        {
            if let Some(armed) = self.armed.replace(due) {
                cx.agenda.timers.remove(&(armed, self.id));
            }
            cx.agenda.timers.insert((due, self.id));
        }
    }

    fn update_status<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        let is_holding = matches!(self.hydration, Hydration::Holding { .. });
        let status = match cx.link.connection {
            _ if cx.link.degraded && cx.binding.can_poll() => Status::Polling,
            Connection::Untried => Status::Connecting,
            Connection::Down => Status::Reconnecting,
            Connection::Open if is_holding => Status::Connecting,
            Connection::Open => Status::Live,
        };
        if std::mem::replace(&mut self.status, status) != status {
            cx.agenda.push(Action::StatusChanged(self.id, status));
        }
    }

    /// Returns whether that brought the deadman forward.
    #[inline]
    fn restart_deadman<S>(&mut self, cx: &Context<'_, S, E, T>) -> bool {
        self.schedule
            .restart_deadman(cx.now, &self.policy, cx.link.degraded)
    }

    fn owe_repair(&mut self) {
        self.debt.repair_owed = true;
        self.schedule.wish(Wish::Paced);
    }

    /// As `owe_repair`, for a loss that only a poll sent from now on is sure to cover.
    fn owe_repair_from_now(&mut self) {
        self.since_sent.loss = true;
        self.owe_repair();
    }

    fn note_lost<S>(&mut self, version: &Version, cx: &Context<'_, S, E, T>) {
        let order = &cx.binding.rules.settings.order;
        let is_later = |lost: &Version| {
            version.is_in_another_epoch_than(lost) || order.compare(version, lost).is_gt()
        };
        if self.debt.lost.as_ref().is_none_or(is_later) {
            self.debt.lost = Some(version.clone());
        }
    }

    fn clear_debt<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if std::mem::take(&mut self.debt).holds_cursor {
            cx.agenda.cursor_holders -= 1;
        }
    }

    #[inline]
    fn note_state_change<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if !std::mem::replace(&mut self.state_changed, true) {
            cx.agenda.changed_states.push(self.id);
        }
    }

    /// Hands an event to the subscriber, and stops if it is terminal.
    fn deliver<S>(&mut self, event: Event<E>, cx: &mut Context<'_, S, E, T>) {
        let is_terminal = cx.binding.is_terminal(event.name());
        cx.agenda.push(Action::Event(self.id, event));
        if is_terminal {
            self.stop(StopReason::Terminal, cx);
        }
    }

    fn report<S>(&self, diagnostic: Diagnostic, cx: &mut Context<'_, S, E, T>) {
        cx.agenda.report(Some(self.id), diagnostic);
    }
}
