//! One JSON object on one line, whatever its values hold.

use std::io::Write;

use mapier_gateway::EmbeddedJson;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::note;
use super::text::acts_on_terminal;

/// The vectorised escaper reserves six times its input, which is too much for a huge event.
const MAX_VECTORISED: usize = 64 << 10;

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
        if value.len() > MAX_VECTORISED {
            return self.value(name, &value);
        }
        json_escape_simd::escape_into(value, self.field(name));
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
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn embedded(text: &str) -> Value {
        let mut line = Vec::new();
        write(&mut line, |object| {
            object.string("string", text).json("json", text);
        });
        escape_for_terminal(&mut line, 0);
        let line = String::from_utf8(line).unwrap();
        assert!(!line.contains(acts_on_terminal), "{line:?}");
        let mut object: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(object["string"], text);
        object["json"].take()
    }

    #[test]
    fn json_of_several_lines_is_embedded_on_one() {
        assert_eq!(
            embedded("{\r\n\t\"a\": \"\u{9b}\"\n}"),
            json!({"a": "\u{9b}"})
        );
    }

    #[test]
    fn what_a_reader_could_not_parse_becomes_a_string() {
        let deep = "[".repeat(101) + &"]".repeat(101);
        let huge = "\"".repeat(MAX_VECTORISED + 1);
        for text in ["", "{", "1} {", "\"a\nb\"", &deep, &huge] {
            assert_eq!(embedded(text), text);
        }
    }

    #[test]
    fn brackets_in_strings_and_side_by_side_are_no_depth() {
        let wide = json!([vec![json!({}); 200], "\"".to_owned() + &"[".repeat(200)]);
        assert_eq!(embedded(&wide.to_string()), wide);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_one_valid_line(text in "(?s:.|[\\x00-\\x1f\"\\\\{}:,0-9]){0,200}") {
            embedded(&text);
        }
    }
}
