//! Tells heartbeats from changes.

use mapier_fallback::Version;
use serde::de::IgnoredAny;

/// One that names the current version must not pass the gate: it would hide the snapshot of a
/// change that was lost.
const NAMES: [&str; 5] = ["ping", "heartbeat", "keepalive", "keep-alive", "keep_alive"];

pub(super) fn is_one(name: &str, id: Option<&str>, data: &str) -> bool {
    NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
        || (is_plain_text(data) && id.and_then(Version::from_id).is_none())
}

/// Neither JSON nor the broken start of it.
fn is_plain_text(data: &str) -> bool {
    !data.trim_start().starts_with(['{', '[', '"'])
        && serde_json::from_str::<IgnoredAny>(data).is_err()
}

#[cfg(test)]
mod tests;
