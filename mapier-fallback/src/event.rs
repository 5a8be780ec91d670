//! The events that a subscriber receives, and how their payloads are decoded.

use compact_str::CompactString;
use serde::de::DeserializeOwned;

use crate::{BoxError, Version};

/// One event of a subscription, from either channel.
#[derive(Debug, Clone)]
pub struct Event<E> {
    // Names and ids are short: held inline, they cost no allocation.
    pub(crate) name: CompactString,
    pub(crate) id: Option<CompactString>,
    pub(crate) version: Option<Version>,
    pub(crate) origin: Origin,
    pub(crate) missed: u32,
    /// Its bytes on the wire, which stand in for its memory in the limits on buffers.
    pub(crate) size: u32,
    pub(crate) data: E,
}

/// The size is left out, so that white space in the payload makes no difference.
impl<E: PartialEq> PartialEq for Event<E> {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.id, &self.version) == (&other.name, &other.id, &other.version)
            && (self.origin, self.missed, &self.data) == (other.origin, other.missed, &other.data)
    }
}

/// How an event came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The stream pushed it.
    Stream,
    /// It was made from a snapshot of a version not seen before.
    Poll,
    /// It was made from a snapshot of the version last delivered, because something before that
    /// version may have been lost. The subscriber may have seen it already.
    Repair,
}

impl<E> Event<E> {
    /// An event as the stream would push it, with no id or version. For testing a reducer.
    pub fn new(name: &str, data: E) -> Self {
        Self {
            name: name.into(),
            id: None,
            version: None,
            origin: Origin::Stream,
            missed: 0,
            size: 0,
            data,
        }
    }

    /// Its name. A frame without one is called `message`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its payload.
    pub fn data(&self) -> &E {
        &self.data
    }

    /// Its payload, by value.
    pub fn into_data(self) -> E {
        self.data
    }

    /// How it came.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The `id` field of its own frame, if it was pushed and had one.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// Its version, or that of the snapshot it was made from.
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    /// How many events were dropped just before this one because they went unread for too long.
    /// Once the reader has caught up, a snapshot makes up for them.
    pub fn missed(&self) -> u32 {
        self.missed
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size as usize
    }

    #[inline]
    pub(crate) fn set_size(&mut self, bytes: usize) {
        self.size = bytes.try_into().unwrap_or(u32::MAX);
    }
}

/// Decodes an event's data or a snapshot's body.
///
/// Every type that implements [`serde::Deserialize`] is decoded from JSON. Implement this trait
/// instead for another format, or to pick a type by the event's name:
///
/// ```
/// use mapier_fallback::{BoxError, Decode};
///
/// enum Update {
///     Progress(u8),
///     Log(String),
/// }
///
/// impl Decode for Update {
///     fn decode(name: &str, text: &str) -> Result<Self, BoxError> {
///         match name {
///             "progress" => Ok(Self::Progress(text.parse()?)),
///             _ => Ok(Self::Log(text.to_owned())),
///         }
///     }
/// }
/// ```
pub trait Decode: Sized {
    /// Decodes `text`. For a snapshot, `name` is empty.
    ///
    /// # Errors
    /// An event that fails is reported and polled for. A snapshot that fails is a failed poll.
    fn decode(name: &str, text: &str) -> Result<Self, BoxError>;
}

impl<T: DeserializeOwned> Decode for T {
    #[inline]
    fn decode(_name: &str, text: &str) -> Result<Self, BoxError> {
        Ok(serde_json::from_str(text)?)
    }
}
