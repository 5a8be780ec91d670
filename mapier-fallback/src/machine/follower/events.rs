//! What a subscription does with a pushed event, during hydration and after it.

use super::{Context, Follower, Hydration};
use crate::machine::gate::Passage;
use crate::machine::schedule::Wish;
use crate::{BoxError, Diagnostic, Event, GapKind, Version, VersionGap};

impl<E: Clone, T> Follower<E, T> {
    pub(in crate::machine) fn handle_event<S>(
        &mut self,
        event: &Event<E>,
        cx: &mut Context<'_, S, E, T>,
    ) {
        if self.screen(event, cx) {
            self.deliver(event.clone(), cx);
        }
    }

    /// Does all that an event calls for, and settles. In the usual case it returns `true` and leaves
    /// the last step, queueing the event, to its owner: moving it here would cost as much as the rest.
    #[inline]
    pub(in crate::machine) fn screen<S>(
        &mut self,
        event: &Event<E>,
        cx: &mut Context<'_, S, E, T>,
    ) -> bool {
        if self.is_stopped() {
            return false;
        }
        let had_wish = self.schedule.has_wish();
        if let Hydration::Holding { held, .. } = &mut self.hydration {
            let was_full = held.is_full(&self.policy);
            held.push(event.clone());
            if was_full {
                let discarded = held.take();
                self.handle_overflow(&discarded, cx);
            }
        } else if self.admit(event, cx) {
            // An event without a version, such as a named heartbeat, proves nothing about others.
            let is_progress = event.version().is_some() || cx.binding.rules.settings.versionless;
            let deadman_comes_forward =
                is_progress && !self.reduced.is_suspended() && self.restart_deadman(cx);
            let keeps_schedule = !deadman_comes_forward && self.schedule.has_wish() == had_wish;
            if keeps_schedule && !cx.binding.is_terminal(event.name()) {
                return true;
            }
            self.deliver(event.clone(), cx);
        }
        self.settle(cx);
        false
    }

    #[cold]
    fn handle_overflow<S>(&mut self, discarded: &[Event<E>], cx: &mut Context<'_, S, E, T>) {
        self.report(Diagnostic::BufferOverflow, cx);
        self.owe_repair();
        for event in discarded {
            match event.version() {
                Some(version) => self.note_lost(version, cx),
                None => self.owe_repair_from_now(),
            }
        }
    }

    pub(super) fn abandon_hydration_if_hopeless<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if let Hydration::Holding { unusable, .. } = self.hydration
            && self.schedule.failures.saturating_add(unusable) >= self.policy.hydration_attempts
        {
            self.abandon_hydration(cx);
        }
    }

    /// A stream that works does not wait out a `Retry-After` that is longer than a poll may take.
    pub(super) fn abandon_hydration_if_held_back<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if let Some(until) = cx.agenda.polls.held_until
            && matches!(self.hydration, Hydration::Holding { .. })
            && Some(until - cx.now) > self.policy.poll_timeout
            && !self.has_poll_out()
            && !self.is_stopped()
        {
            self.abandon_hydration(cx);
        }
    }

    fn abandon_hydration<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        self.owe_repair();
        if cx.binding.reducer.is_some() {
            self.suspend(cx);
            self.reduced.forget(self.gate.watermark());
        }
        self.end_hydration(cx);
    }

    /// How many more events it can hold, while it hydrates.
    pub(in crate::machine) fn room(&self) -> Option<usize> {
        match &self.hydration {
            Hydration::Holding { held, .. } => Some(held.room(&self.policy)),
            Hydration::Awaited | Hydration::Over => None,
        }
    }

    pub(super) fn end_hydration<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        let Hydration::Holding { held, .. } = &mut self.hydration else {
            return;
        };
        let mut held = held.take();
        self.hydration = Hydration::Over;
        self.update_status(cx);
        let order = &cx.binding.rules.settings.order;
        held.retain(|event| match event.version() {
            Some(version) if self.gate.retire_if_lower(version, order) => {
                self.handle_former_epoch(version, cx);
                false
            }
            _ => true,
        });
        for event in held {
            if self.screen(&event, cx) {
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
                Passage::Next => {}
                Passage::First => self.since_sent.new_epoch = true,
                Passage::AfterGap(gap) => self.handle_gap(*gap, cx),
                Passage::Duplicate => {
                    let (name, version) = (event.name().to_owned(), version.clone());
                    self.report(Diagnostic::Duplicate { name, version }, cx);
                    return false;
                }
                Passage::FormerEpoch => {
                    self.handle_former_epoch(version, cx);
                    return false;
                }
            }
        }
        (self.pushed, self.since_sent.event) = (true, true);
        self.reduce(event, cx);
        true
    }

    #[cold]
    fn handle_former_epoch<S>(&mut self, version: &Version, cx: &mut Context<'_, S, E, T>) {
        self.debt.flipped = true;
        self.schedule.wish(Wish::Paced);
        let version = version.clone();
        self.report(Diagnostic::EpochFlip { version }, cx);
    }

    #[cold]
    fn handle_gap<S>(&mut self, gap: VersionGap, cx: &mut Context<'_, S, E, T>) {
        if gap.kind == GapKind::EpochChange {
            self.since_sent.new_epoch = true;
            self.reduced.forget(Some(&gap.to));
            // With no snapshot to rule on a return to that epoch, the stream must be believed.
            if !cx.binding.can_poll() {
                self.gate.forget_former_epochs();
            }
        }
        self.report(Diagnostic::Gap(gap), cx);
        self.owe_repair();
        if cx.binding.reducer.is_some() && !cx.binding.rules.settings.reduces_across_gaps {
            self.suspend(cx);
        }
    }

    #[inline]
    fn reduce<S>(&mut self, event: &Event<E>, cx: &mut Context<'_, S, E, T>) {
        let Some(reducer) = &cx.binding.reducer else {
            return;
        };
        if self.reduced.is_suspended() || self.has_poll_out() {
            self.reduced
                .keep(event, self.gate.watermark(), &self.policy);
        }
        if !self.reduced.is_suspended() {
            match self.reduced.apply(reducer, event) {
                Ok(()) => self.note_state_change(cx),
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
        self.reduced.forget(self.gate.watermark());
        self.schedule.wish(Wish::Paced);
    }

    fn suspend<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        if self.reduced.suspend() {
            self.report(Diagnostic::StateSuspended, cx);
        }
    }
}
