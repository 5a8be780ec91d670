//! Access tokens, and the logins that they descend from.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// What a valid token stands for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Grant {
    /// A refresh keeps this, and extends only the streams that share it.
    pub(super) login: u64,
    pub(super) expires: Instant,
}

#[derive(Debug, Default)]
pub(super) struct Tokens {
    issued: u64,
    valid: HashMap<String, Grant>,
}

impl Tokens {
    /// Issues a token for an earlier login, or for a new one.
    pub(super) fn issue(&mut self, login: Option<u64>, lifetime: Duration) -> (String, Grant) {
        let now = Instant::now();
        self.valid.retain(|_, grant| grant.expires > now);
        self.issued += 1;
        let token = format!("sandbox-token-{}", self.issued);
        let grant = Grant {
            login: login.unwrap_or(self.issued),
            expires: now + lifetime,
        };
        self.valid.insert(token.clone(), grant);
        (token, grant)
    }

    pub(super) fn check(&self, token: &str) -> Option<Grant> {
        let grant = *self.valid.get(token)?;
        (grant.expires > Instant::now()).then_some(grant)
    }

    pub(super) fn revoke_login(&mut self, login: u64) {
        self.valid.retain(|_, grant| grant.login != login);
    }

    pub(super) fn revoke_all(&mut self) {
        self.valid.clear();
    }
}
