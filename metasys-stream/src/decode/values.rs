//! Decodes updates and notifications: one pass over the JSON, and one allocation for each.

use std::collections::VecDeque;

use serde::Deserialize;
use serde::de::{Error as _, IgnoredAny};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::json::{Loose, Members, string, text};
use super::{Frame, unknown};
use crate::subject::ATTRIBUTE_PREFIX;
use crate::update::{Slot, Span, Stored};
use crate::{Event, Update, Value};

const ID: &str = "id";
const ITEM_REFERENCE: &str = "itemReference";
/// Spans are 32 bits wide, and an update's text is a small multiple of its JSON.
const MAX_JSON: usize = 1 << 28;

#[derive(Deserialize)]
struct Element<'a> {
    #[serde(borrow)]
    item: Members<'a, &'a RawValue, 3>,
    #[serde(borrow)]
    condition: Option<Members<'a, Option<Condition<'a>>, 1>>,
    /// In a notification alone.
    #[serde(borrow)]
    attribute: Loose<'a>,
}

#[derive(Deserialize, Clone, Copy, Default)]
struct Condition<'a> {
    #[serde(borrow)]
    reliability: Loose<'a>,
    #[serde(borrow)]
    priority: Loose<'a>,
    #[serde(borrow)]
    status: Loose<'a>,
    #[serde(borrow)]
    error: Loose<'a>,
}

/// Decodes one object, or an array of them.
///
/// The array is walked here because serde cannot give both an element's fields and its text.
pub(super) fn decode(frame: Frame<'_>, wrap: fn(Update) -> Event, events: &mut VecDeque<Event>) {
    let keep = |data, problem| unknown(Frame { data, ..frame }, Some(&problem));
    let data = frame.data.trim_ascii();
    let array = data.strip_prefix('[').and_then(|d| d.strip_suffix(']'));
    let mut rest = array.unwrap_or(data).trim_ascii_start();
    if array.is_some() && rest.is_empty() {
        return;
    }
    loop {
        let (element, json) = match first::<Element<'_>>(rest) {
            Ok((element, json)) => (Ok(element), json),
            // Step over an element of the wrong shape, to reach the others.
            Err(problem) => match first::<IgnoredAny>(rest) {
                Ok((_, json)) => (Err(problem), json),
                Err(_) => return events.push_back(keep(rest, problem)),
            },
        };
        match element.and_then(|element| element.to_update(frame.id, json, None)) {
            Ok(update) => events.push_back(wrap(update)),
            Err(problem) => events.push_back(keep(json, problem)),
        }
        rest = rest[json.len()..].trim_ascii_start();
        match rest.strip_prefix(',') {
            Some(next) if array.is_some() => rest = next.trim_ascii_start(),
            _ if rest.is_empty() => return,
            _ => return events.push_back(keep(rest, serde_json::Error::custom("trailing text"))),
        }
    }
}

/// Decodes the reply to a plain read, which need not name its object.
pub(crate) fn decode_read(json: &str, object_id: &str) -> serde_json::Result<Update> {
    serde_json::from_str::<Element<'_>>(json)?.to_update("", json, Some(object_id))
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
        let object_id = (self.item.get(ID).and_then(|id| string(id)))
            .or(known_object.map(Into::into))
            .ok_or_else(|| serde_json::Error::missing_field(ID))?;
        let mut pieces = Pieces(String::with_capacity(event_id.len() + 2 * json.len()));

        let mut slots = SmallVec::new();
        for name in self.item.keys().filter(|&k| k != ID && k != ITEM_REFERENCE) {
            slots.push(self.slot(name, &mut pieces));
        }
        if slots.is_empty() {
            self.slots_without_values(&mut slots, &mut pieces);
        }
        Ok(Update {
            event_id: pieces.add(event_id),
            json: pieces.add(json),
            object_id: pieces.add(&object_id),
            item_reference: pieces.add_loose(self.item.get(ITEM_REFERENCE).copied()),
            slots,
            text: pieces.0,
        })
    }

    /// Finds the attribute elsewhere when `item` holds only the object's id and reference.
    #[cold]
    fn slots_without_values(&self, slots: &mut SmallVec<[Slot; 1]>, pieces: &mut Pieces) {
        if let Some(name) = self.attribute.map(text) {
            let name = name.strip_prefix(ATTRIBUTE_PREFIX).unwrap_or(&name);
            return slots.push(self.slot(name, pieces));
        }
        let names = self.condition.iter().flat_map(Members::keys);
        slots.extend(names.map(|name| self.slot(name, pieces)));
        if slots.is_empty() {
            // The reference is an attribute too, and can be subscribed to.
            slots.push(self.slot(ITEM_REFERENCE, pieces));
        }
    }

    #[inline]
    fn slot(&self, name: &str, pieces: &mut Pieces) -> Slot {
        let condition = self.condition.as_ref().and_then(|c| *c.get(name)?);
        let condition = condition.unwrap_or_default();
        Slot {
            subscription: None,
            attribute: pieces.add(name),
            value: match self.item.get(name) {
                Some(json) => pieces.add_value(json),
                None => Stored::Scalar(Value::Absent),
            },
            reliability: pieces.add_loose(condition.reliability),
            priority: pieces.add_loose(condition.priority),
            status: pieces.add_loose(condition.status),
            error: pieces.add_loose(condition.error),
        }
    }
}

/// Builds [`Update::text`].
struct Pieces(String);

impl Pieces {
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "bounded by MAX_JSON")]
    fn add(&mut self, piece: &str) -> Span {
        let start = self.0.len();
        self.0.push_str(piece);
        start as u32..self.0.len() as u32
    }

    #[inline]
    fn add_loose(&mut self, field: Loose<'_>) -> Span {
        match field {
            Some(json) if json.get() != "null" => self.add(&text(json)),
            _ => 0..0,
        }
    }

    fn add_value(&mut self, json: &RawValue) -> Stored {
        if let Some(text) = string(json) {
            return Stored::Text(self.add(&text));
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
        scalar.map_or_else(|| Stored::Json(self.add(json.get())), Stored::Scalar)
    }
}
