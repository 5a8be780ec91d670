//! Decides when to log in and when to refresh. It does no I/O and reads no clock.

use std::time::Duration;

use jiff::Timestamp;
use mapier_stream::{Failures, Moment, Retry};

use crate::retry::{LOGIN_RULES, RetryDelays, should_retry};
use crate::{Error, Failure};

/// Assumed if the expiry cannot be read, or seems past because the clocks disagree.
const UNKNOWN_LIFE: Duration = Duration::from_secs(120);
const MIN_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_CALL: Duration = Duration::from_secs(15);
/// The longest wait between logins. A reconnect may be waiting for the token, and the server
/// buffers events for only 30 s.
const LONGEST_LOGIN_WAIT: Duration = Duration::from_secs(4);
/// The caller of `connect` is waiting, and should hear soon what is wrong.
const MAX_FIRST_TRIES: u32 = 4;

#[derive(Debug)]
pub(crate) struct Session {
    /// The cap on the life that a token is assumed to have, whatever its expiry says.
    longest_life: Duration,
    /// When the token expires, if there is one.
    expires: Option<Moment>,
    due: Moment,
    received_at: Option<Moment>,
    failures: Failures,
    delays: RetryDelays,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Login,
    Refresh,
}

impl Session {
    pub(crate) fn new(longest_life: Duration, jitter_seed: u64) -> Self {
        Self {
            longest_life,
            expires: None,
            due: Moment::ZERO,
            received_at: None,
            failures: Failures::default(),
            delays: RetryDelays::new(jitter_seed),
        }
    }

    /// When the next step is due.
    pub(crate) fn poll_timeout(&self) -> Moment {
        self.due
    }

    /// The next step, and its timeout. That of a refresh leaves time for another try before the
    /// expiry.
    pub(crate) fn step(&self, now: Moment) -> (Step, Duration) {
        match self.expires.filter(|expires| now < *expires) {
            Some(expires) => {
                let limit = ((expires - now) / 2).clamp(Duration::from_secs(1), LONGEST_CALL);
                (Step::Refresh, limit)
            }
            None => (Step::Login, LONGEST_CALL),
        }
    }

    /// A token came. Both times are by the server's clock.
    pub(crate) fn handle_token(&mut self, now: Moment, issued: Timestamp, expires: &str) {
        let life = life(issued, expires).map_or(UNKNOWN_LIFE, |life| life.min(self.longest_life));
        self.expires = Some(now + life);
        self.due = now + (life / 2).max(MIN_PAUSE);
        self.received_at = Some(now);
        self.failures.handle_success();
    }

    /// The server answered 401 to the current token.
    pub(crate) fn handle_rejected(&mut self) {
        if self.expires.take().is_some() {
            self.due = self.received_at.unwrap_or_default() + MIN_PAUSE;
            self.failures.handle_success();
        }
    }

    pub(crate) fn handle_failure(
        &mut self,
        now: Moment,
        step: Step,
        failure: Failure,
    ) -> Result<(), Error> {
        let wait = match (step, failure.status()) {
            (Step::Refresh, Some(401)) => {
                self.handle_rejected();
                return Ok(());
            }
            (Step::Refresh, _) => {
                let left = self.expires.unwrap_or(now) - now;
                let wait = self
                    .delays
                    .handle_failure(&mut self.failures, now, &failure);
                wait.unwrap_or(left).min(left / 2).max(MIN_PAUSE)
            }
            (Step::Login, Some(401)) => return Err(Error::PasswordRefused),
            (Step::Login, _) => {
                self.expires = None;
                self.login_wait(now, &failure)
                    .ok_or(Error::Login(failure))?
            }
        };
        self.due = now + wait;
        Ok(())
    }

    fn login_wait(&mut self, now: Moment, failure: &Failure) -> Option<Duration> {
        let is_retried = should_retry(&LOGIN_RULES, &mut self.failures, now, failure);
        let count = self.failures.count();
        if !self.failures.has_succeeded() {
            let is_retried = is_retried && !failure.is_certificate() && count < MAX_FIRST_TRIES;
            return is_retried.then(|| self.delays.delay(count, failure));
        }
        // The URL has worked before, so a failure that is retried without a limit, or that has no
        // status, is a server that is down or restarting.
        match failure.status().map(|status| LOGIN_RULES.rule(status)) {
            None | Some(Retry::Always | Retry::IfSucceededBefore) => {
                Some(self.delays.backoff(count).min(LONGEST_LOGIN_WAIT))
            }
            Some(_) => is_retried.then(|| self.delays.delay(count, failure)),
        }
    }
}

fn life(issued: Timestamp, expires: &str) -> Option<Duration> {
    let (expires, longest) = match expires.parse::<Timestamp>() {
        Ok(expires) => (expires, Duration::MAX),
        // A time without an offset may be local, so it can only shorten the assumed life.
        Err(_) => (format!("{expires}Z").parse().ok()?, UNKNOWN_LIFE),
    };
    let life = Duration::try_from(expires.duration_since(issued)).ok()?;
    Some(life.min(longest))
}

#[cfg(test)]
mod tests;
