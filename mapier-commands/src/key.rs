//! Idempotency keys. How they are derived is part of the ledger's format: a change would send twice.

use std::borrow::Cow;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::Error;

/// An idempotency key that is known to be valid.
pub(crate) type Key = Arc<str>;

const MAX_KEY_BYTES: usize = 255;

/// Checks that `key` can be an idempotency key: 1 to 255 bytes, with no control characters and no
/// space at either end.
///
/// # Errors
/// [`Error::InvalidKey`], which names the problem.
pub fn validate_key(key: &str) -> Result<(), Error> {
    let problem = if key.is_empty() {
        "is empty"
    } else if key.len() > MAX_KEY_BYTES {
        "is longer than 255 bytes"
    } else if key.contains(char::is_control) {
        "holds a control character"
    } else if key.trim() != key {
        // HTTP would strip it, and two keys of the ledger would be one to Mapier.
        "begins or ends with a space"
    } else {
        return Ok(());
    };
    Err(Error::InvalidKey { problem })
}

/// A key that no other command has. Keep it: only the same key makes a second send safe.
pub fn fresh_key() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// The key as it goes in a header. Proxies mangle bytes beyond ASCII, so such a key goes as a hash.
pub(crate) fn on_the_wire(key: &str) -> Cow<'_, str> {
    if key.is_ascii() {
        key.into()
    } else {
        format!("key-{}", digest(&[key])).into()
    }
}

pub(crate) fn for_reply(message_id: &str, slot: u32) -> String {
    format!("reply-{}-{slot}", digest(&[message_id]))
}

pub(crate) fn for_retry(key: &str) -> String {
    let readable: String = key.chars().take(48).collect();
    format!("{readable}.retry-{}", digest(&[key]))
}

/// The key under which a try goes to Mapier: each generation is derived from the one before.
pub(crate) fn of_generation(key: &str, generation: u32) -> Cow<'_, str> {
    (0..generation).fold(key.into(), |key, _| for_retry(&key).into())
}

/// Whether [`for_retry`] may have made this key.
pub(crate) fn may_be_of_retry(key: &str) -> bool {
    key.contains(".retry-")
}

/// Makes text from outside fit for an indexed column: a long text, or one with control characters,
/// is replaced by its hash.
pub(crate) fn indexable(text: &str) -> Arc<str> {
    if text.len() <= MAX_KEY_BYTES && !text.contains(char::is_control) {
        text.into()
    } else {
        format!("#{}", digest(&[text])).into()
    }
}

/// A random positive number. It comes from the operating system, because a forked process would
/// repeat a seeded generator.
pub(crate) fn unique_number() -> i64 {
    uuid::Uuid::new_v4().as_u64_pair().1.cast_signed() & i64::MAX
}

/// 128 bits of SHA-256 over length-prefixed parts, in hexadecimal.
pub(crate) fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let leading = hasher
        .finalize()
        .iter()
        .take(16)
        .fold(0, |bits, byte| bits << 8 | u128::from(*byte));
    format!("{leading:032x}")
}

#[cfg(test)]
mod tests;
