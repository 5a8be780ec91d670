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
    let huge = "\"".repeat(100_001);
    for text in ["", "{", "1} {", "\"a\nb\"", &deep, &huge] {
        assert_eq!(embedded(text), text);
    }
}

#[test]
fn brackets_in_strings_and_side_by_side_are_no_depth() {
    let wide = json!([vec![json!({}); 200], "\"".to_owned() + &"[".repeat(200)]);
    assert_eq!(embedded(&wide.to_string()), wide);
}

#[test]
fn each_ascii_character_is_escaped_at_any_place_in_a_string() {
    for character in '\0'..='\x7f' {
        for place in 0..70 {
            let mut text = "a\"".repeat(35);
            text.insert(place, character);
            embedded(&text);
            embedded(&text[..=place]);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_printable_text_gives_one_valid_line(text in "[a \"\\\\é語🦀]{0,200}") {
        embedded(&text);
    }

    #[test]
    fn any_text_gives_one_valid_line(text in "(?s:.|[\\x00-\\x1f\"\\\\{}:,0-9]){0,200}") {
        embedded(&text);
    }
}
