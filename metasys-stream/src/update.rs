//! A value update, held in one allocation.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use crate::Subscription;

/// What one event says about one object. It has the same shape on every version of the API.
///
/// The server gives no time for it.
///
/// ```
/// use metasys_stream::{Event, Value, decode};
///
/// let data = r#"[{"item":{"presentValue":21.5,"id":"zone-1"}}]"#;
/// let [Event::Update(update)] = &decode("object.values.update", "s:2", data)[..] else {
///     panic!("not one update");
/// };
/// assert_eq!(update.object_id(), "zone-1");
/// for reading in update.readings() {
///     assert_eq!((reading.attribute, reading.value), ("presentValue", Value::Float(21.5)));
/// }
/// ```
#[derive(Clone)]
pub struct Update {
    /// Holds the text of every field.
    pub(crate) text: String,
    pub(crate) event_id: Span,
    pub(crate) json: Span,
    pub(crate) object_id: Span,
    pub(crate) item_reference: Span,
    pub(crate) slots: SmallVec<[StoredReading; 1]>,
}

/// A range of [`Update::text`]. An empty one stands for a field that is absent.
pub(crate) type Span = Range<u32>;

/// A [`Reading`] as it is stored.
#[derive(Debug, Clone)]
pub(crate) struct StoredReading {
    pub(crate) subscription: Option<Subscription>,
    pub(crate) attribute: Span,
    pub(crate) value: StoredValue,
    pub(crate) reliability: Span,
    pub(crate) priority: Span,
    pub(crate) status: Span,
    pub(crate) error: Span,
}

#[derive(Debug, Clone)]
pub(crate) enum StoredValue {
    Scalar(Value<'static>),
    Text(Span),
    Json(Span),
}

impl Update {
    /// The object's id.
    pub fn object_id(&self) -> &str {
        self.piece(&self.object_id)
    }

    /// The object's reference, such as `site:engine/ZN-T`.
    pub fn item_reference(&self) -> Option<&str> {
        self.present(&self.item_reference)
    }

    /// The attributes that it reports: usually one.
    pub fn readings(&self) -> impl ExactSizeIterator<Item = Reading<'_>> {
        self.slots.iter().map(|slot| self.reading(slot))
    }

    /// The id of the event that carried it. The updates of one array share it.
    pub fn event_id(&self) -> &str {
        self.piece(&self.event_id)
    }

    /// The update object as the server wrote it, without the array of v6 around it.
    pub fn json(&self) -> &str {
        self.piece(&self.json)
    }

    #[inline]
    pub(crate) fn reading(&self, slot: &StoredReading) -> Reading<'_> {
        Reading {
            subscription: slot.subscription,
            attribute: self.piece(&slot.attribute),
            value: match &slot.value {
                StoredValue::Scalar(value) => *value,
                StoredValue::Text(span) => Value::Text(self.piece(span)),
                StoredValue::Json(span) => Value::Json(self.piece(span)),
            },
            reliability: self.present(&slot.reliability),
            priority: self.present(&slot.priority),
            status: self.present(&slot.status),
            error: self.present(&slot.error),
        }
    }

    #[inline]
    pub(crate) fn piece(&self, span: &Span) -> &str {
        &self.text[span.start as usize..span.end as usize]
    }

    #[inline]
    fn present(&self, span: &Span) -> Option<&str> {
        (!span.is_empty()).then(|| self.piece(span))
    }
}

impl fmt::Debug for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update")
            .field("event_id", &self.event_id())
            .field("object_id", &self.object_id())
            .field("item_reference", &self.item_reference())
            .field("readings", &self.readings().collect::<Vec<_>>())
            .finish()
    }
}

/// One attribute in an [`Update`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Reading<'a> {
    /// The subscription that asked for it, if any did.
    pub subscription: Option<Subscription>,
    /// The attribute's short name, such as `presentValue`.
    pub attribute: &'a str,
    /// Its value.
    pub value: Value<'a>,
    /// Such as `reliabilityEnumSet.reliable`, which is the default and may be left out.
    pub reliability: Option<&'a str>,
    /// The priority at which it was written, such as `writePriorityEnumSet.priorityDefault`.
    pub priority: Option<&'a str>,
    /// Such as `objectStatusEnumSet.osHighAlarm`. The server may leave out `osNormal`, the default.
    pub status: Option<&'a str>,
    /// Why it could not be read: a member of `statusEnumSet`, or JSON if the server sent a structure.
    pub error: Option<&'a str>,
}

/// The value of an attribute.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// The event does not hold it: it is a notification, or tells only of a condition.
    Absent,
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number written without a fraction. An analogue value can be one too: see [`Self::as_f64`].
    Integer(i64),
    /// A number written with a fraction or an exponent.
    Float(f64),
    /// Text, or a member of an enumeration, such as `binarypvEnumSet.bacbinActive`.
    Text(&'a str),
    /// A list, a structure, or a number that the other variants cannot hold, as JSON.
    Json(&'a str),
}

impl Value<'_> {
    /// The number, however it was written.
    #[expect(clippy::cast_precision_loss, reason = "the caller asks for a float")]
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.pad("(no value)"),
            Self::Null => f.pad("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(value) | Self::Json(value) => value.fmt(f),
        }
    }
}
