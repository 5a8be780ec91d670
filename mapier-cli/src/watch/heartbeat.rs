//! Tells heartbeats from changes.

use mapier_fallback::Version;

use super::document::is_json;

/// Events with these names are skipped even if they carry a version. If one passed the version gate,
/// the snapshot of a lost change at that version would count as already shown.
const NAMES: [&str; 5] = ["ping", "heartbeat", "keepalive", "keep-alive", "keep_alive"];

pub(super) fn is_heartbeat(name: &str, id: Option<&str>, data: &str) -> bool {
    NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
        || (is_plain_text(data) && id.and_then(Version::from_id).is_none())
}

/// Whether it is neither JSON nor a truncated JSON object, array or string.
fn is_plain_text(data: &str) -> bool {
    !data.trim_start().starts_with(['{', '[', '"']) && !is_json(data)
}

#[cfg(test)]
mod tests;
