//! Picks named strings out of a JSON object in one pass.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) type Field<'a> = Option<Cow<'a, str>>;

/// The strings of the object `json` whose names `slot_of` places. Any other kind of value reads as
/// absent, and the last of a repeated name wins, as it does in JavaScript.
#[inline]
pub(crate) fn strings<const N: usize>(
    json: &str,
    slot_of: impl Fn(&str) -> Option<usize> + Copy,
) -> serde_json::Result<[Field<'_>; N]> {
    let mut fields = [const { None }; N];
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.deserialize_map(Object {
        fields: &mut fields,
        slot_of,
        has_escapes: json.contains('\\'),
    })?;
    deserializer.end()?;
    Ok(fields)
}

pub(crate) fn into_owned(field: Field<'_>) -> Field<'static> {
    field.map(|text| Cow::Owned(text.into_owned()))
}

struct Object<'f, 'a, F> {
    fields: &'f mut [Field<'a>],
    slot_of: F,
    has_escapes: bool,
}

impl<'a, F: Fn(&str) -> Option<usize> + Copy> Visitor<'a> for Object<'_, 'a, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(slot) = map.next_key_seed(Name(self.slot_of))? {
            if let Some(slot) = slot {
                // Taken raw, because serde_json refuses to decode some valid values (half a
                // surrogate pair, 1e999), and one such field must not lose the frame.
                let value = map.next_value::<&RawValue>()?.get();
                self.fields[slot] = if self.has_escapes && value.contains('\\') {
                    serde_json::from_str(value).ok().map(Cow::Owned)
                } else {
                    value
                        .strip_prefix('"')
                        .and_then(|rest| rest.strip_suffix('"'))
                        .map(Cow::Borrowed)
                };
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

struct Name<F>(F);

impl<'a, F: Fn(&str) -> Option<usize>> DeserializeSeed<'a> for Name<F> {
    type Value = Option<usize>;

    #[inline]
    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<F: Fn(&str) -> Option<usize>> Visitor<'_> for Name<F> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field name")
    }

    #[inline]
    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok((self.0)(name))
    }
}
