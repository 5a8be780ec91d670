//! Detects mistakes in a key or in a conversation's id.

use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;

/// From a local number to the longest international one, with a dialling prefix.
const PHONE_DIGITS: std::ops::RangeInclusive<usize> = 7..=18;
const BRAILLE_BLANK: char = '\u{2800}';

/// Whether a character is invisible, or looks like an ordinary space. Two keys that differ only by
/// such a character look the same, and would send the message twice.
pub(crate) fn is_invisible(character: char) -> bool {
    if character.is_ascii() {
        return character.is_control();
    }
    character.is_whitespace()
        || character == BRAILLE_BLANK
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
}

/// Describes `text` if it is a phone number, an email address or a name, and so no conversation id.
///
/// Mapier's ids are UUIDs, but the sandbox takes any word, so a UUID is not demanded.
pub(crate) fn mistaken_for_conversation(text: &str) -> Option<&'static str> {
    let number = (["tel:", "sms:"].iter())
        .find_map(|scheme| text.strip_prefix(scheme))
        .unwrap_or(text);
    let digits = number.chars().filter(|c| c.is_numeric()).count();
    let is_phone_number = PHONE_DIGITS.contains(&digits) && !number.contains(char::is_alphabetic);
    if text.contains('@') {
        Some("an email address")
    } else if is_phone_number || digits > 0 && text.contains('+') {
        Some("a phone number")
    } else if text.contains(' ') {
        Some("several words")
    } else {
        None
    }
}

/// `1001` for `1001.0` or `1001,00`.
pub(crate) fn without_zero_decimals(key: &str) -> Option<&str> {
    let whole = (key.strip_suffix('0')?.trim_end_matches('0')).strip_suffix(['.', ','])?;
    whole
        .bytes()
        .all(|byte| byte.is_ascii_digit())
        .then_some(whole)
}

pub(super) fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text.trim()).is_ok()
}
