//! Borrowed views of JSON.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A field that should be a string. It takes any JSON, so that another type does not make the whole
/// event unreadable.
pub(super) type AnyJson<'a> = Option<&'a RawValue>;

/// A string's contents, or the JSON of anything else.
#[inline]
pub(super) fn text(json: &RawValue) -> Cow<'_, str> {
    string(json).unwrap_or(Cow::Borrowed(json.get()))
}

/// A string's contents, which are borrowed unless they hold an escape.
#[inline]
pub(super) fn string(json: &RawValue) -> Option<Cow<'_, str>> {
    let inner = json.get().strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(Cow::Borrowed(inner));
    }
    serde_json::from_str(json.get()).ok().map(Cow::Owned)
}

/// Reads a string into a field, at less cost than [`AnyJson`]. Any other value leaves it as it is.
pub(super) struct Text<'a, 'de>(pub(super) &'a mut Option<Cow<'de, str>>);

impl<'de> DeserializeSeed<'de> for Text<'_, 'de> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! ignore {
    ($($visit:ident($($kind:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Text<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<(), E> {
        *self.0 = Some(Cow::Borrowed(text));
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        *self.0 = Some(Cow::Owned(text.to_owned()));
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        IgnoredAny.visit_map(map).map(drop)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        IgnoredAny.visit_seq(items).map(drop)
    }

    ignore!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );
}

/// Takes an object's members one by one, whatever their keys, with no map in between.
pub(super) trait Members<'de> {
    /// Must take the member's value from `map`.
    fn member<A: MapAccess<'de>>(
        &mut self,
        key: Cow<'de, str>,
        map: &mut A,
    ) -> Result<(), A::Error>;
}

/// Reads an object, or `null`, into a [`Members`].
pub(super) struct Object<'a, T>(pub(super) &'a mut T);

/// An object has a few hundred attributes at most. The limit keeps look-ups by key cheap.
const MAX_MEMBERS: usize = 1024;

impl<'de, T: Members<'de>> DeserializeSeed<'de> for Object<'_, T> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: Members<'de>> Visitor<'de> for Object<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object of at most {MAX_MEMBERS} members")
    }

    ignore!(visit_unit());

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        for _ in 0..=MAX_MEMBERS {
            match map.next_key()? {
                Some(Key(key)) => self.0.member(key, &mut map)?,
                None => return Ok(()),
            }
        }
        Err(serde::de::Error::invalid_length(MAX_MEMBERS + 1, &self))
    }
}
