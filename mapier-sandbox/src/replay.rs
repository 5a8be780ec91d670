//! A server that answers every request with one recorded stream.

use std::io;

use axum::Router;
use axum::http::header::CONTENT_TYPE;

use crate::{Listen, Server};

impl Server {
    /// Starts a server on a free port that answers every request with this event stream, and then
    /// ends the response.
    ///
    /// # Errors
    /// Fails if no port can be bound.
    pub async fn replaying(recording: impl Into<String>) -> io::Result<Self> {
        let response = ([(CONTENT_TYPE, "text/event-stream")], recording.into());
        let router = Router::new().fallback(async move || response);
        Self::start(router, Listen::default()).await
    }
}
