//! Shutting a worker down: it finishes its commands, hands its listener place over, and stores what
//! it has received.

use std::time::Duration;

use mapier_stream::Moment;

use super::{Now, Worker};
use crate::database::Script;
use crate::tracker::Phase;
use crate::{LedgerError, Reason};

/// How long a listener keeps its lanes for workers that rely on them, until they have their own.
const HANDOVER: Duration = Duration::from_secs(5);
/// After this long the worker stops, even if it could not write everything.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Shutdown {
    since: Moment,
    was_listener: bool,
    /// Set when the ledger's patience has ended.
    pub(super) error: Option<LedgerError>,
}

impl Worker {
    /// Takes the next step of the shutdown, between two rounds. Returns a result once the worker
    /// has stopped.
    pub(super) async fn advance_shutdown(&mut self, now: Now) -> Option<Result<(), LedgerError>> {
        match self.commands.conditions().phase {
            Phase::Running => return None,
            Phase::Draining | Phase::Interrupted => {
                if self.commands.is_idle() && *self.shared.deliveries.borrow() == 0 {
                    self.shared.advance(Phase::Stopped(Reason::ShutDown));
                }
                return None;
            }
            Phase::Stopped(_) => {}
        }
        let shutdown = self.shutdown.get_or_insert_with(|| {
            self.membership.begin_shutdown();
            self.schedule.poll_now(now);
            Shutdown {
                since: now.moment,
                was_listener: self.membership.holds_place(),
                error: None,
            }
        });
        if let Some(error) = shutdown.error.take() {
            return Some(Err(error));
        }
        let waited = now.moment - shutdown.since;
        let is_handed_over =
            !shutdown.was_listener || self.membership.may_close_lanes() || waited >= HANDOVER;
        // The lanes stay open for the replies that are still to come, whose settlements may be quick.
        if self.lanes.is_open() && is_handed_over && self.posts.is_empty() {
            self.close_lanes(now);
        }
        let is_written_out =
            !self.lanes.is_open() && self.commands.is_idle() && self.inbound.is_empty();
        if !is_written_out && waited < SHUTDOWN_TIMEOUT {
            return None;
        }
        self.membership.handle_lanes_closed(now);
        self.membership
            .handle_lost_events(self.inbound.stored_until(now));
        let mut script = Script::default();
        self.membership
            .write_shutdown(&mut script, now, &self.commands.pacer().pace());
        self.maintenance.write_shutdown(&mut script, now);
        self.commands.write_shutdown(&mut script);
        script.scrub();
        Some(self.shared.database.run(&script).await.map(drop))
    }
}
