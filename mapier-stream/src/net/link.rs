use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{HeaderMap, Response};
use hyper::body::Body;
use sse_wire::BytesFramer;

use super::open::accept;
use super::{BoxFuture, Cause, Connector, Request, StreamBody};
use crate::counters;

/// The I/O of one stream across its connections: the attempt or the body, and the framer.
///
/// All of it lives in fields, so a future that polls it can be dropped at any point.
pub(crate) struct Link {
    connector: Connector,
    any_content_type: bool,
    state: State,
    pub(crate) framer: BytesFramer,
}

enum State {
    Closed,
    Opening(BoxFuture<Result<Response<StreamBody>, Cause>>),
    Open(StreamBody),
}

pub(crate) enum Input {
    Opened(Box<HeaderMap>),
    /// The framer has more to read.
    Bytes,
    /// The caller must now [`close`](Link::close) the link.
    Closed(Box<Cause>),
}

impl Link {
    pub(crate) fn new(connector: Connector, framer: BytesFramer, any_content_type: bool) -> Self {
        Self {
            connector,
            any_content_type,
            state: State::Closed,
            framer,
        }
    }

    /// Starts an attempt with the request that `request` makes.
    pub(crate) fn connect(
        &mut self,
        request: impl Future<Output = Result<Request, Cause>> + Send + 'static,
    ) {
        let (connector, any_content_type) = (self.connector.clone(), self.any_content_type);
        let last_event_id = self.framer.last_event_id().to_owned();
        self.state = State::Opening(Box::pin(async move {
            let request = request.await?;
            tracing::debug!(url = request.shown_url(), "connecting");
            let response = connector.open(&request, &last_event_id).await?;
            accept(&request, response, any_content_type).await
        }));
    }

    /// Drops the attempt or the connection, and any half-read frame.
    pub(crate) fn close(&mut self) {
        if self.is_open() {
            counters::add(counters::DROPS, 1);
        }
        self.state = State::Closed;
        self.framer.reset();
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    /// Call this only once the framer has run dry. A closed link is pending for ever.
    #[inline]
    pub(crate) fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<Input> {
        let cause = match &mut self.state {
            State::Closed => return Poll::Pending,
            State::Open(body) => match ready!(Pin::new(body).poll_frame(cx)) {
                Some(Ok(frame)) => {
                    self.framer.push(frame.into_data().unwrap_or_default());
                    return Poll::Ready(Input::Bytes);
                }
                Some(Err(error)) => error.into(),
                None => Cause::Ended,
            },
            State::Opening(attempt) => match ready!(attempt.as_mut().poll(cx)) {
                Ok(response) => {
                    let (head, body) = response.into_parts();
                    tracing::debug!(version = ?head.version, "the stream is open");
                    counters::add(counters::CONNECTS, 1);
                    self.state = State::Open(body);
                    return Poll::Ready(Input::Opened(Box::new(head.headers)));
                }
                Err(cause) => cause,
            },
        };
        Poll::Ready(Input::Closed(Box::new(cause)))
    }
}
