//! Writes one Server-Sent Events frame.

use std::fmt;

/// One frame, which [`Display`](fmt::Display) writes as it goes on the wire.
///
/// ```
/// use mapier_sandbox::Frame;
///
/// let frame = Frame::new("a\nb").name("tick").id("7");
/// assert_eq!(frame.to_string(), "id: 7\nevent: tick\ndata: a\ndata: b\n\n");
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Frame<'a> {
    id: Option<&'a str>,
    name: Option<&'a str>,
    data: &'a str,
}

impl<'a> Frame<'a> {
    /// A frame with a `data:` line for each line of `data`, and neither name nor id.
    pub fn new(data: &'a str) -> Self {
        Self {
            id: None,
            name: None,
            data,
        }
    }

    /// Adds an `event:` line.
    pub fn name(mut self, name: &'a str) -> Self {
        self.name = Some(name);
        self
    }

    /// Adds an `id:` line, or none for `None`.
    pub fn id(mut self, id: impl Into<Option<&'a str>>) -> Self {
        self.id = id.into();
        self
    }
}

impl fmt::Display for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(id) = self.id {
            writeln!(f, "id: {id}")?;
        }
        if let Some(name) = self.name {
            writeln!(f, "event: {name}")?;
        }
        for line in self.data.split('\n') {
            writeln!(f, "data: {line}")?;
        }
        writeln!(f)
    }
}
