//! An event, borrowed and owned.

use alloc::string::String;
use core::{
    fmt,
    hash::{Hash, Hasher},
};

/// One event, borrowed from the chunk or the framer that holds its text.
///
/// ```
/// let event = sse_wire::Event::new("{}").with_name("update").with_id("7");
/// assert_eq!((event.name(), event.id(), event.data()), ("update", "7", "{}"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event<'a> {
    pub(crate) name: &'a str,
    pub(crate) id: &'a str,
    pub(crate) data: &'a str,
    pub(crate) has_own_id: bool,
}

impl<'a> Event<'a> {
    pub(crate) const DEFAULT_NAME: &'static str = "message";

    /// An event named `message`, with no id.
    pub const fn new(data: &'a str) -> Self {
        Self {
            name: Self::DEFAULT_NAME,
            id: "",
            data,
            has_own_id: false,
        }
    }

    /// The same event under another name. An empty name means `message`, as on the wire.
    #[must_use]
    pub const fn with_name(mut self, name: &'a str) -> Self {
        self.name = if name.is_empty() {
            Self::DEFAULT_NAME
        } else {
            name
        };
        self
    }

    /// The same event, as if its frame had this `id` field.
    #[must_use]
    pub const fn with_id(mut self, id: &'a str) -> Self {
        (self.id, self.has_own_id) = (id, true);
        self
    }

    /// The same event, as if its frame had no `id` field and an earlier one had set this id.
    #[must_use]
    pub const fn with_inherited_id(mut self, id: &'a str) -> Self {
        (self.id, self.has_own_id) = (id, false);
        self
    }

    /// The `event` field, or `message` if it was missing or empty.
    #[inline]
    pub const fn name(&self) -> &'a str {
        self.name
    }

    /// The last event id, or `""`. A frame with no `id` field inherits it from earlier frames, so
    /// use [`own_id`](Self::own_id) to tell events apart.
    #[inline]
    pub const fn id(&self) -> &'a str {
        self.id
    }

    /// The `id` field of this very frame. An empty field, which clears the last id, is `Some("")`.
    #[inline]
    pub const fn own_id(&self) -> Option<&'a str> {
        if self.has_own_id { Some(self.id) } else { None }
    }

    /// The `data` fields, joined by line feeds.
    #[inline]
    pub const fn data(&self) -> &'a str {
        self.data
    }

    /// Copies the event, in one allocation.
    #[inline(always)]
    pub fn into_owned(self) -> OwnedEvent {
        let mut text = String::with_capacity(self.data.len() + self.name_and_id_len());
        push_within_capacity(&mut text, self.data);
        self.own_with_data(text, 0)
    }

    /// The owned event whose data is the end of `text`, from `data_start` on. `text` must have
    /// room for the name and the id.
    #[inline(always)]
    pub(crate) fn own_with_data(self, mut text: String, data_start: usize) -> OwnedEvent {
        let name_start = text.len();
        push_within_capacity(&mut text, self.stored_name());
        let id_start = text.len();
        push_within_capacity(&mut text, self.id);
        OwnedEvent {
            text,
            data_start,
            name_start,
            id_start,
            has_own_id: self.has_own_id,
        }
    }

    /// The name as an owned event stores it: the default one takes no room.
    #[inline(always)]
    fn stored_name(self) -> &'a str {
        if self.name == Self::DEFAULT_NAME {
            ""
        } else {
            self.name
        }
    }

    #[inline(always)]
    pub(crate) fn name_and_id_len(self) -> usize {
        self.stored_name().len() + self.id.len()
    }
}

/// Appends without the code that grows a string. That code would keep `text` in memory instead of
/// registers, and moving it out of there stalls the CPU for longer than the copy takes.
#[inline(always)]
fn push_within_capacity(text: &mut String, piece: &str) {
    if !piece.is_empty() {
        assert!(piece.len() <= text.capacity() - text.len());
        text.push_str(piece);
    }
}

/// An [`Event`] that owns its text. It keeps no network buffer alive.
///
/// ```
/// let owned = sse_wire::Event::new("hello").with_id("1").into_owned();
/// assert_eq!(owned.as_event().own_id(), Some("1"));
/// ```
#[derive(Clone)]
pub struct OwnedEvent {
    /// The data, the name unless it is the default, and the id, end to end.
    text: String,
    /// Not zero if `text` was the framer's buffer, which starts with the field's name.
    data_start: usize,
    name_start: usize,
    id_start: usize,
    has_own_id: bool,
}

impl OwnedEvent {
    /// Borrows the event.
    #[inline]
    pub fn as_event(&self) -> Event<'_> {
        Event {
            name: self.name(),
            id: self.id(),
            data: self.data(),
            has_own_id: self.has_own_id,
        }
    }

    /// See [`Event::name`].
    #[inline]
    pub fn name(&self) -> &str {
        Event::new("")
            .with_name(&self.text[self.name_start..self.id_start])
            .name
    }

    /// See [`Event::id`].
    #[inline]
    pub fn id(&self) -> &str {
        &self.text[self.id_start..]
    }

    /// See [`Event::own_id`].
    #[inline]
    pub fn own_id(&self) -> Option<&str> {
        self.has_own_id.then(|| self.id())
    }

    /// See [`Event::data`].
    #[inline]
    pub fn data(&self) -> &str {
        &self.text[self.data_start..self.name_start]
    }

    /// The data, without a new allocation.
    pub fn into_data(mut self) -> String {
        self.text.truncate(self.name_start);
        self.text.drain(..self.data_start);
        self.text
    }
}

impl From<Event<'_>> for OwnedEvent {
    #[inline]
    fn from(event: Event<'_>) -> Self {
        event.into_owned()
    }
}

impl<'a> From<&'a OwnedEvent> for Event<'a> {
    #[inline]
    fn from(event: &'a OwnedEvent) -> Self {
        event.as_event()
    }
}

impl PartialEq for OwnedEvent {
    fn eq(&self, other: &Self) -> bool {
        self.as_event() == other.as_event()
    }
}

impl Eq for OwnedEvent {}

impl Hash for OwnedEvent {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_event().hash(state);
    }
}

impl fmt::Debug for OwnedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_event().fmt(f)
    }
}
