//! Sending the request for a stream.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::Response;
use http::header::{self, HeaderName, HeaderValue};
use http_body_util::BodyExt;

use super::body::BoxBody;
use super::connection::Connection;
use super::connector::CONNECT_TIMEOUT;
use super::endpoint::origin;
use super::pool::{ConnectionBody, Slot};
use super::{Cause, Connector, HttpService, Request, StreamBody, TransportError, redirect};

pub(super) const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// What carries a stream's request.
#[derive(Clone)]
pub(crate) enum Carrier {
    /// A new connection that closes with the response, so that a retry never lands on a dead one.
    NewConnection,
    /// An idle connection of the connector, or a new one that is kept afterwards.
    PooledConnection,
    /// The caller's own client.
    Service(HttpService),
}

/// Tells the caller when a request leaves, and remembers that one has.
struct Progress<'a> {
    on_sent: &'a (dyn Fn() + Sync),
    has_sent: AtomicBool,
}

impl Progress<'_> {
    fn mark_sent(&self) {
        self.has_sent.store(true, Ordering::Relaxed);
        (self.on_sent)();
    }
}

impl Connector {
    /// Asks for an event stream on a new connection, follows redirects, and returns the response,
    /// whatever its status. This is the raw layer beneath [`EventSource`](crate::EventSource):
    /// the caller sets a deadline and frames the body.
    ///
    /// # Errors
    /// Fails if no response came, or a redirect cannot be followed safely.
    pub async fn open(
        &self,
        request: &Request,
        last_event_id: &str,
    ) -> Result<Response<StreamBody>, Cause> {
        self.open_with(request, last_event_id, || {}).await
    }

    /// As [`open`](Self::open), and calls `on_sent` when the server has been reached and a request
    /// leaves. A server may hold back its response's head until it has an event, so from then on
    /// the caller should wait as long as for an event.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub async fn open_with(
        &self,
        request: &Request,
        last_event_id: &str,
        on_sent: impl Fn() + Sync,
    ) -> Result<Response<StreamBody>, Cause> {
        self.open_by(&Carrier::NewConnection, request, last_event_id, &on_sent)
            .await
    }

    pub(super) async fn open_by(
        &self,
        carrier: &Carrier,
        request: &Request,
        last_event_id: &str,
        on_sent: &(dyn Fn() + Sync),
    ) -> Result<Response<StreamBody>, Cause> {
        let has_sent = AtomicBool::new(false);
        let progress = &Progress { on_sent, has_sent };
        let send = |hop: Request| async move {
            let response = match carrier {
                Carrier::NewConnection => {
                    let prepared = ask_for_stream(self.prepare(&hop)?, last_event_id);
                    self.send_on_new(&hop, prepared, None, progress).await?
                }
                Carrier::PooledConnection => {
                    let prepared = ask_for_stream(self.prepare(&hop)?, last_event_id);
                    self.send_on_pooled(&hop, prepared, progress).await?
                }
                Carrier::Service(service) => {
                    let prepared = ask_for_stream(self.prepare_direct(&hop)?, last_event_id);
                    progress.mark_sent();
                    service.send(&hop, prepared).await?
                }
            };
            hop.keep_cookies(response.headers());
            StreamBody::wrap(response, &hop.endpoint)
        };
        redirect::follow_all(request, send).await
    }

    async fn send_on_new(
        &self,
        request: &Request,
        prepared: http::Request<Bytes>,
        slot: Option<Slot>,
        progress: &Progress<'_>,
    ) -> Result<Response<BoxBody>, TransportError> {
        let endpoint = &request.endpoint;
        // The caller's connect timeout ends once a request has left, so later connections have their own.
        let has_sent = progress.has_sent.load(Ordering::Relaxed);
        let transport = self
            .connect(endpoint.uri(), has_sent.then_some(CONNECT_TIMEOUT))
            .await?;
        let connection = (Connection::new(transport).await)
            .map_err(|cause| TransportError::interrupted(endpoint, cause).unsent(true))?;
        progress.mark_sent();
        let response = connection.send(prepared).await;
        let response = response.map_err(|error| error.about(endpoint))?;
        Ok(response.map(|body| ConnectionBody::new(body, slot).boxed_unsync()))
    }

    async fn send_on_pooled(
        &self,
        request: &Request,
        prepared: http::Request<Bytes>,
        progress: &Progress<'_>,
    ) -> Result<Response<BoxBody>, TransportError> {
        let slot = self.pool().slot(origin(request.endpoint.uri()));
        if let Some(connection) = slot.take() {
            progress.mark_sent();
            match connection.send(prepared.clone()).await {
                Ok(response) => {
                    let body = |body| ConnectionBody::new(body, Some(slot)).boxed_unsync();
                    return Ok(response.map(body));
                }
                // The server closed the idle connection, and provably did not take the request.
                Err(error) if error.is_unsent => {}
                Err(error) => return Err(error.about(&request.endpoint)),
            }
        }
        self.send_on_new(request, prepared, Some(slot), progress)
            .await
    }
}

fn ask_for_stream(mut request: http::Request<Bytes>, last_event_id: &str) -> http::Request<Bytes> {
    let headers = request.headers_mut();
    headers
        .entry(header::ACCEPT)
        .or_insert(HeaderValue::from_static(EVENT_STREAM));
    headers
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-cache"));
    match HeaderValue::from_bytes(last_event_id.as_bytes()) {
        Ok(id) if id.is_empty() => {}
        Ok(id) => drop(headers.insert(LAST_EVENT_ID, id)),
        Err(_) => tracing::warn!(
            "the last event id holds a control character, so the stream cannot resume from it"
        ),
    }
    request
}
