//! One frame of the response stream, borrowed or owned.

use std::fmt;

use mapier_types::{DecodeError, Frame};

/// One frame, not yet decoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Delivery<'a> {
    name: &'a str,
    id: &'a str,
    data: &'a str,
}

impl<'a> Delivery<'a> {
    /// A frame with this name, id and data. An empty id means none.
    pub const fn new(name: &'a str, id: &'a str, data: &'a str) -> Self {
        Self { name, id, data }
    }

    /// Splits `text`, which holds the name, the id and the data end to end.
    #[inline]
    pub(super) fn from_joined(text: &'a str, name_len: usize, id_len: usize) -> Self {
        let (name, rest) = text.split_at(name_len);
        let (id, data) = rest.split_at(id_len);
        Self { name, id, data }
    }

    /// The event's name, such as `command` or `message`.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The frame's own `id`, if it has one.
    pub fn id(&self) -> Option<&'a str> {
        Some(self.id).filter(|id| !id.is_empty())
    }

    /// The data as it came, which should be JSON.
    pub fn data(&self) -> &'a str {
        self.data
    }

    /// Decodes the frame, borrowing from it.
    ///
    /// # Errors
    /// Fails if the data is malformed. That concerns this frame alone: keep reading.
    #[inline]
    pub fn decode(&self) -> Result<Frame<'a>, DecodeError> {
        Frame::decode(self.name, self.data)
    }

    /// Copies the frame, so that it outlives the next call to the stream.
    pub fn into_owned(self) -> OwnedDelivery {
        OwnedDelivery {
            text: [self.name, self.id, self.data].concat(),
            name_len: self.name.len(),
            id_len: self.id.len(),
        }
    }
}

/// Leaves out the data, which may hold a message's text.
impl fmt::Debug for Delivery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("name", &self.name)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// A [`Delivery`] that owns its text, in one allocation.
///
/// ```
/// # use mapier_stream::Delivery;
/// let frame = Delivery::new("typing", "7", "{}").into_owned();
/// assert_eq!((frame.name(), frame.id(), frame.data()), ("typing", Some("7"), "{}"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct OwnedDelivery {
    text: String,
    name_len: usize,
    id_len: usize,
}

impl OwnedDelivery {
    /// Borrows the frame.
    pub fn as_delivery(&self) -> Delivery<'_> {
        Delivery::from_joined(&self.text, self.name_len, self.id_len)
    }

    /// The event's name, such as `command` or `message`.
    pub fn name(&self) -> &str {
        self.as_delivery().name()
    }

    /// The frame's own `id`, if it has one.
    pub fn id(&self) -> Option<&str> {
        self.as_delivery().id()
    }

    /// The data as it came, which should be JSON.
    pub fn data(&self) -> &str {
        self.as_delivery().data()
    }

    /// Decodes the frame, borrowing from it.
    ///
    /// # Errors
    /// As [`Delivery::decode`].
    pub fn decode(&self) -> Result<Frame<'_>, DecodeError> {
        self.as_delivery().decode()
    }
}

impl fmt::Debug for OwnedDelivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_delivery().fmt(f)
    }
}
