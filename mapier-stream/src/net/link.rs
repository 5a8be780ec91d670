//! The I/O of one stream across its connections.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use http::header::{Entry, SET_COOKIE};
use http::{HeaderMap, Response, StatusCode, Version};
use hyper::body::Body;
use sse_wire::BytesFramer;

use super::accept::{Accepts, Format, accept};
use super::{BoxFuture, Carrier, Cause, Connector, CookieJar, Refusal, Request, StreamBody};
use crate::counters;

/// The attempt or the body that is under way, and the framer.
///
/// All of it lives in fields, so a future that polls it can be dropped at any point.
pub(crate) struct Link {
    connector: Connector,
    pub(crate) carrier: Carrier,
    pub(crate) accepts: Accepts,
    cookies: CookieJar,
    state: State,
    /// The status line of the response that was accepted last.
    pub(crate) status_line: Option<(Version, StatusCode)>,
    pub(crate) framer: BytesFramer,
}

enum State {
    Closed,
    Opening {
        attempt: BoxFuture<Result<Open, Cause>>,
        is_sent: Arc<AtomicBool>,
    },
    Open(Open),
}

struct Open {
    /// As it was sent, so that its secrets can be blanked where the server quotes them.
    request: Box<Request>,
    response: Box<Response<StreamBody>>,
    format: Format,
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
            carrier: Carrier::NewConnection,
            accepts: Accepts {
                any_content_type,
                single_message: false,
            },
            cookies: CookieJar::new(),
            state: State::Closed,
            status_line: None,
            framer,
        }
    }

    /// Starts an attempt with the request that `request` makes.
    pub(crate) fn connect(
        &mut self,
        request: impl Future<Output = Result<Request, Cause>> + Send + 'static,
    ) {
        let (connector, carrier) = (self.connector.clone(), self.carrier.clone());
        let (accepts, cookies) = (self.accepts, self.cookies.clone());
        let last_event_id = self.framer.last_event_id().to_owned();
        let is_sent = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_sent);
        let attempt = Box::pin(async move {
            let request = Box::new(request.await?.default_cookies(&cookies));
            tracing::debug!(url = request.shown_url(), "connecting");
            let on_sent = || flag.store(true, Ordering::Relaxed);
            let response =
                (connector.open_by(&carrier, &request, &last_event_id, &on_sent)).await?;
            let (response, format) = accept(&request, response, accepts).await?;
            Ok(Open {
                request,
                response: Box::new(response),
                format,
            })
        });
        self.state = State::Opening { attempt, is_sent };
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

    /// Whether the request has left and its response is awaited.
    pub(crate) fn is_awaiting_response(&self) -> bool {
        matches!(&self.state, State::Opening { is_sent, .. } if is_sent.load(Ordering::Relaxed))
    }

    /// The request of the open stream.
    pub(crate) fn request(&self) -> Option<&Request> {
        match &self.state {
            State::Open(open) => Some(&open.request),
            _ => None,
        }
    }

    /// The text at the end of the open stream that is no event, if it looks like a failure report:
    /// it is all that came, or it is a JSON object or HTML. An unknown field is not one.
    pub(crate) fn stray_text(&self, has_delivered: bool) -> Option<Cause> {
        let (request, text) = (self.request()?, self.framer.stray_text());
        let is_report = !text.is_empty() && (!has_delivered || text.starts_with(['{', '<']));
        is_report.then(|| Cause::StrayText {
            url: request.shown_url(),
            reply: Refusal::new(request, Response::new(text.into())),
        })
    }

    /// Call this only once the framer has run dry. A closed link is pending for ever.
    #[inline]
    pub(crate) fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<Input> {
        let State::Open(open) = &mut self.state else {
            return self.poll_opening(cx);
        };
        let closed = |cause| Poll::Ready(Input::Closed(Box::new(cause)));
        let chunk = match ready!(Pin::new(open.response.body_mut()).poll_frame(cx)) {
            Some(Ok(frame)) => open.format.encode(frame.into_data().unwrap_or_default()),
            Some(Err(error)) => return closed(error.into()),
            None => match open.format.take_ending() {
                Some(ending) => ending,
                None => return closed(Cause::Ended),
            },
        };
        self.framer.push(chunk);
        Poll::Ready(Input::Bytes)
    }

    fn poll_opening(&mut self, cx: &mut Context<'_>) -> Poll<Input> {
        let State::Opening { attempt, .. } = &mut self.state else {
            return Poll::Pending;
        };
        Poll::Ready(match ready!(attempt.as_mut().poll(cx)) {
            Ok(mut open) => {
                let (version, status) = (open.response.version(), open.response.status());
                tracing::debug!(?version, "the stream is open");
                counters::add(counters::CONNECTS, 1);
                let mut headers = std::mem::take(open.response.headers_mut());
                if let Entry::Occupied(mut cookies) = headers.entry(SET_COOKIE) {
                    cookies.iter_mut().for_each(|it| it.set_sensitive(true));
                }
                self.status_line = Some((version, status));
                self.state = State::Open(open);
                Input::Opened(Box::new(headers))
            }
            Err(cause) => Input::Closed(Box::new(cause)),
        })
    }
}
