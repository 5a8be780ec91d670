//! Borrowed views of JSON.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

/// A field that should be text. A field of another type must not cost the event that holds it.
pub(super) type Loose<'a> = Option<&'a RawValue>;

/// A string's contents, or the JSON of anything else.
pub(super) fn text(json: &RawValue) -> Cow<'_, str> {
    string(json).unwrap_or(Cow::Borrowed(json.get()))
}

/// A string's contents, which are borrowed unless they hold an escape.
pub(super) fn string(json: &RawValue) -> Option<Cow<'_, str>> {
    let inner = json.get().strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Some(Cow::Borrowed(inner));
    }
    serde_json::from_str(json.get()).ok().map(Cow::Owned)
}

/// The members of an object whose keys are not known beforehand. Up to `N` need no allocation.
pub(super) struct Members<'a, V, const N: usize>(pub(super) SmallVec<[(Cow<'a, str>, V); N]>);

impl<V, const N: usize> Members<'_, V, N> {
    pub(super) fn get(&self, key: &str) -> Option<&V> {
        self.0.iter().find(|(k, _)| k == key).map(|(_, v)| v)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }
}

impl<'de: 'a, 'a, V: Deserialize<'de>, const N: usize> Deserialize<'de> for Members<'a, V, N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor(PhantomData))
    }
}

/// An object has a few hundred attributes at most. The limit keeps look-ups by key cheap.
const MAX_MEMBERS: usize = 1024;

struct MembersVisitor<T>(PhantomData<T>);

impl<'de: 'a, 'a, V: Deserialize<'de>, const N: usize> Visitor<'de>
    for MembersVisitor<Members<'a, V, N>>
{
    type Value = Members<'a, V, N>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object of at most {MAX_MEMBERS} members")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut members = SmallVec::new();
        while let Some((Key(key), value)) = map.next_entry()? {
            if members.len() == MAX_MEMBERS {
                return Err(serde::de::Error::invalid_length(MAX_MEMBERS + 1, &self));
            }
            members.push((key, value));
        }
        Ok(Members(members))
    }
}
