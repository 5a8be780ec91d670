//! Fits the idle timeout to the heartbeat that the server is seen to send.

use std::collections::VecDeque;
use std::time::Duration;

use super::{IN_FLIGHT, MAX_LANES};
use crate::Moment;

/// The timeout while the interval is unknown. It allows heartbeats 2 minutes apart, with one of
/// them 30 s late.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(150);
/// The lower bound, so that a quick heartbeat does not turn a brief network stall into a reconnect.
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
        // A comment right after the opening is a greeting. The time from it to the first heartbeat
        // can be any part of the interval.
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

    /// A lane has timed out. The heartbeat may have slowed, so the other lanes get the longest
    /// timeout until the interval is measured again.
    pub(super) fn handle_idle_timeout(&mut self) {
        self.intervals.clear();
    }

    pub(super) fn idle_timeout(&self) -> Duration {
        let interval = self.intervals.iter().max();
        interval.map_or(LONGEST_TIMEOUT, |interval| {
            interval
                .saturating_mul(2)
                .clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT)
        })
    }
}
