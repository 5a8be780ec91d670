//! A source's messages, decoded from JSON.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use serde::de::DeserializeOwned;

use super::{Error, Event, EventSource};

/// The messages of an [`EventSource`] as values of `T`, made by [`EventSource::json`].
///
/// It passes over heartbeats, reconnects and messages with no data. It stops with an error at an
/// event named `error`, and at a message that is not a `T`; both errors quote the server's text.
///
/// It is also a [`Stream`].
pub struct JsonStream<T> {
    source: EventSource,
    only_name: Option<String>,
    end: Option<End>,
    item: PhantomData<fn() -> T>,
}

/// The message that says that a stream is complete.
enum End {
    Data(String),
    Name(String),
}

impl EventSource {
    /// Reads only the messages, each decoded from JSON.
    ///
    /// ```
    /// # use mapier_stream::{EventSource, Request};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mapier_stream::BoxError> {
    /// # let server = mapier_sandbox::Server::replaying("data: {\"text\":\"Hi\"}\n\ndata: [DONE]\n\n").await?;
    /// # let url = server.url();
    /// #[derive(serde::Deserialize)]
    /// struct Token {
    ///     text: String,
    /// }
    ///
    /// let request = Request::post(&url)?.json_from(&serde_json::json!({ "prompt": "Hello" }))?;
    /// let mut tokens = EventSource::new(request)?.json::<Token>().until("[DONE]");
    /// while let Some(token) = tokens.next().await? {
    ///     assert_eq!(token.text, "Hi");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn json<T: DeserializeOwned>(self) -> JsonStream<T> {
        JsonStream {
            source: self,
            only_name: None,
            end: None,
            item: PhantomData,
        }
    }
}

impl<T: DeserializeOwned> JsonStream<T> {
    /// Ends at the message whose data is `marker`, such as `[DONE]`, and fails with
    /// [`Error::Unfinished`] if the source ends without it.
    #[must_use]
    pub fn until(mut self, marker: &str) -> Self {
        self.end = Some(End::Data(marker.to_owned()));
        self
    }

    /// As [`until`](Self::until), but the marker is an event's name, such as `message_stop`.
    /// That event is not decoded.
    #[must_use]
    pub fn until_event(mut self, name: &str) -> Self {
        self.end = Some(End::Name(name.to_owned()));
        self
    }

    /// Decodes only the events of this name. An event named `error` still stops the stream.
    #[must_use]
    pub fn only(mut self, name: &str) -> Self {
        self.only_name = Some(name.to_owned());
        self
    }

    /// Waits for the next value. `None` means that the stream is complete.
    ///
    /// # Errors
    /// An error means that the stream has stopped for good. Later calls give `None`.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it may stand in `select!`.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        poll_fn(|cx| self.poll_value(cx)).await
    }

    /// The source beneath, for its [last event id](EventSource::last_event_id).
    pub fn source(&self) -> &EventSource {
        &self.source
    }

    fn poll_value(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<T>, Error>> {
        while !self.source.is_stopped {
            match ready!(self.source.poll_step(cx))? {
                Some(Event::Message(())) => {}
                Some(_) => continue,
                None => {
                    return Poll::Ready(
                        self.end.as_ref().map_or(Ok(None), |end| Err(end.missing())),
                    );
                }
            }
            let message = self.source.link.framer.event();
            let is_wanted = (self.only_name.as_deref()).is_none_or(|name| name == message.name());
            let error = if self.end.as_ref().is_some_and(|end| end.is(message)) {
                None
            } else if message.name() == "error" {
                let text = self.source.sent_request().excerpt(message.data());
                Some(Error::Reported { text })
            } else if !is_wanted || message.data().trim().is_empty() {
                continue;
            } else {
                match message.json() {
                    Ok(value) => return Poll::Ready(Ok(Some(value))),
                    Err(cause) => Some(self.undecodable(cause)),
                }
            };
            self.source.stop(error)?;
        }
        Poll::Ready(Ok(None))
    }

    fn undecodable(&self, cause: serde_json::Error) -> Error {
        let request = self.source.sent_request();
        Error::Json {
            text: request.excerpt(self.source.link.framer.event().data()),
            // serde quotes a value that it did not expect.
            source: request.redact_error(cause.into()).into(),
        }
    }
}

impl End {
    fn is(&self, message: sse_wire::Event<'_>) -> bool {
        match self {
            Self::Data(marker) => message.data().trim() == marker,
            Self::Name(name) => message.name() == name,
        }
    }

    fn missing(&self) -> Error {
        let (Self::Data(marker) | Self::Name(marker)) = self;
        let marker = marker.clone();
        Error::Unfinished { marker }
    }
}

impl<T: DeserializeOwned> Stream for JsonStream<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_value(cx).map(Result::transpose)
    }
}

impl<T: DeserializeOwned> FusedStream for JsonStream<T> {
    fn is_terminated(&self) -> bool {
        self.source.is_stopped
    }
}

impl<T> fmt::Debug for JsonStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonStream")
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}
