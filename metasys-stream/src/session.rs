//! Decides when to log in and when to refresh. It does no I/O and reads no clock.

use std::time::Duration;

use jiff::Timestamp;
use mapier_stream::Moment;

use crate::retry::{Retries, Tries};
use crate::{Error, Failure};

/// The vendor's cap on a token's life.
const LONGEST_LIFE: Duration = Duration::from_secs(5 * 60 * 60);
/// Assumed if the expiry cannot be read, or seems past because the clocks disagree.
const UNKNOWN_LIFE: Duration = Duration::from_secs(120);
const LEAST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_CALL: Duration = Duration::from_secs(15);
/// A stream may be waiting for a login, and the server keeps its events for only 30 s.
const LONGEST_LOGIN_WAIT: Duration = Duration::from_secs(4);
/// The caller of `connect` is waiting, and should hear soon what is wrong.
const MAX_FIRST_TRIES: u32 = 4;

#[derive(Debug)]
pub(crate) struct Session {
    /// When the token expires, if there is one.
    expires: Option<Moment>,
    due: Moment,
    granted_at: Option<Moment>,
    tries: Tries,
    retries: Retries,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Login,
    Refresh,
}

impl Session {
    pub(crate) fn new(jitter_seed: u64) -> Self {
        Self {
            expires: None,
            due: Moment::ZERO,
            granted_at: None,
            tries: Tries::default(),
            retries: Retries::new(jitter_seed),
        }
    }

    /// When the next step is due.
    pub(crate) fn poll_timeout(&self) -> Moment {
        self.due
    }

    /// The next step, and how long it may take. A refresh leaves time for another.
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
        let life = life(issued, expires).unwrap_or(UNKNOWN_LIFE);
        self.expires = Some(now + life);
        self.due = now + (life / 2).max(LEAST_PAUSE);
        self.granted_at = Some(now);
        self.tries = Tries::default();
    }

    /// The server answered 401 to the current token.
    pub(crate) fn handle_rejected(&mut self) {
        if self.expires.take().is_some() {
            self.due = self.granted_at.unwrap_or_default() + LEAST_PAUSE;
            self.tries = Tries::default();
        }
    }

    pub(crate) fn handle_failure(
        &mut self,
        now: Moment,
        step: Step,
        failure: Failure,
    ) -> Result<(), Error> {
        self.tries.count(failure.status());
        let wait = match (step, failure.status()) {
            (Step::Refresh, Some(401)) => {
                self.handle_rejected();
                return Ok(());
            }
            (Step::Refresh, _) => {
                let left = self.expires.unwrap_or(now) - now;
                let wait = self.retries.after(&failure, self.tries);
                wait.unwrap_or(left).min(left / 2).max(LEAST_PAUSE)
            }
            (Step::Login, Some(401)) => return Err(Error::PasswordRefused),
            (Step::Login, _) => {
                self.expires = None;
                self.login_wait(&failure).ok_or(Error::Login(failure))?
            }
        };
        self.due = now + wait;
        Ok(())
    }

    fn login_wait(&mut self, failure: &Failure) -> Option<Duration> {
        if self.granted_at.is_none() {
            let wait = self.retries.after(failure, self.tries);
            return wait.filter(|_| !failure.is_certificate() && self.tries.all < MAX_FIRST_TRIES);
        }
        match failure.status() {
            // The URL has worked before, so these are a server that is down or restarting.
            None | Some(404 | 408 | 500..) => {
                Some(self.retries.wait(self.tries).min(LONGEST_LOGIN_WAIT))
            }
            Some(_) => self.retries.after(failure, self.tries),
        }
    }
}

fn life(issued: Timestamp, expires: &str) -> Option<Duration> {
    let (expires, longest) = match expires.parse::<Timestamp>() {
        Ok(expires) => (expires, LONGEST_LIFE),
        // A time without an offset may be local, so it can only shorten the assumed life.
        Err(_) => (format!("{expires}Z").parse().ok()?, UNKNOWN_LIFE),
    };
    let life = Duration::try_from(expires.duration_since(issued)).ok()?;
    Some(life.min(longest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment::new(Duration::from_secs(seconds))
    }

    fn status(status: u16) -> Failure {
        Failure::from_status(status, "", None)
    }

    fn logged_in(life: i64) -> Session {
        let mut session = Session::new(1);
        let expires = Timestamp::from_second(life).unwrap().to_string();
        session.handle_token(at(0), Timestamp::UNIX_EPOCH, &expires);
        session
    }

    /// Fails every step until the session gives up, and returns the steps with their times.
    fn fail_with(session: &mut Session, code: u16, most: usize) -> Vec<(Moment, Step)> {
        let mut steps = Vec::new();
        while steps.len() < most {
            let now = session.poll_timeout();
            let (step, _) = session.step(now);
            steps.push((now, step));
            if session.handle_failure(now, step, status(code)).is_err() {
                break;
            }
        }
        steps
    }

    #[test]
    fn a_token_is_refreshed_at_half_life() {
        let session = logged_in(1800);
        assert_eq!(session.poll_timeout(), at(900));
        assert_eq!(session.step(at(900)).0, Step::Refresh);
    }

    #[test]
    fn an_expiry_that_seems_past_or_far_off_causes_neither_a_loop_nor_a_lapse() {
        assert_eq!(logged_in(-3600).poll_timeout(), at(60));
        assert_eq!(logged_in(100_000_000).poll_timeout(), at(9000));
    }

    #[test]
    fn an_expiry_without_an_offset_is_believed_only_if_it_is_soon() {
        for (expires, refresh) in [
            ("1970-01-01T00:30:00.0000000Z", 900),
            ("1969-12-31T19:30:00-05:00", 900),
            ("1970-01-01T00:00:08", 4),
            ("1970-01-01T02:30:00", 60),
            ("/Date(1800000)/", 60),
        ] {
            let mut session = Session::new(1);
            session.handle_token(at(0), Timestamp::UNIX_EPOCH, expires);
            assert_eq!(session.poll_timeout(), at(refresh), "{expires}");
        }
    }

    #[test]
    fn a_failing_refresh_is_repeated_until_the_expiry_and_then_a_login_for_ever() {
        let steps = fail_with(&mut logged_in(8), 503, 100);
        assert_eq!(steps.len(), 100);
        assert!(steps.iter().filter(|s| s.1 == Step::Refresh).count() >= 3);
        for pair in steps.windows(2) {
            assert_eq!(pair[1].1 == Step::Login, pair[1].0 >= at(8));
            assert!((LEAST_PAUSE..=LONGEST_LOGIN_WAIT).contains(&(pair[1].0 - pair[0].0)));
        }
    }

    #[test]
    fn a_rejected_refresh_leads_to_one_login_and_a_refused_password_to_none() {
        let steps = fail_with(&mut logged_in(1800), 401, 100);
        let steps: Vec<_> = steps.iter().map(|s| s.1).collect();
        assert_eq!(steps, [Step::Refresh, Step::Login]);
        assert_eq!(fail_with(&mut Session::new(1), 401, 100).len(), 1);
    }

    #[test]
    fn a_forbidden_login_is_tried_past_the_throttling_window_and_no_further() {
        for code in [403, 429] {
            let mut session = logged_in(1800);
            session.handle_rejected();
            let steps = fail_with(&mut session, code, 100);
            assert_eq!(steps.len(), 8);
            assert!(steps[7].0 > at(60));
        }
    }
}
