//! Decodes updates and notifications: one pass over the JSON, and one allocation for each.

use std::collections::VecDeque;

use serde::Deserialize;
use serde::de::{Error as _, IgnoredAny};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::element::{Condition, Element, ITEM_REFERENCE};
use super::json::{string, text};
use super::{Frame, MAX_ID_BYTES, unknown};
use crate::subject::ATTRIBUTE_PREFIX;
use crate::update::{Span, StoredReading, StoredValue};
use crate::{Event, Update, Value};

const ABSENT: StoredValue = StoredValue::Scalar(Value::Absent);
/// Spans are 32 bits wide, and an update's text is a small multiple of its JSON.
const MAX_JSON: usize = 1 << 28;
/// The memory that one array's events may take. Tiny elements cost far more than their text.
const MAX_DECODED_BYTES: usize = 64 << 20;
/// What is counted for the name and the problem of an element that cannot be read.
const PROBLEM_BYTES: usize = 256;
/// An update that names more subscriptions than this is treated as naming none.
const MAX_SUBSCRIPTION_IDS: usize = 16;

/// Decodes one object, or an array of them.
///
/// The array is walked here because serde cannot give both an element's fields and its text.
pub(super) fn decode(frame: Frame<'_>, wrap: fn(Update) -> Event, events: &mut VecDeque<Event>) {
    let as_unknown_event = |data, problem| unknown(Frame { data, ..frame }, Some(&problem));
    let data = frame.data.trim_ascii();
    let array = data.strip_prefix('[').and_then(|d| d.strip_suffix(']'));
    let mut rest = array.unwrap_or(data).trim_ascii_start();
    if array.is_some() && rest.is_empty() {
        return;
    }
    let mut decoded_bytes = 0;
    loop {
        if decoded_bytes > MAX_DECODED_BYTES {
            let problem = serde_json::Error::custom("too many updates in one event");
            return events.push_back(as_unknown_event(rest, problem));
        }
        let (update, json) = match first::<Element<'_>>(rest) {
            Ok((ref element, json)) => (element.to_update(frame.id, json, None), json),
            // Step over an element of the wrong shape, to reach the others.
            Err(problem) => match first::<IgnoredAny>(rest) {
                Ok((_, json)) => (Err(problem), json),
                Err(_) => return events.push_back(as_unknown_event(rest, problem)),
            },
        };
        let own_bytes = update.as_ref().map_or(PROBLEM_BYTES, |update| {
            update.slots.len() * size_of::<StoredReading>()
        });
        decoded_bytes += size_of::<Event>() + own_bytes + json.len() + frame.id.len();
        match update {
            Ok(update) => events.push_back(wrap(update)),
            Err(problem) => events.push_back(as_unknown_event(json, problem)),
        }
        rest = rest[json.len()..].trim_ascii_start();
        match rest.strip_prefix(',') {
            Some(next) if array.is_some() => rest = next.trim_ascii_start(),
            _ if rest.is_empty() => return,
            _ => {
                return events.push_back(as_unknown_event(
                    rest,
                    serde_json::Error::custom("trailing text"),
                ));
            }
        }
    }
}

/// Decodes the reply to a plain read, which need not name its object.
pub(crate) fn decode_read(json: &str, object_id: &str) -> serde_json::Result<Update> {
    serde_json::from_str::<Element<'_>>(json)?.to_update("", json, Some(object_id))
}

/// The server's ids for the subscriptions that sent an update. They are seldom needed, so they are
/// parsed on demand.
#[cold]
pub(crate) fn subscription_ids(update: &Update) -> Vec<String> {
    #[derive(Deserialize, Default)]
    #[serde(rename_all = "camelCase")]
    struct Named {
        subscription_id: Option<String>,
        subscription_ids: Option<Vec<String>>,
    }

    let named: Named = serde_json::from_str(update.json()).unwrap_or_default();
    let mut ids = named.subscription_ids.unwrap_or_default();
    ids.extend(named.subscription_id);
    // They are kept for each point.
    if ids.len() > MAX_SUBSCRIPTION_IDS || ids.iter().any(|id| id.len() > MAX_ID_BYTES) {
        return Vec::new();
    }
    ids
}

/// The JSON value at the start of `text`, and its own text.
#[inline]
fn first<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    match values.next() {
        Some(value) => Ok((value?, &text[..values.byte_offset()])),
        None => Err(serde_json::Error::custom("no value")),
    }
}

