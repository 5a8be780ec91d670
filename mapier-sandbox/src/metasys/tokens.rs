//! Access tokens, and the login that each belongs to.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The session of a valid token.
#[derive(Debug, Clone, Copy)]
pub(super) struct Session {
    /// Identifies the login. A refresh keeps it, and extends only the streams of the same login.
    pub(super) login: u64,
    pub(super) expires: Instant,
}

#[derive(Debug, Default)]
pub(super) struct Tokens {
    issued: u64,
    valid: HashMap<String, Session>,
}

impl Tokens {
    /// Issues a token for an earlier login, or for a new one.
    pub(super) fn issue(&mut self, login: Option<u64>, lifetime: Duration) -> (String, Session) {
        let now = Instant::now();
        self.valid.retain(|_, session| session.expires > now);
        self.issued += 1;
        let token = format!("sandbox-token-{}", self.issued);
        let session = Session {
            login: login.unwrap_or(self.issued),
            expires: now + lifetime,
        };
        self.valid.insert(token.clone(), session);
        (token, session)
    }

    pub(super) fn check(&self, token: &str) -> Option<Session> {
        let session = *self.valid.get(token)?;
        (session.expires > Instant::now()).then_some(session)
    }

    pub(super) fn revoke_login(&mut self, login: u64) {
        self.valid.retain(|_, session| session.login != login);
    }

    pub(super) fn revoke_all(&mut self) {
        self.valid.clear();
    }
}
