//! Signatures by the Standard Webhooks specification.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const VARIABLE: &str = "MAPIER_WEBHOOK_SECRET";

pub(super) struct Signer(Hmac<Sha256>);

impl Signer {
    pub(super) fn from_env() -> anyhow::Result<Self> {
        let secret = std::env::var(VARIABLE).ok();
        secret.as_deref().and_then(Self::new).with_context(|| {
            format!(
                "{VARIABLE} must be `whsec_` and the base64 of 24 to 64 random bytes. Make one, \
                 and give it to the receiver too:\n\
                 export {VARIABLE}=whsec_$(openssl rand -base64 32)"
            )
        })
    }

    fn new(secret: &str) -> Option<Self> {
        let encoded = secret.trim().trim_start_matches("whsec_");
        let key = BASE64_STANDARD.decode(encoded).ok()?;
        let keyed = Hmac::new_from_slice(&key).ok()?;
        (24..=64).contains(&key.len()).then_some(Self(keyed))
    }

    /// The value of `webhook-signature`.
    pub(super) fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mut mac = self.0.clone();
        mac.update(format!("{id}.{timestamp}.").as_bytes());
        mac.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_the_decoded_secret() {
        let key: Vec<u8> = (0..32).collect();
        let signer = Signer::new(&format!("whsec_{}", BASE64_STANDARD.encode(key))).unwrap();
        assert_eq!(
            signer.sign("evt_1", 1_700_000_000, br#"{"ok":true}"#),
            "v1,G0kwzo6unbqREON5yN8sps5y5GEclQ2VNXNLwm8I5bI="
        );
    }

    #[test]
    fn a_short_or_malformed_secret_is_refused() {
        for secret in [
            "",
            "whsec_",
            "whsec_c2hvcnQ=",
            "correct horse battery staple and more",
        ] {
            assert!(Signer::new(secret).is_none(), "{secret}");
        }
    }
}