impl Element<'_> {
    fn to_update(
        &self,
        event_id: &str,
        json: &str,
        known_object: Option<&str>,
    ) -> serde_json::Result<Update> {
        if json.len().max(event_id.len()) > MAX_JSON {
            return Err(serde_json::Error::custom("too large"));
        }
        let object_id = (self.item.id.as_deref().or(known_object))
            .ok_or_else(|| serde_json::Error::missing_field("id"))?;
        let mut builder = TextBuilder::new(json, event_id.len());

        let mut slots = SmallVec::new();
        for (name, value) in &self.item.values {
            let value = builder.add_value(value);
            slots.push(self.slot(name, value, &mut builder));
        }
        if slots.is_empty() {
            self.slots_without_values(&mut slots, &mut builder);
        }
        Ok(Update {
            event_id: builder.add(event_id),
            json: builder.add(json),
            object_id: builder.add(object_id),
            item_reference: builder.add_optional(self.item.reference.and_then(string).as_deref()),
            slots,
            text: builder.text,
        })
    }

    /// Finds the attribute elsewhere when `item` holds only the object's id and reference.
    #[cold]
    fn slots_without_values(
        &self,
        slots: &mut SmallVec<[StoredReading; 1]>,
        builder: &mut TextBuilder<'_>,
    ) {
        if let Some(name) = self.attribute.map(text) {
            let name = name.strip_prefix(ATTRIBUTE_PREFIX).unwrap_or(&name);
            return slots.push(self.slot(name, ABSENT, builder));
        }
        let names = self.conditions.0.iter().map(|(name, _)| name);
        let names = names.filter(|name| *name != ITEM_REFERENCE);
        slots.extend(names.map(|name| self.slot(name, ABSENT, builder)));
        if slots.is_empty() {
            // The reference is an attribute too, and can be subscribed to.
            let value = (self.item.reference).map_or(ABSENT, |json| builder.add_value(json));
            slots.push(self.slot(ITEM_REFERENCE, value, builder));
        }
    }

    #[inline]
    fn slot(&self, name: &str, value: StoredValue, builder: &mut TextBuilder<'_>) -> StoredReading {
        let condition = self.conditions.0.iter().find(|(key, _)| key == name);
        let none = Condition::default();
        let condition = condition.map_or(&none, |(_, condition)| condition);
        StoredReading {
            subscription: None,
            attribute: builder.add(name),
            value,
            reliability: builder.add_optional(condition.reliability.as_deref()),
            priority: builder.add_optional(condition.priority.as_deref()),
            status: builder.add_optional(condition.status.map(text).as_deref()),
            error: builder.add_optional(condition.error.map(text).as_deref()),
        }
    }
}

/// Builds [`Update::text`]: a copy of the JSON, followed by the strings that are not slices of it,
/// such as unescaped ones.
struct TextBuilder<'a> {
    json: &'a str,
    text: String,
}

impl<'a> TextBuilder<'a> {
    fn new(json: &'a str, room: usize) -> Self {
        let mut text = String::with_capacity(json.len() + room);
        text.push_str(json);
        Self { json, text }
    }

    /// Returns the range of `piece` in the text, and appends it first unless it is a slice of the JSON.
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "bounded by MAX_JSON")]
    fn add(&mut self, piece: &str) -> Span {
        let mut start = (piece.as_ptr().addr()).wrapping_sub(self.json.as_ptr().addr());
        if piece.is_empty() || start.saturating_add(piece.len()) > self.json.len() {
            start = self.text.len();
            self.text.push_str(piece);
        }
        start as u32..(start + piece.len()) as u32
    }

    #[inline]
    fn add_optional(&mut self, piece: Option<&str>) -> Span {
        piece.map_or(0..0, |piece| self.add(piece))
    }

    fn add_value(&mut self, json: &RawValue) -> StoredValue {
        if let Some(text) = string(json) {
            return StoredValue::Text(self.add(&text));
        }
        let scalar = match json.get() {
            "null" => Some(Value::Null),
            "true" => Some(Value::Bool(true)),
            "false" => Some(Value::Bool(false)),
            digits if digits.bytes().all(|b| b.is_ascii_digit() || b == b'-') => {
                digits.parse().ok().map(Value::Integer)
            }
            other => (other.parse().ok())
                .filter(|number: &f64| number.is_finite())
                .map(Value::Float),
        };
        scalar.map_or_else(
            || StoredValue::Json(self.add(json.get())),
            StoredValue::Scalar,
        )
    }
}
