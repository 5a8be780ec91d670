//! What a subscription does with a pushed event, during hydration and after it.

use super::{Context, Hydration, SubscriptionMachine};
use crate::machine::schedule::Urgency;
use crate::machine::version_gate::EventOrder;
use crate::{BoxError, Diagnostic, Event, GapKind, Version, VersionGap};

impl<E: Clone, T> SubscriptionMachine<E, T> {
    pub(in crate::machine) fn handle_event<S>(
        &mut self,
        event: &Event<E>,
        cx: &mut Context<'_, S, E, T>,
    ) {
        if self.process_event(event, cx) {
            self.deliver(event.clone(), cx);
        }
    }

    /// Handles an event. In the usual case it returns `true`, and the caller must queue the event
    /// for delivery: that saves a clone or a move, which would cost as much as all the rest.
    /// Otherwise the event has been delivered, held or dropped.
    #[inline]
    pub(in crate::machine) fn process_event<S>(
        &mut self,
        event: &Event<E>,
        cx: &mut Context<'_, S, E, T>,
    ) -> bool {
        if self.is_stopped() {
            return false;
        }
        let was_poll_requested = self.schedule.is_poll_requested();
        if let Hydration::Holding { held, .. } = &mut self.hydration {
            let was_full = held.is_full(&self.policy);
            held.push(event.clone());
            if was_full {
                let discarded = held.take();
                self.handle_overflow(&discarded, cx);
            }
        } else if self.admit(event, cx) {
            // An event without a version, such as a named heartbeat, does not show that changes
            // arrive, so it does not restart the deadman.
            let is_progress = event.version().is_some() || cx.binding.rules.settings.versionless;
            cx.outputs.has_new_version |= event.version().is_some();
            let deadman_comes_forward =
                is_progress && !self.reduced.is_suspended() && self.restart_deadman(cx);
            let keeps_schedule =
                !deadman_comes_forward && self.schedule.is_poll_requested() == was_poll_requested;
            if keeps_schedule && !cx.binding.is_terminal(event.name()) {
                return true;
            }
            self.deliver(event.clone(), cx);
        }
        self.finish_input(cx);
        false
    }

    #[cold]
    fn handle_overflow<S>(&mut self, discarded: &[Event<E>], cx: &mut Context<'_, S, E, T>) {
        self.report(Diagnostic::BufferOverflow, cx);
        self.request_repair();
        for event in discarded {
            match event.version() {
                Some(version) => self.record_lost_version(version, cx),
                None => self.request_fresh_repair(),
            }
        }
    }

    pub(super) fn abandon_hydration_after_failures<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if let Hydration::Holding {
            unusable_snapshots, ..
        } = self.hydration
            && self.schedule.failures.saturating_add(unusable_snapshots)
                >= self.policy.hydration_attempts
        {
            self.abandon_hydration(cx);
        }
    }

    /// Ends hydration if a `Retry-After` delays its poll for longer than `poll_timeout`, so that a
    /// working stream is not held up.
    pub(super) fn abandon_hydration_for_retry_after<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if let Some(until) = cx.outputs.polls.held_until
            && matches!(self.hydration, Hydration::Holding { .. })
            && Some(until - cx.now) > self.policy.poll_timeout
            && !self.has_poll_in_flight()
            && !self.is_stopped()
        {
            self.abandon_hydration(cx);
        }
    }

    fn abandon_hydration<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        self.request_repair();
        if cx.binding.reducer.is_some() {
            self.suspend(cx);
            self.reduced.clear_replay_buffer(self.gate.watermark());
        }
        self.end_hydration(cx);
    }

    /// How many more events it can hold, while it hydrates.
    pub(in crate::machine) fn room(&self) -> Option<usize> {
        match &self.hydration {
            Hydration::Holding { held, .. } => Some(held.room(&self.policy)),
            Hydration::NotStarted | Hydration::Done => None,
        }
    }

    pub(super) fn end_hydration<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        let Hydration::Holding { held, .. } = &mut self.hydration else {
            return;
        };
        let mut held = held.take();
        self.hydration = Hydration::Done;
        self.update_status(cx);
        let order = &cx.binding.rules.settings.order;
        held.retain(|event| match event.version() {
            Some(version) if self.gate.mark_former_if_lower(version, order) => {
                self.handle_former_epoch(version, cx);
                false
            }
            _ => true,
        });
        for event in held {
            if self.process_event(&event, cx) {
                self.deliver(event, cx);
            }
        }
    }

    /// Passes an event through the gate and the reducer. Returns whether to deliver it.
    #[inline]
    fn admit<S>(&mut self, event: &Event<E>, cx: &mut Context<'_, S, E, T>) -> bool {
        let settings = &cx.binding.rules.settings;
        if let Some(version) = event.version() {
            match self.gate.admit_event(version, &settings.order) {
                EventOrder::Next => {}
                EventOrder::First => self.since_sent.new_epoch = true,
                EventOrder::AfterGap(gap) => self.handle_gap(*gap, cx),
                EventOrder::Duplicate => {
                    let (name, version) = (event.name().to_owned(), version.clone());
                    self.report(Diagnostic::Duplicate { name, version }, cx);
                    return false;
                }
                EventOrder::FormerEpoch => {
                    self.handle_former_epoch(version, cx);
                    return false;
                }
            }
        }
        (self.has_events_since_snapshot, self.since_sent.event) = (true, true);
        self.reduce(event, cx);
        true
    }

    #[cold]
    fn handle_former_epoch<S>(&mut self, version: &Version, cx: &mut Context<'_, S, E, T>) {
        self.losses.epochs_disagreed = true;
        self.schedule.request_poll(Urgency::Throttled);
        let version = version.clone();
        self.report(Diagnostic::EpochFlip { version }, cx);
    }

    #[cold]
    fn handle_gap<S>(&mut self, gap: VersionGap, cx: &mut Context<'_, S, E, T>) {
        if gap.kind == GapKind::EpochChange {
            self.since_sent.new_epoch = true;
            self.reduced.clear_replay_buffer(Some(&gap.to));
            // Without polls no snapshot can confirm a return to an earlier epoch, so events from it
            // must be accepted.
            if !cx.binding.can_poll() {
                self.gate.forget_former_epochs();
            }
        }
        self.report(Diagnostic::Gap(gap), cx);
        self.request_repair();
        if cx.binding.reducer.is_some() && !cx.binding.rules.settings.reduces_across_gaps {
            self.suspend(cx);
        }
    }

    #[inline]
    fn reduce<S>(&mut self, event: &Event<E>, cx: &mut Context<'_, S, E, T>) {
        let Some(reducer) = &cx.binding.reducer else {
            return;
        };
        if self.reduced.is_suspended() || self.has_poll_in_flight() {
            self.reduced
                .buffer_for_replay(event, self.gate.watermark(), &self.policy);
        }
        if !self.reduced.is_suspended() {
            match self.reduced.apply(reducer, event) {
                Ok(()) => self.mark_state_changed(cx),
                Err(error) => self.handle_reducer_failure(error, cx),
            }
        }
    }

    #[cold]
    pub(super) fn handle_reducer_failure<S>(
        &mut self,
        error: BoxError,
        cx: &mut Context<'_, S, E, T>,
    ) {
        self.report(Diagnostic::ReducerFailed(error), cx);
        self.suspend(cx);
        self.reduced.clear_replay_buffer(self.gate.watermark());
        self.schedule.request_poll(Urgency::Throttled);
    }

    fn suspend<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if self.reduced.suspend() {
            self.report(Diagnostic::StateSuspended, cx);
        }
    }
}
