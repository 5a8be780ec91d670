//! A circuit breaker: while the line or the API fails, only one probe goes at a time.

use std::sync::Arc;
use std::time::Duration;

use super::{Allowance, SETTLEMENT_LIMIT};
use crate::stamp::Stamp;

/// Sending pauses after this many POSTs have failed in a row. One or two may be accidents.
const FAILED_POSTS: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A pause ends by itself if nobody has had a probe to send for this long.
const IDLE_PAUSE_LIMIT: Duration = Duration::from_secs(120);

/// The breaker's state, which the workers of an account share. The newest change wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PauseState {
    pub(crate) pause: Option<Pause>,
    pub(crate) changed_at: Stamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pause {
    pub(crate) cause: Arc<str>,
    /// Whether only a settlement can end it. A `202` shows that the API works, not the line.
    pub(crate) is_of_line: bool,
    pub(crate) probes: u32,
    /// The time from the last change to the next probe.
    pub(crate) wait: Duration,
}

#[derive(Default)]
pub(crate) struct Breaker {
    state: PauseState,
    /// Numbers the runs of failed POSTs: each answer from Mapier starts a new one.
    streak: u64,
    failed_posts: u32,
    failed_commands: u32,
}

impl Breaker {
    pub(super) fn state(&self) -> &PauseState {
        &self.state
    }

    pub(super) fn pause(&self) -> Option<&Pause> {
        self.state.pause.as_ref()
    }

    pub(super) fn wait_left(&self, now: Stamp) -> Option<Duration> {
        Some(self.state.changed_at.left_of(self.pause()?.wait, now))
    }

    /// Cuts what is `wanted` down to one probe during a pause.
    ///
    /// A resend is the preferred probe, because its command is already in doubt and a failure costs
    /// nothing more. But the fault may lie in that command and not in the API. So a new command is
    /// tried at once if only one has failed, and otherwise as the fifth, ninth, seventeenth probe,
    /// and so on.
    pub(super) fn restrict(&self, now: Stamp, wanted: Allowance, has_doubts: bool) -> Allowance {
        let Some(pause) = self.pause() else {
            return wanted;
        };
        let is_due = self.wait_left(now) == Some(Duration::ZERO);
        let is_one_command = !pause.is_of_line && has_doubts && self.failed_commands == 1;
        let is_turn_of_new = !has_doubts || (pause.probes >= 4 && pause.probes.is_power_of_two());
        let sends_new = wanted.first_attempts > 0 && (is_one_command || (is_due && is_turn_of_new));
        Allowance {
            resends: usize::from(is_due && !sends_new).min(wanted.resends),
            first_attempts: usize::from(sends_new),
        }
    }

    /// Returns whether the attempt that starts now is a probe.
    pub(super) fn start_probe(&mut self, now: Stamp, is_resend: bool) -> bool {
        let Some(pause) = &mut self.state.pause else {
            return false;
        };
        // The next probe waits for this one's end, or for this time if its worker dies.
        (pause.probes, pause.wait, self.state.changed_at) =
            (pause.probes + 1, SETTLEMENT_LIMIT, now);
        // A new command counts as failed from its start, so that a second one does not follow at
        // once.
        self.failed_commands += u32::from(!is_resend && self.failed_commands > 0);
        true
    }

    /// Schedules the next probe. A probe that succeeded has already ended the pause.
    pub(super) fn end_probe(&mut self, now: Stamp) {
        if let Some(pause) = &mut self.state.pause {
            pause.wait = (FIRST_WAIT * (1 << pause.probes.min(5))).min(LONGEST_WAIT);
            self.state.changed_at = now;
        }
    }

    pub(super) fn probe_at_once(&mut self) {
        if let Some(pause) = &mut self.state.pause {
            pause.wait = Duration::ZERO;
        }
    }

    /// `failed_in` is the streak in which this command first failed. If others have succeeded since,
    /// the fault is its own, and does not count against the account.
    pub(super) fn handle_failed_post(
        &mut self,
        now: Stamp,
        failed_in: &mut Option<u64>,
        cause: &str,
    ) {
        self.failed_commands += u32::from(failed_in.is_none());
        if *failed_in.get_or_insert(self.streak) == self.streak {
            self.failed_posts += 1;
        }
        if self.failed_posts >= FAILED_POSTS {
            self.trip(now, &format!("Mapier's API is failing: {cause}"), false);
        }
    }

    pub(super) fn handle_failed_line(&mut self, now: Stamp, cause: &str) {
        self.trip(now, cause, true);
    }

    /// Mapier has answered a POST, or the line has sent a command. Returns whether that has ended a
    /// pause which lasted long enough to be probed.
    pub(super) fn handle_success(&mut self, now: Stamp, is_of_line: bool) -> bool {
        if !is_of_line {
            (self.streak, self.failed_posts, self.failed_commands) = (self.streak + 1, 0, 0);
        }
        let ended = self
            .state
            .pause
            .take_if(|pause| pause.is_of_line == is_of_line);
        if ended.is_some() {
            self.state.changed_at = now;
        }
        ended.is_some_and(|pause| pause.probes > 0)
    }

    pub(super) fn handle_timeout(&mut self, now: Stamp) {
        let idle = self.state.changed_at.age(now);
        if self
            .state
            .pause
            .take_if(|pause| idle > pause.wait + IDLE_PAUSE_LIMIT)
            .is_some()
        {
            (self.state.changed_at, self.failed_posts) = (now, 0);
        }
    }

    pub(super) fn merge(&mut self, now: Stamp, shared: &PauseState) {
        if shared.changed_at.supersedes(self.state.changed_at, now) {
            self.state.clone_from(shared);
            if shared.pause.is_none() {
                self.failed_posts = 0;
            }
        }
    }

    fn trip(&mut self, now: Stamp, cause: &str, is_of_line: bool) {
        if self.state.pause.is_none() {
            let pause = Pause {
                cause: cause.into(),
                is_of_line,
                probes: 0,
                wait: FIRST_WAIT,
            };
            (self.state.pause, self.state.changed_at) = (Some(pause), now);
        }
    }
}
