//! Redundant connections to a stream that never replays, as a machine without I/O.
//!
//! [`ResponseStream`](crate::ResponseStream) drives it. Use it directly only for another driver,
//! or a simulation.

mod coverage;
mod expected_copies;
mod heartbeat;
mod merge;
mod recent;
mod schedule;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use self::coverage::Coverage;
use self::heartbeat::HeartbeatMonitor;
use self::merge::{Admission, Merge};
use self::schedule::Schedule;
use crate::{Action, Ending, Moment, Policy, Retry, RetryRules, Timeout};

/// The most lanes that can be held.
pub const MAX_LANES: usize = 8;

/// How far behind the server a connection is taken to be, at most.
///
/// A gap is measured in the times at which bytes arrive, so an event that was lost in it may have
/// left the server up to this long before its start.
pub const IN_FLIGHT: Duration = Duration::from_secs(2);

/// The longest `Retry-After` that is obeyed. It holds back every lane, and events are lost meanwhile.
pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);

/// How the refusals of Mapier's stream are retried.
pub(crate) const RETRY_RULES: RetryRules = RetryRules {
    // A 404 means that the account's Mac connector is away.
    exceptions: &[(&[401], Retry::Never), (&[404], Retry::Always)],
    transient: Retry::Always,
    other: Retry::IfSucceededBefore,
    longest_retry_after: LONGEST_RETRY_AFTER,
};

/// Identifies a connection. The connections of all lanes are numbered in the order of their
/// attempts.
type ConnectionId = u64;

/// Staggers the lanes' connections, drops the copies among their frames, and finds the gaps.
///
/// The driver's contract is that of [`Reconnector`](crate::Reconnector). Lanes are numbered from 0
/// up to [`MAX_LANES`]; pass only numbers that a [`LaneAction::Connect`] has named.
///
/// ```
/// # use mapier_stream::{Moment, Policy, lanes::{LaneAction, Lanes}, sse_wire::Event};
/// let mut lanes = Lanes::new(&Policy::default(), 2, Moment::ZERO, 7);
/// let mut now = Moment::ZERO;
/// for lane in 0..2 {
///     now = lanes.poll_timeout().expect("a lane waits to connect");
///     lanes.handle_timeout(now);
///     assert_eq!(lanes.poll_action(), Some(LaneAction::Connect(lane)));
///     lanes.handle_opened(now, lane);
/// }
/// // Both lanes bring the same frame, and only the first is to be delivered.
/// assert!(lanes.handle_frame(now, 1, Event::new("{}")));
/// assert!(!lanes.handle_frame(now, 0, Event::new("{}")));
/// ```
#[derive(Debug)]
pub struct Lanes {
    schedule: Schedule,
    merge: Merge,
    coverage: Coverage,
    /// `None` where the policy's idle timeout applies.
    heartbeats: Option<HeartbeatMonitor>,
    connections: [ConnectionId; MAX_LANES],
    last_connection: ConnectionId,
    actions: VecDeque<LaneAction>,
}

/// What the driver must do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LaneAction {
    /// Start an attempt on this lane.
    Connect(usize),
    /// Drop this lane's connection, because it timed out.
    Close(usize, Timeout),
    /// Report that no lane is known to have been up in this time.
    Gap(Range<Moment>),
}

impl Lanes {
    /// A machine that will hold `count` lanes, from 1 to [`MAX_LANES`], the first from `now` on.
    pub fn new(policy: &Policy, count: usize, now: Moment, jitter_seed: u64) -> Self {
        Self {
            schedule: Schedule::new(policy, count, now, jitter_seed),
            merge: Merge::new(now),
            coverage: Coverage::default(),
            heartbeats: None,
            connections: [0; MAX_LANES],
            last_connection: 0,
            actions: VecDeque::new(),
        }
    }

    /// Replaces the policy's idle timeout by twice the time between the server's heartbeats, within
    /// 60 s and 150 s. It is 150 s until [`handle_comment`](Self::handle_comment) has shown that time.
    #[must_use]
    pub fn with_fitted_idle_timeout(mut self) -> Self {
        self.heartbeats = Some(HeartbeatMonitor::default());
        self.update_heartbeats(|_| {});
        self
    }

    /// The server accepted the lane's attempt.
    pub fn handle_opened(&mut self, now: Moment, lane: usize) {
        self.schedule.handle_opened(now, lane);
        self.merge.handle_opened(now, lane);
        self.update_heartbeats(|heartbeats| heartbeats.handle_opened(now, lane));
        self.coverage.handle_opened(now, self.connections[lane]);
        self.report_gaps();
    }

