//! What a subscription does with the answer to a poll.

use super::{Context, Hydration, SubscriptionMachine};
use crate::machine::schedule::{PollOutcome, PollStage, Urgency};
use crate::machine::version_gate::SnapshotOrder;
use crate::{Diagnostic, InvalidVersion, Origin, Version};

/// How often in a row a versionless snapshot that an event overtook is fetched again.
const MAX_REFETCHES: u8 = 3;

/// What a snapshot achieved.
#[derive(Debug, Clone, Copy)]
struct SnapshotEffect {
    delivered: bool,
    /// It includes every event that has been delivered.
    is_current: bool,
    /// It includes every event that arrived and was not delivered.
    covers_lost: bool,
}

impl<E: Clone, T> SubscriptionMachine<E, T> {
    /// `None` is a successful answer with no body. `size` is the body's, in bytes.
    pub(in crate::machine) fn handle_snapshot<S>(
        &mut self,
        snapshot: Option<S>,
        size: usize,
        cx: &mut Context<'_, S, E, T>,
    ) {
        self.schedule.stage = PollStage::Idle;
        let was_asked_again = self.schedule.is_poll_requested();
        let effect = match snapshot {
            Some(snapshot) => self.process_snapshot(snapshot, size, cx),
            None => SnapshotEffect {
                delivered: false,
                is_current: true,
                covers_lost: true,
            },
        };
        if self.is_stopped() {
            return;
        }
        let epochs_disagreed = std::mem::take(&mut self.losses.epochs_disagreed);
        let covers_losses = effect.covers_lost && !self.since_sent.loss;
        let still_needs_repair = if covers_losses && effect.is_current {
            self.clear_losses(cx);
            false
        } else {
            self.losses.needs_repair || self.reduced.is_suspended()
        };
        let outcome = PollOutcome {
            delivered: effect.delivered,
            was_insufficient: epochs_disagreed || (still_needs_repair && !was_asked_again),
        };
        let random = cx.outputs.random.f64();
        self.schedule
            .handle_answered(cx.now, &self.policy, outcome, random);
        self.restart_deadman(cx);
        self.schedule_poll_after_replay(cx);
        if !self.reduced.is_suspended() {
            self.reduced.clear_replay_buffer(self.gate.watermark());
        }
        if covers_losses {
            self.end_hydration(cx);
        } else if let Hydration::Holding {
            unusable_snapshots, ..
        } = &mut self.hydration
        {
            *unusable_snapshots += 1;
            self.abandon_hydration_after_failures(cx);
        }
    }

    fn process_snapshot<S>(
        &mut self,
        snapshot: S,
        size: usize,
        cx: &mut Context<'_, S, E, T>,
    ) -> SnapshotEffect {
        let order = &cx.binding.rules.settings.order;
        let version = self.read_version(&snapshot, cx);
        let position = match &version {
            Some(version) if self.defers_to_replay(version, cx) => SnapshotOrder::Deferred,
            Some(version) => self
                .gate
                .admit_snapshot(version, order, self.since_sent.new_epoch),
            None if self.should_refetch(cx) => SnapshotOrder::Outdated,
            None => SnapshotOrder::Newer,
        };
        let covers_lost = version.as_ref().zip(self.losses.highest_version.as_ref());
        let covers_lost = covers_lost.is_none_or(|(version, lost)| {
            version.is_in_another_epoch_than(lost) || order.compare(version, lost).is_ge()
        });
        if let (SnapshotOrder::Returned { .. }, Some(version)) = (position, version.clone()) {
            self.losses.epochs_disagreed = true;
            self.report(Diagnostic::EpochFlip { version }, cx);
        }
        let delivered = match position {
            SnapshotOrder::Newer | SnapshotOrder::Returned { seen: false } => {
                self.use_snapshot(snapshot, size, version.as_ref(), Origin::Poll, cx)
            }
            SnapshotOrder::Returned { seen: true } => {
                self.losses.needs_repair = true;
                self.use_snapshot(snapshot, size, version.as_ref(), Origin::Repair, cx)
            }
            SnapshotOrder::Current
                if self.has_events_since_snapshot || self.reduced.is_suspended() =>
            {
                self.use_snapshot(snapshot, size, version.as_ref(), Origin::Repair, cx)
            }
            SnapshotOrder::Current
            | SnapshotOrder::Older
            | SnapshotOrder::Outdated
            | SnapshotOrder::Deferred => {
                self.report(Diagnostic::StaleSnapshot, cx);
                match (position, &version) {
                    (SnapshotOrder::Older, Some(version)) => {
                        self.report_if_behind(version, cx);
                        if covers_lost && !self.since_sent.loss {
                            self.replay_on(&snapshot, version, cx);
                        }
                    }
                    (SnapshotOrder::Outdated, _) => self.schedule.request_poll(Urgency::Throttled),
                    _ => {}
                }
                false
            }
        };
        SnapshotEffect {
            delivered,
            is_current: !matches!(position, SnapshotOrder::Older | SnapshotOrder::Outdated),
            covers_lost,
        }
    }

