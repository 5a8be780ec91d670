//! Picks named strings out of a JSON object in one pass.
//!
//! Frames are flat objects of plain strings and nulls, and walking those here takes half the time
//! that a `serde` visitor does. Every other value, and every error, is left to `serde_json`.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::DecodeError;

pub(crate) type Field<'a> = Option<Cow<'a, str>>;

/// Fills `fields` with the strings of the object `json` whose names `slot_of` places. Any other
/// kind of value reads as absent, and the last of a repeated name wins, as it does in JavaScript.
#[inline]
pub(crate) fn read<'a>(
    json: &'a str,
    fields: &mut [Field<'a>],
    slot_of: impl Fn(&str) -> Option<usize>,
) -> Result<(), DecodeError> {
    #[expect(
        clippy::needless_bitwise_bool,
        reason = "a loop without branches is vectorised"
    )]
    let is_plain = !json
        .bytes()
        .fold(false, |odd, byte| odd | (byte < b' ') | (byte == b'\\'));
    Reader {
        rest: json,
        is_plain,
    }
    .object(fields, slot_of)
    .ok_or_else(|| explain(json))
}

pub(crate) fn into_owned(field: Field<'_>) -> Field<'static> {
    field.map(|text| Cow::Owned(text.into_owned()))
}

#[cold]
fn explain(json: &str) -> DecodeError {
    serde_json::from_str::<IgnoredAny>(json)
        .map_or_else(DecodeError::from, |_| DecodeError::NotAnObject)
}

/// Each method gives `None` if the text is not what it expects.
struct Reader<'a> {
    rest: &'a str,
    /// With no escape or control character anywhere, a string ends at the next quote.
    is_plain: bool,
}

impl<'a> Reader<'a> {
    #[inline]
    fn object(
        &mut self,
        fields: &mut [Field<'a>],
        slot_of: impl Fn(&str) -> Option<usize>,
    ) -> Option<()> {
        self.punctuation('{')?;
        if self.punctuation('}').is_none() {
            loop {
                let slot = match self.plain_string() {
                    Some(name) => slot_of(name),
                    None => self.name()?.and_then(|name| slot_of(&name)),
                };
                self.punctuation(':')?;
                let value = self.value()?;
                if let Some(slot) = slot {
                    fields[slot] = value;
                }
                if self.punctuation(',').is_none() {
                    break self.punctuation('}')?;
                }
            }
        }
        self.skip_space();
        self.rest.is_empty().then_some(())
    }

    #[inline]
    fn punctuation(&mut self, mark: char) -> Option<()> {
        if !self.rest.starts_with(mark) {
            self.skip_space();
        }
        self.rest = self.rest.strip_prefix(mark)?;
        Some(())
    }

    #[inline]
    fn value(&mut self) -> Option<Field<'a>> {
        if let Some(rest) = self.rest.strip_prefix("null") {
            self.rest = rest;
            return Some(None);
        }
        match self.plain_string() {
            Some(text) => Some(Some(Cow::Borrowed(text))),
            None => self.any_value(),
        }
    }

    #[inline]
    fn plain_string(&mut self) -> Option<&'a str> {
        let inside = self.rest.strip_prefix('"').filter(|_| self.is_plain)?;
        let (text, closing) = inside.split_at_checked(memchr::memchr(b'"', inside.as_bytes())?)?;
        self.rest = closing.strip_prefix('"')?;
        Some(text)
    }

    fn name(&mut self) -> Option<Field<'a>> {
        self.skip_space();
        self.rest.starts_with('"').then(|| self.any_value())?
    }

    /// Taken raw first, because `serde_json` refuses to decode some valid values (half a surrogate
    /// pair, 1e999), and one such field must not lose the frame.
    fn any_value(&mut self) -> Option<Field<'a>> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<&RawValue>();
        let raw = values.next()?.ok()?.get();
        self.rest = self.rest.get(values.byte_offset()..)?;
        Some(
            match raw
                .strip_prefix('"')
                .and_then(|inside| inside.strip_suffix('"'))
            {
                Some(text) if text.contains('\\') => serde_json::from_str(raw).ok().map(Cow::Owned),
                text => text.map(Cow::Borrowed),
            },
        )
    }

    #[inline]
    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }
}
