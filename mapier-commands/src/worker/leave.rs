//! A worker's end: it finishes its commands, hands its place over, and writes out what it has heard.

use std::time::Duration;

use mapier_stream::Moment;

use super::{Now, Worker};
use crate::database::Script;
use crate::tracker::Phase;
use crate::{LedgerError, Reason};

/// How long a listener keeps its lanes for workers that rely on them, until they have their own.
const HANDOVER: Duration = Duration::from_secs(5);
/// After this, a ledger that takes nothing no longer keeps the worker.
const LAST_STEPS: Duration = Duration::from_secs(15);

pub(super) struct Leaving {
    since: Moment,
    was_listener: bool,
    /// Set when the ledger's patience has ended.
    pub(super) error: Option<LedgerError>,
}

impl Worker {
    /// Takes the next step toward leaving, between two rounds. Gives a result once the worker has left.
    pub(super) async fn leave_if_done(&mut self, now: Now) -> Option<Result<(), LedgerError>> {
        match self.commands.conditions().phase {
            Phase::Running => return None,
            Phase::Draining | Phase::Interrupted => {
                if self.commands.is_idle() && *self.link.deliveries.borrow() == 0 {
                    self.link.advance(Phase::Stopped(Reason::ShutDown));
                }
                return None;
            }
            Phase::Stopped(_) => {}
        }
        let leaving = self.leaving.get_or_insert_with(|| {
            self.presence.begin_to_leave();
            self.schedule.poll_now(now);
            Leaving {
                since: now.moment,
                was_listener: self.presence.holds_place(),
                error: None,
            }
        });
        if let Some(error) = leaving.error.take() {
            return Some(Err(error));
        }
        let waited = now.moment - leaving.since;
        let is_handed_over =
            !leaving.was_listener || self.presence.may_close_lanes() || waited >= HANDOVER;
        // The lanes stay open for the replies that are still to come, whose settlements may be quick.
        let has_posts = !self.posts.is_empty() || !self.committed_posts.is_empty();
        if self.lanes.is_open() && is_handed_over && !has_posts {
            self.close_lanes(now);
        }
        let is_written_out =
            !self.lanes.is_open() && self.commands.is_idle() && self.inbound.is_empty();
        if !is_written_out && waited < LAST_STEPS {
            return None;
        }
        self.presence.handle_lanes_closed(now);
        self.presence
            .handle_lost_events(self.inbound.stored_until(now));
        let mut script = Script::default();
        self.presence
            .write_farewell(&mut script, now, &self.commands.pacer().pace());
        self.upkeep.write_farewell(&mut script, now);
        self.commands.write_farewell(&mut script);
        script.scrub();
        Some(self.link.database.run(&script).await.map(drop))
    }
}
