//! The secret that callers must present.

use std::fmt;

use axum::http::{HeaderMap, header};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The gateway does not limit wrong attempts, so a token must be too long to guess.
const MIN_LENGTH: usize = 16;

/// The bearer token of a gateway. Whoever has it can send messages and read the account's events.
///
/// ```
/// use mapier_gateway::Token;
///
/// let token = Token::new("3f9c1b7e5a2d4c6f8b0e1d3a\n")?;
/// assert_eq!(token.expose(), "3f9c1b7e5a2d4c6f8b0e1d3a");
/// assert!(!format!("{token:?}").contains("3f9c"));
/// assert!(Token::new("secret").is_err());
/// # Ok::<(), mapier_gateway::InvalidToken>(())
/// ```
#[derive(Clone)]
pub struct Token(SecretString);

/// A text that cannot be a [`Token`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "a token is at least {MIN_LENGTH} visible ASCII characters, with no spaces; `openssl rand -hex 24` makes one"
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
        let is_valid = text.len() >= MIN_LENGTH && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Self(text.into())).ok_or(InvalidToken)
    }

    /// Generates a token from the system's source of randomness.
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string().into())
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Compares hashes in constant time, so that timing reveals neither the token nor its length.
    pub(crate) fn is_presented_in(&self, headers: &HeaderMap) -> bool {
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
