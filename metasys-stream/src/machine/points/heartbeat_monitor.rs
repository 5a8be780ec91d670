//! Notices that values and their heartbeat have stopped, on a stream that may well be alive.

use std::time::Duration;

use crate::timeouts::subscription_timeout;

/// The vendor's period, which holds until a shorter one is seen.
const USUAL_PERIOD: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct HeartbeatMonitor {
    silent_for: Duration,
    since_heartbeat: Option<Duration>,
    /// The longest time between two heartbeats.
    period: Option<Duration>,
}

impl HeartbeatMonitor {
    #[inline]
    pub(super) fn handle_value(&mut self) {
        self.silent_for = Duration::ZERO;
    }

    pub(super) fn handle_heartbeat(&mut self) {
        self.silent_for = Duration::ZERO;
        let interval = self.since_heartbeat.replace(Duration::ZERO);
        // The two heartbeats of v6 can come together.
        self.period = self.period.max(interval.filter(|i| !i.is_zero()));
    }

    /// Counts a tick of silence. Returns whether three heartbeats are missing. A short
    /// `idle_timeout` does not lower that limit.
    pub(super) fn handle_tick(&mut self, tick: Duration, idle_timeout: Duration) -> bool {
        self.silent_for += tick;
        self.since_heartbeat = self.since_heartbeat.map(|since| since + tick);
        let period = self.period.map_or(USUAL_PERIOD, |p| p.min(USUAL_PERIOD));
        self.silent_for >= subscription_timeout(idle_timeout).max(3 * period)
    }
}