    fn read_version<S>(&self, snapshot: &S, cx: &mut Context<'_, S, E, T>) -> Option<Version> {
        let read = cx.binding.rules.snapshot_version.as_ref()?;
        let origin = Origin::Poll;
        read(snapshot)
            .and_then(|version| version.ok_or_else(InvalidVersion::missing))
            .map_err(|error| self.report(Diagnostic::InvalidVersion { origin, error }, cx))
            .ok()
    }

    fn report_if_behind<S>(&self, version: &Version, cx: &mut Context<'_, S, E, T>) {
        if let Some(watermark) = self.gate.watermark().filter(|_| !self.since_sent.event) {
            let (version, watermark) = (version.clone(), watermark.clone());
            self.report(Diagnostic::SnapshotBehind { version, watermark }, cx);
        }
    }

    fn should_refetch<S>(&mut self, cx: &Context<'_, S, E, T>) -> bool {
        let overtaken = cx.binding.rules.settings.versionless && self.since_sent.event;
        let refetch = overtaken && self.refetches < MAX_REFETCHES;
        self.refetches = if refetch { self.refetches + 1 } else { 0 };
        refetch
    }

    /// Rebuilds the state and delivers the snapshot's events. Returns whether there were any.
    fn use_snapshot<S>(
        &mut self,
        snapshot: S,
        size: usize,
        version: Option<&Version>,
        origin: Origin,
        cx: &mut Context<'_, S, E, T>,
    ) -> bool {
        let binding = cx.binding;
        self.has_events_since_snapshot = false;
        if let Some(reducer) = &binding.reducer {
            self.replace_state((reducer.init)(&snapshot), cx);
        }
        let skipped_version =
            std::mem::take(&mut self.gate.skipped_version) && binding.rules.settings.repairs_leaps;
        // If nothing was lost, the subscriber has already seen this version, and only a terminal
        // event can be new.
        let only_terminal =
            origin == Origin::Repair && !self.losses.needs_repair && !skipped_version;
        let events = binding.rules.to_events.as_ref().map(|make| make(snapshot));
        let events = events.unwrap_or_default();
        let size_of_each = size / events.len().max(1);
        let mut delivered = false;
        for mut event in events {
            if !self.is_stopped() && (!only_terminal || binding.is_terminal(event.name())) {
                (event.origin, event.version) = (origin, version.cloned());
                event.set_size(size_of_each);
                self.deliver(event, cx);
                delivered = true;
            }
        }
        delivered
    }

    /// Rebuilds the state from a snapshot that is older than the watermark, if the buffered events
    /// cover the difference.
    fn replay_on<S>(&mut self, snapshot: &S, version: &Version, cx: &mut Context<'_, S, E, T>) {
        let binding = cx.binding;
        let Some(reducer) = &binding.reducer else {
            return;
        };
        let order = &binding.rules.settings.order;
        match self.reduced.replay(reducer, snapshot, version, order) {
            Ok(Some(state)) => self.replace_state(state, cx),
            Ok(None) => {}
            Err(error) => self.handle_reducer_failure(error, cx),
        }
    }

    fn replace_state<S>(&mut self, state: T, cx: &mut Context<'_, S, E, T>) {
        if self.reduced.replace(state) {
            self.report(Diagnostic::StateRepaired, cx);
        }
        self.mark_state_changed(cx);
    }
}
