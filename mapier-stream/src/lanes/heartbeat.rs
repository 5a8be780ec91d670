//! Fits the idle timeout to the heartbeat that the server is seen to send.

use std::collections::VecDeque;
use std::time::Duration;

use super::{IN_FLIGHT, MAX_LANES};
use crate::Moment;

/// The timeout while the cadence is unknown: heartbeats 2 minutes apart, and one of them 30 s late.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(150);
/// However quick the heartbeat, a hiccup of the network is no reason to reconnect.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);
/// The longest of this many intervals counts, since heartbeats that were held up arrive in a bunch.
const INTERVALS_KEPT: usize = 16;

/// Measures from one comment to the next on the same connection. Events do not count: a busy
/// stream says nothing about how long a quiet one is silent.
#[derive(Debug, Default)]
pub(super) struct HeartbeatMonitor {
    connections: [Connection; MAX_LANES],
    intervals: VecDeque<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Connection {
    opened: Moment,
    last_heartbeat: Option<Moment>,
}

impl HeartbeatMonitor {
    pub(super) fn handle_opened(&mut self, now: Moment, lane: usize) {
        self.connections[lane] = Connection {
            opened: now,
            last_heartbeat: None,
        };
    }

    pub(super) fn handle_comment(&mut self, now: Moment, lane: usize) {
        let connection = &mut self.connections[lane];
        // A greeting is no heartbeat: where all connections share one timer, the first may follow at once.
        if now - connection.opened <= IN_FLIGHT {
            return;
        }
        let previous = connection.last_heartbeat.replace(now);
        // The lines of one comment arrive together.
        if let Some(previous) = previous.filter(|&previous| now - previous >= SHORTEST_INTERVAL) {
            self.intervals.truncate(INTERVALS_KEPT - 1);
            self.intervals.push_front(now - previous);
        }
    }

    /// A lane has timed out. The cadence may have slowed, so the other lanes get the longest
    /// timeout, in which to show that they are alive.
    pub(super) fn handle_idle_timeout(&mut self) {
        self.intervals.clear();
    }

    pub(super) fn idle_timeout(&self) -> Duration {
        let cadence = self.intervals.iter().max();
        cadence.map_or(LONGEST_TIMEOUT, |cadence| {
            cadence
                .saturating_mul(2)
                .clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT)
        })
    }
}
