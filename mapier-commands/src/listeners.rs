//! Who keeps lanes open for an account. No I/O and no clock.
//!
//! Mapier's rate limit counts connections, so workers do not each open their own. An account has two
//! places, held by lease. Their holders keep lanes open and write what they hear to the ledger, and
//! the other workers rely on them.

use std::time::Duration;

use crate::record::WorkerId;
use crate::stamp::Stamp;

/// How often a worker renews its leases.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a worker that is killed or frozen keeps its place and its commands.
pub(crate) const LEASE: Duration = Duration::from_secs(3);
/// How long a listener must have held its place before others rely on it. By then it has both its
/// lanes, and is unlikely to be a short-lived process.
const MIN_LISTENER_AGE: Duration = Duration::from_secs(10);
pub(crate) const PLACES: [i64; 2] = [1, 2];

/// The holder of one place, as the ledger has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Listener {
    pub(crate) worker: WorkerId,
    pub(crate) since: Stamp,
    /// All that it heard before this time is in the ledger. Its lease runs from here.
    pub(crate) heard_until: Stamp,
    pub(crate) has_lane: bool,
    pub(crate) is_leaving: bool,
}

impl Listener {
    pub(crate) fn is_live(&self, now: Stamp) -> bool {
        self.heard_until.age(now) < LEASE
    }

    fn is_hearing(&self, now: Stamp) -> bool {
        self.is_live(now) && self.has_lane
    }

    fn is_reliable(&self, now: Stamp) -> bool {
        self.is_hearing(now) && !self.is_leaving && self.since.age(now) >= MIN_LISTENER_AGE
    }
}

/// The listeners, as one worker last read them.
pub(crate) struct Listeners {
    me: WorkerId,
    holders: Vec<Listener>,
}

impl Listeners {
    pub(crate) fn new(me: WorkerId, holders: Vec<Listener>) -> Self {
        Self { me, holders }
    }

    pub(crate) fn holds_place(&self) -> bool {
        self.holders.iter().any(|holder| holder.worker == self.me)
    }

    pub(crate) fn has_place_to_take(&self, now: Stamp) -> bool {
        let kept = |holder: &&Listener| holder.is_live(now) && !holder.is_leaving;
        !self.holds_place() && self.holders.iter().filter(kept).count() < PLACES.len()
    }

    /// Whether this worker can do without lanes of its own.
    pub(crate) fn can_rely(&self, now: Stamp) -> bool {
        self.others().any(|holder| holder.is_reliable(now))
    }

    /// Whether another worker hears the stream now, though it may not for long.
    pub(crate) fn is_another_hearing(&self, now: Stamp) -> bool {
        self.others().any(|holder| holder.is_hearing(now))
    }

    fn others(&self) -> impl Iterator<Item = &Listener> {
        self.holders
            .iter()
            .filter(|holder| holder.worker != self.me)
    }
}

#[cfg(test)]
mod tests;
