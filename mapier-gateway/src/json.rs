//! Embeds JSON text from Mapier in the gateway's own JSON.

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

/// Serializes JSON text as it is, on one line. Text that a reader could not parse becomes a string.
///
/// ```
/// use mapier_gateway::EmbeddedJson;
///
/// let line = serde_json::to_string(&[EmbeddedJson("{\n}"), EmbeddedJson("{")])?;
/// assert_eq!(line, r#"[{ },"{"]"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct EmbeddedJson<'a>(pub &'a str);

impl EmbeddedJson<'_> {
    /// Common JSON readers stop at 128 levels, and what embeds the text adds some of its own.
    pub const MAX_DEPTH: usize = 100;

    /// Whether it is nested more deeply than [`MAX_DEPTH`](Self::MAX_DEPTH).
    pub fn is_too_deep(self) -> bool {
        if self.0.bytes().filter(|b| matches!(b, b'[' | b'{')).count() <= Self::MAX_DEPTH {
            return false;
        }
        let (mut depth, mut in_string) = (0_usize, false);
        let mut bytes = self.0.bytes();
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => _ = bytes.next(),
                b'"' => in_string = !in_string,
                b'[' | b'{' if !in_string => depth += 1,
                b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > Self::MAX_DEPTH {
                return true;
            }
        }
        false
    }
}

impl Serialize for EmbeddedJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const BREAKS: [char; 3] = ['\n', '\r', '\t'];
        match serde_json::from_str::<&RawValue>(self.0) {
            _ if self.is_too_deep() => serializer.serialize_str(self.0),
            Err(_) => serializer.serialize_str(self.0),
            // In valid JSON, these can only be white space.
            Ok(json) if json.get().contains(BREAKS) => {
                RawValue::from_string(json.get().replace(BREAKS, " "))
                    .map_err(serde::ser::Error::custom)?
                    .serialize(serializer)
            }
            Ok(json) => json.serialize(serializer),
        }
    }
}

/// Leaves out the JSON, which may hold the text of a message.
impl std::fmt::Debug for EmbeddedJson<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EmbeddedJson").finish_non_exhaustive()
    }
}

/// Serializing cannot fail, because every map in the gateway's values has strings as keys.
pub(crate) fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
