//! Notices that values and their heartbeat have stopped, on a stream that may well be alive.

use std::time::Duration;

use crate::timeouts::subscription_patience;

/// The vendor's period, which holds until a shorter one is seen.
const USUAL_PERIOD: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct Pulse {
    quiet: Duration,
    since_heartbeat: Option<Duration>,
    /// The longest time between two heartbeats.
    period: Option<Duration>,
}

impl Pulse {
    #[inline]
    pub(super) fn handle_value(&mut self) {
        self.quiet = Duration::ZERO;
    }

    pub(super) fn handle_heartbeat(&mut self) {
        self.quiet = Duration::ZERO;
        let interval = self.since_heartbeat.replace(Duration::ZERO);
        // The two heartbeats of v6 can come together.
        self.period = self.period.max(interval.filter(|i| !i.is_zero()));
    }

    /// Counts a tick of silence, and says whether three heartbeats are missing. A short
    /// `idle_timeout` alone does not make them due sooner.
    pub(super) fn handle_tick(&mut self, tick: Duration, idle_timeout: Duration) -> bool {
        self.quiet += tick;
        self.since_heartbeat = self.since_heartbeat.map(|since| since + tick);
        let period = self.period.map_or(USUAL_PERIOD, |p| p.min(USUAL_PERIOD));
        self.quiet >= subscription_patience(idle_timeout).max(3 * period)
    }
}
