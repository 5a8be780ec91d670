//! An event's data as JSON.

use serde::Deserialize;

use crate::{Event, OwnedEvent};

impl<'a> Event<'a> {
    /// Decodes the data as JSON. The result may borrow from it.
    ///
    /// ```
    /// #[derive(serde::Deserialize)]
    /// struct Token<'a> {
    ///     text: &'a str,
    /// }
    /// let token: Token = sse_wire::Event::new(r#"{"text":"Hi"}"#).json()?;
    /// assert_eq!(token.text, "Hi");
    /// # Ok::<(), serde_json::Error>(())
    /// ```
    ///
    /// # Errors
    /// Fails if the data is not the JSON of a `T`.
    pub fn json<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.data())
    }
}

impl OwnedEvent {
    /// See [`Event::json`].
    ///
    /// # Errors
    /// Fails if the data is not the JSON of a `T`.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        self.as_event().json()
    }
}
