//! Picks named strings out of a JSON object in one pass, borrowing them where it can.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::DecodeError;

pub(crate) type Field<'a> = Option<Cow<'a, str>>;

/// Fills `fields` with the string values of the object `json`. `slot_of` gives the index in
/// `fields` for each name that is wanted. Any other kind of value reads as absent, and the last of
/// a repeated name wins, as it does in JavaScript.
#[inline]
pub(crate) fn read<'a>(
    json: &'a str,
    fields: &mut [Field<'a>],
    slot_of: impl Fn(&str) -> Option<usize> + Copy,
) -> Result<(), DecodeError> {
    // Nearly every frame holds only nulls and strings without escapes, which decode much faster.
    read_as::<&str>(json, fields, slot_of)
        .or_else(|_| read_as::<&RawValue>(json, fields, slot_of))
        .map_err(|_| diagnose(json))
}

#[cold]
fn diagnose(json: &str) -> DecodeError {
    serde_json::from_str::<IgnoredAny>(json)
        .map_or_else(DecodeError::from, |_| DecodeError::NotAnObject)
}

pub(crate) fn into_owned(field: Field<'_>) -> Field<'static> {
    field.map(|text| Cow::Owned(text.into_owned()))
}

#[inline]
fn read_as<'a, T: Token<'a>>(
    json: &'a str,
    fields: &mut [Field<'a>],
    slot_of: impl Fn(&str) -> Option<usize>,
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(FieldVisitor {
        fields,
        slot_of,
        token: PhantomData::<T>,
    })?;
    parser.end()
}

/// The type in which names and values are read from the parser.
trait Token<'a>: Deserialize<'a> {
    fn text(self) -> Field<'a>;
}

impl<'a> Token<'a> for &'a str {
    #[inline]
    fn text(self) -> Field<'a> {
        Some(Cow::Borrowed(self))
    }
}

/// Takes any JSON. `serde_json` refuses to decode some valid values (half a surrogate pair, 1e999),
/// and one such field must not lose the frame.
impl<'a> Token<'a> for &'a RawValue {
    fn text(self) -> Field<'a> {
        match self.get().strip_prefix('"')?.strip_suffix('"')? {
            text if text.contains('\\') => serde_json::from_str(self.get()).ok().map(Cow::Owned),
            text => text.text(),
        }
    }
}

struct FieldVisitor<'f, 'a, F, T> {
    fields: &'f mut [Field<'a>],
    slot_of: F,
    token: PhantomData<T>,
}

impl<'a, F: Fn(&str) -> Option<usize>, T: Token<'a>> Visitor<'a> for FieldVisitor<'_, 'a, F, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(name) = map.next_key::<T>()? {
            match name.text().and_then(|name| (self.slot_of)(&name)) {
                Some(slot) => self.fields[slot] = map.next_value::<Option<T>>()?.and_then(T::text),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
