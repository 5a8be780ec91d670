//! What a subscription does with a pushed event, during hydration and after it.

use super::{Context, Follower, Hydration};
use crate::machine::gate::Passage;
use crate::machine::link::Connection;
use crate::machine::schedule::Wish;
use crate::{BoxError, Diagnostic, Event, Gap, GapKind, Status};

impl<E: Clone, T> Follower<E, T> {
    /// Unlike the other inputs it settles by itself, and only when it must: this is the hot path.
    #[inline]
    pub(in crate::machine) fn handle_event<S>(
        &mut self,
        event: Event<E>,
        cx: &mut Context<'_, S, E, T>,
    ) {
        match &mut self.hydration {
            Hydration::Holding { held, .. } => {
                held.push(event);
                if held.len() > self.policy.buffer_limit {
                    let discarded = std::mem::take(held);
                    self.handle_overflow(&discarded, cx);
                }
            }
            Hydration::Awaited | Hydration::Over => self.admit(event, cx),
        }
        if self.schedule.has_wish() {
            self.settle(cx);
        }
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
            self.owe_repair();
            if cx.binding.reducer.is_some() {
                self.suspend(cx);
                let floor = self.debt.lost.as_ref().or(self.gate.watermark());
                self.reduced.forget(floor);
            }
            self.end_hydration(cx);
        }
    }

    pub(super) fn end_hydration<S>(&mut self, cx: &mut Context<'_, S, E, T>) {
        let Hydration::Holding { held, .. } = &mut self.hydration else {
            return;
        };
        let held = std::mem::take(held);
        self.hydration = Hydration::Over;
        if cx.link.connection == Connection::Accepted && !cx.link.degraded {
            self.set_status(Status::Connecting, cx);
        } else {
            self.update_status(cx);
        }
        for version in held.iter().filter_map(Event::version) {
            self.gate.retire_if_lower(version);
        }
        for event in held {
            if !self.is_stopped() {
                self.admit(event, cx);
            }
        }
    }

    #[inline]
    fn admit<S>(&mut self, event: Event<E>, cx: &mut Context<'_, S, E, T>) {
        let settings = &cx.binding.rules.settings;
        if let Some(version) = event.version() {
            match self.gate.admit_event(version, &settings.order) {
                Passage::Next => {}
                Passage::First => self.since_sent.new_epoch = true,
                Passage::AfterGap(gap) => self.handle_gap(*gap, cx),
                Passage::Duplicate => {
                    let (name, version) = (event.name().to_owned(), version.clone());
                    return self.report(Diagnostic::Duplicate { name, version }, cx);
                }
                Passage::FormerEpoch => {
                    self.debt.flipped = true;
                    self.schedule.wish(Wish::Paced);
                    let version = version.clone();
                    return self.report(Diagnostic::EpochFlip { version }, cx);
                }
            }
        }
        (self.pushed, self.since_sent.event) = (true, true);
        self.reduce(&event, cx);
        // An event without a version, such as a named heartbeat, proves nothing about the others.
        let is_progress = event.version().is_some() || settings.versionless;
        self.deliver(event, cx);
        if is_progress && !self.reduced.is_suspended() && self.restart_deadman(cx) {
            self.settle(cx);
        }
    }

    #[cold]
    fn handle_gap<S>(&mut self, gap: Gap, cx: &mut Context<'_, S, E, T>) {
        if gap.kind == GapKind::EpochChange {
            self.since_sent.new_epoch = true;
            self.reduced.forget(Some(&gap.to));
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
                .keep(event, self.gate.watermark(), self.policy.buffer_limit);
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
