//! What can be subscribed to, and the handle of a subscription.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ActivityKind;

/// Notifications name attributes with this prefix, which request paths do not accept.
pub(crate) const ATTRIBUTE_PREFIX: &str = "attributeEnumSet.";

/// The handle of a subscription.
///
/// It stays the same when the stream is replaced, and across a [`Checkpoint`](crate::Checkpoint).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subscription(pub(crate) u64);

/// What a subscription is for.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// The value of one attribute.
    Point(Point),
    /// Alarms, audits or both.
    Activities(Activities),
}

impl From<Point> for Subject {
    fn from(point: Point) -> Self {
        Self::Point(point)
    }
}

impl From<Activities> for Subject {
    fn from(activities: Activities) -> Self {
        Self::Activities(activities)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Point(point) => point.fmt(f),
            Self::Activities(activities) => f.write_str(match activities.kind {
                Some(ActivityKind::Alarm) => "alarms",
                Some(ActivityKind::Audit) => "audits",
                None => "alarms and audits",
            }),
        }
    }
}

/// One attribute of one object, written `OBJECT[:ATTRIBUTE]`.
///
/// ```
/// use metasys_stream::Point;
///
/// let point: Point = "c5a1f0de-7b52-5e0c-9d41-3f6a8b2e7c90".parse()?;
/// assert_eq!(point.attribute(), "presentValue");
/// # Ok::<(), metasys_stream::InvalidPoint>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Point {
    object_id: String,
    attribute: String,
}

impl Point {
    /// Names an attribute, such as `presentValue`, of the object with this id.
    ///
    /// # Errors
    /// Fails if either is empty or could not be one segment of a path, as with an item reference.
    pub fn new(object_id: &str, attribute: &str) -> Result<Self, InvalidPoint> {
        let attribute = attribute
            .strip_prefix(ATTRIBUTE_PREFIX)
            .unwrap_or(attribute);
        let is_name = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && (text.bytes()).all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
        };
        if !is_name(object_id) || !is_name(attribute) {
            return Err(InvalidPoint(()));
        }
        // A GUID means the same in either case, and the server writes it in lower case.
        let is_guid = object_id
            .bytes()
            .all(|b| b.is_ascii_hexdigit() || b == b'-');
        Ok(Self {
            object_id: if is_guid && object_id.len() == 36 {
                object_id.to_ascii_lowercase()
            } else {
                object_id.to_owned()
            },
            attribute: attribute.to_owned(),
        })
    }

    /// The object's id.
    pub fn object_id(&self) -> &str {
        &self.object_id
    }

    /// The attribute's short name.
    pub fn attribute(&self) -> &str {
        &self.attribute
    }

    /// The path below `/objects/`.
    pub(crate) fn path(&self) -> String {
        format!("{}/attributes/{}", self.object_id, self.attribute)
    }
}

impl FromStr for Point {
    type Err = InvalidPoint;

    fn from_str(text: &str) -> Result<Self, InvalidPoint> {
        let (object_id, attribute) = text.split_once(':').unwrap_or((text, "presentValue"));
        Self::new(object_id, attribute)
    }
}

impl TryFrom<String> for Point {
    type Error = InvalidPoint;

    fn try_from(text: String) -> Result<Self, InvalidPoint> {
        text.parse()
    }
}

impl From<Point> for String {
    fn from(point: Point) -> Self {
        point.to_string()
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.object_id, self.attribute)
    }
}

/// The text does not name a [`Point`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "a point is an object's id (its GUID, not its item reference), \
     then optionally a colon and an attribute's name, such as presentValue"
)]
pub struct InvalidPoint(());

/// Which alarms and audits to follow.
///
/// ```
/// let urgent = metasys_stream::Activities::alarms().filter("priorityRange", "0,70");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[must_use]
pub struct Activities {
    pub(crate) kind: Option<ActivityKind>,
    pub(crate) filters: Vec<(String, String)>,
}

impl Activities {
    /// Alarms and audits.
    pub fn all() -> Self {
        Self::of(None)
    }

    /// Alarms alone.
    pub fn alarms() -> Self {
        Self::of(Some(ActivityKind::Alarm))
    }

    /// Audits alone.
    pub fn audits() -> Self {
        Self::of(Some(ActivityKind::Audit))
    }

    /// Adds a query parameter of `GET /activities`, such as `object`, `space` or `priorityRange`.
    pub fn filter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.filters.push((name.into(), value.into()));
        self
    }

    fn of(kind: Option<ActivityKind>) -> Self {
        Self {
            kind,
            filters: Vec::new(),
        }
    }
}
