//! Signatures by the Standard Webhooks specification.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The secret that signs webhooks, and with which their receiver verifies them.
///
/// ```
/// use mapier_gateway::WebhookSecret;
///
/// assert!(WebhookSecret::new("whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX").is_ok());
/// assert!(WebhookSecret::new("a password").is_err());
/// ```
#[derive(Clone)]
pub struct WebhookSecret(Hmac<Sha256>);

/// The text is not a [`WebhookSecret`].
#[derive(Debug, thiserror::Error)]
#[error("a webhook secret must be `whsec_` and the base64 of 24 to 64 random bytes")]
#[non_exhaustive]
pub struct InvalidWebhookSecret;

impl WebhookSecret {
    /// Takes `whsec_` and the base64 of 24 to 64 bytes.
    ///
    /// # Errors
    /// Fails for any other text.
    pub fn new(secret: &str) -> Result<Self, InvalidWebhookSecret> {
        let encoded = secret.trim().trim_start_matches("whsec_");
        (BASE64_STANDARD.decode(encoded).ok())
            .filter(|key| (24..=64).contains(&key.len()))
            .and_then(|key| Hmac::new_from_slice(&key).ok())
            .map(Self)
            .ok_or(InvalidWebhookSecret)
    }

    /// The value of `webhook-signature`.
    pub(super) fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mut mac = self.0.clone();
        mac.update(format!("{id}.{timestamp}.").as_bytes());
        mac.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}

impl fmt::Debug for WebhookSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookSecret").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
