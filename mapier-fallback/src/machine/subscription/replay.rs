//! Keeps a snapshot from overtaking events that a trusted replay is about to deliver.

use std::time::Duration;

use super::{Context, Hydration, SubscriptionMachine};
use crate::Version;
use crate::machine::Moment;
use crate::machine::connection::ConnectionState;
use crate::machine::schedule::Urgency;

/// How long an open stream gets to begin its replay. Each replayed event restarts the deadman.
pub(in crate::machine) const REPLAY_GRACE: Duration = Duration::from_secs(2);

/// A version that a snapshot has shown and the stream has yet to deliver.
#[derive(Debug)]
pub(super) struct PendingReplay {
    version: Version,
    /// From then on a snapshot is used if the stream is open.
    grace_ends: Moment,
    /// From then on a snapshot is used in any case.
    deadline: Moment,
}

impl<E: Clone, T> SubscriptionMachine<E, T> {
    /// Whether to discard a snapshot at `version`, so that the stream can deliver the events up to it.
    pub(super) fn defers_to_replay<S>(
        &mut self,
        version: &Version,
        cx: &mut Context<'_, S, E, T>,
    ) -> bool {
        let earlier = self.pending_replay.take();
        if !self.can_await_replay(cx) || !self.is_behind(version, cx) {
            return false;
        }
        let pending = match earlier {
            Some(earlier) if self.is_behind(&earlier.version, cx) => earlier,
            _ => {
                cx.outputs.wants_replay = true;
                Box::new(PendingReplay {
                    version: version.clone(),
                    grace_ends: cx.now + REPLAY_GRACE,
                    deadline: cx.now + self.policy.replay_wait,
                })
            }
        };
        self.pending_replay = Some(pending).filter(|pending| cx.now < pending.due(cx));
        self.pending_replay.is_some()
    }

    /// Gives a new connection time to replay.
    pub(super) fn restart_replay_grace<S>(&mut self, cx: &Context<'_, S, E, T>) {
        let grace_ends = cx.now + REPLAY_GRACE;
        self.schedule.postpone_deadman(grace_ends);
        if let Some(pending) = &mut self.pending_replay {
            pending.grace_ends = grace_ends;
        }
    }

    /// Schedules the poll whose snapshot is used if the replay has not come.
    pub(super) fn schedule_poll_after_replay<S>(&mut self, cx: &Context<'_, S, E, T>) {
        match &self.pending_replay {
            Some(pending) if !self.is_behind(&pending.version, cx) => self.pending_replay = None,
            Some(_) if cx.connection.degraded => self.schedule.request_poll(Urgency::Throttled),
            Some(pending) => self.schedule.advance_deadman(pending.due(cx)),
            None => {}
        }
    }

    /// A loss that is already known, such as an unreadable frame, needs the snapshot at once.
    fn can_await_replay<S>(&self, cx: &Context<'_, S, E, T>) -> bool {
        cx.binding.rules.settings.trusts_replay
            && matches!(self.hydration, Hydration::Done)
            && !cx.connection.degraded
            && !self.losses.needs_repair
            && !self.reduced.is_suspended()
    }

    fn is_behind<S>(&self, version: &Version, cx: &Context<'_, S, E, T>) -> bool {
        let order = &cx.binding.rules.settings.order;
        self.gate.watermark().is_some_and(|watermark| {
            !version.is_in_another_epoch_than(watermark)
                && order.compare(version, watermark).is_gt()
        })
    }
}

impl PendingReplay {
    /// When the wait for the replay ends.
    fn due<S, E, T>(&self, cx: &Context<'_, S, E, T>) -> Moment {
        match cx.connection.state {
            ConnectionState::Open => self.grace_ends.min(self.deadline),
            ConnectionState::Untried | ConnectionState::Down => self.deadline,
        }
    }
}