    /// The lane carried bytes.
    pub fn handle_bytes(&mut self, now: Moment, lane: usize) {
        self.schedule.handle_bytes(now, lane);
        self.coverage.handle_bytes(now, self.connections[lane]);
    }

    /// The lane's bytes held a comment, which may be a heartbeat.
    pub fn handle_comment(&mut self, now: Moment, lane: usize) {
        self.update_heartbeats(|heartbeats| heartbeats.handle_comment(now, lane));
    }

    /// The driver has not read the lanes for `length`, so what they bring next may be old.
    pub fn handle_pause(&mut self, now: Moment, length: Duration) {
        self.coverage
            .handle_pause(now, length, self.last_connection);
    }

    /// The lane carried a frame. Returns whether to deliver it: `false` for a copy.
    #[inline]
    pub fn handle_frame(&mut self, now: Moment, lane: usize, frame: sse_wire::Event<'_>) -> bool {
        match self.merge.admit(now, lane, frame) {
            Admission::New => {
                self.schedule.handle_event(now, lane);
                true
            }
            Admission::Copy => false,
            Admission::FirstShared { older, younger } => {
                self.coverage.handle_overlap(older, younger);
                false
            }
        }
    }

    /// The lane carried a `retry` hint.
    pub fn handle_retry_hint(&mut self, lane: usize, hint: Duration) {
        self.schedule.handle_retry_hint(lane, hint);
    }

    /// The server has just ended the lane's stream in good order, which shows that it was alive.
    pub fn handle_ended(&mut self, now: Moment, lane: usize) {
        let had_stalled = self
            .schedule
            .behind_since(lane)
            .is_some_and(|since| now - since > IN_FLIGHT);
        if !had_stalled {
            self.coverage
                .handle_orderly_end(now, self.connections[lane]);
        }
        self.handle_closed(now, lane, Ending::Dropped);
    }

    /// The lane's attempt failed, or its connection broke.
    pub fn handle_closed(&mut self, now: Moment, lane: usize, ending: Ending) {
        self.schedule.handle_closed(now, lane, ending);
        self.remove_connection(lane);
    }

    /// Time has passed.
    pub fn handle_timeout(&mut self, now: Moment) {
        while let Some((lane, action)) = self.schedule.take_due(now) {
            match action {
                Action::Connect => {
                    self.last_connection += 1;
                    self.connections[lane] = self.last_connection;
                    self.merge.handle_dialled(now, lane, self.last_connection);
                    self.actions.push_back(LaneAction::Connect(lane));
                }
                Action::Close(timeout) => {
                    self.actions.push_back(LaneAction::Close(lane, timeout));
                    self.remove_connection(lane);
                    if !matches!(timeout, Timeout::Connect(_)) {
                        self.update_heartbeats(HeartbeatMonitor::handle_idle_timeout);
                    }
                }
            }
        }
    }

    /// Takes what the driver must do now.
    pub fn poll_action(&mut self) -> Option<LaneAction> {
        self.actions.pop_front()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Moment> {
        self.schedule.next_due().map(|(due, _)| due)
    }

    /// The least time until this lane's next attempt.
    pub fn retry_in(&self, now: Moment, lane: usize) -> Duration {
        self.schedule.retry_in(now, lane)
    }

    /// When any lane last showed that it was up.
    pub fn last_heard(&self) -> Option<Moment> {
        self.coverage.last_heard()
    }

    /// How many entries the machine holds in all: its memory is proportional to this.
    pub fn footprint(&self) -> usize {
        self.merge.footprint() + self.coverage.footprint()
    }

    /// Updates the heartbeat monitor, if there is one, and applies the idle timeout that results.
    fn update_heartbeats(&mut self, update: impl FnOnce(&mut HeartbeatMonitor)) {
        if let Some(heartbeats) = &mut self.heartbeats {
            update(heartbeats);
            self.schedule.set_idle_timeout(heartbeats.idle_timeout());
        }
    }

    fn remove_connection(&mut self, lane: usize) {
        self.merge.handle_closed(lane);
        self.coverage.handle_closed(self.connections[lane]);
        self.report_gaps();
    }

    fn report_gaps(&mut self) {
        self.actions
            .extend(std::iter::from_fn(|| self.coverage.take_gap()).map(LaneAction::Gap));
    }
}
