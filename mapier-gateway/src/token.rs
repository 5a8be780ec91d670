//! The secret that callers must present.

use std::fmt;

use axum::http::{HeaderMap, header};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// Nothing limits how fast a caller may guess.
const SHORTEST: usize = 16;

/// The bearer token of a gateway. Whoever has it can send messages and read the account's events.
#[derive(Clone)]
pub struct Token(SecretString);

/// A text that cannot be a [`Token`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "a token is at least {SHORTEST} visible ASCII characters, with no spaces; `openssl rand -hex 24` makes one"
)]
#[non_exhaustive]
pub struct InvalidToken;

impl Token {
    /// Takes the text without any white space around it.
    ///
    /// # Errors
    /// Fails if it is short enough to guess, or cannot go in a header.
    pub fn new(text: &str) -> Result<Self, InvalidToken> {
        let text = text.trim();
        let is_valid = text.len() >= SHORTEST && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Self(text.into())).ok_or(InvalidToken)
    }

    /// Makes one up from the system's source of randomness.
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string().into())
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Compares hashes in constant time, so the time tells neither the token nor its length.
    pub(crate) fn is_in(&self, headers: &HeaderMap) -> bool {
        let credentials = headers
            .get(header::AUTHORIZATION)
            .and_then(|it| it.to_str().ok());
        credentials
            .and_then(|it| it.split_once(' '))
            .is_some_and(|(scheme, given)| {
                let [given, own] = [given.trim(), self.expose()].map(Sha256::digest);
                scheme.eq_ignore_ascii_case("bearer") && given[..].ct_eq(&own[..]).into()
            })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Token").finish_non_exhaustive()
    }
}
