//! One JSON object on one line, whatever its values hold.

use std::io::Write;

use mapier_gateway::EmbeddedJson;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::text::acts_on_terminal;
use super::{escape, note};

/// Appends an object to `to`.
pub(crate) fn write(to: &mut Vec<u8>, fields: impl FnOnce(&mut Object<'_>)) {
    to.push(b'{');
    fields(&mut Object { to, is_empty: true });
    to.push(b'}');
}

/// The fields of an object that is being written.
#[derive(Debug)]
pub(crate) struct Object<'a> {
    to: &'a mut Vec<u8>,
    is_empty: bool,
}

impl Object<'_> {
    #[inline]
    pub(crate) fn string(&mut self, name: &'static str, value: &str) -> &mut Self {
        escape::write_string(self.field(name), value);
        self
    }

    pub(crate) fn value(&mut self, name: &'static str, value: &impl Serialize) -> &mut Self {
        serde_json::to_writer(self.field(name), value).expect("results have only string keys");
        self
    }

    /// Adds the fields of a value that serializes as an object with at least one.
    pub(crate) fn flatten(&mut self, value: &impl Serialize) -> &mut Self {
        let start = self.to.len();
        serde_json::to_writer(&mut *self.to, value).expect("results have only string keys");
        self.to.pop();
        if std::mem::take(&mut self.is_empty) {
            self.to.remove(start);
        } else {
            self.to[start] = b',';
        }
        self
    }

    /// Embeds `text` as the JSON that it is, or as a string if a reader could not parse it.
    pub(crate) fn json(&mut self, name: &'static str, text: &str) -> &mut Self {
        if EmbeddedJson(text).is_too_deep() {
            note::warning(format_args!(
                "JSON nested more than {} levels deep is passed on as a string",
                EmbeddedJson::MAX_DEPTH
            ));
            return self.string(name, text);
        }
        if serde_json::from_str::<IgnoredAny>(text).is_err() {
            return self.string(name, text);
        }
        // In valid JSON, a line break can only be white space.
        let one_line = text.bytes().map(|byte| byte.max(b' '));
        self.field(name).extend(one_line);
        self
    }

    #[inline]
    fn field(&mut self, name: &'static str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.to.push(b',');
        }
        self.to.push(b'"');
        self.to.extend_from_slice(name.as_bytes());
        self.to.extend_from_slice(b"\":");
        self.to
    }
}

/// Escapes, from `start` on, the characters that JSON allows bare but a terminal acts on.
pub(super) fn escape_for_terminal(json: &mut Vec<u8>, start: usize) {
    let line = json.split_off(start);
    for character in String::from_utf8_lossy(&line).chars() {
        _ = if acts_on_terminal(character) {
            write!(json, "\\u{:04x}", u32::from(character))
        } else {
            write!(json, "{character}")
        };
    }
}

#[cfg(test)]
mod tests;
