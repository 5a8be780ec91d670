//! One attempt at a stream: the request, and the checks on the response's head.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Response};

use super::body::exchange;
use super::{Cause, Connector, Refusal, Request, StreamBody, TransportError, redirect};

const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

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
        let send = |hop: Request| async move { self.open_hop(&hop, last_event_id).await };
        redirect::follow_all(request, send).await
    }

    async fn open_hop(
        &self,
        request: &Request,
        last_event_id: &str,
    ) -> Result<Response<StreamBody>, TransportError> {
        let mut prepared = self.prepare(request)?;
        let headers = prepared.headers_mut();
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
        let endpoint = &request.endpoint;
        let transport = self.connect(endpoint.uri()).await?;
        exchange(transport, endpoint, prepared)
            .await
            .map_err(|error| TransportError::interrupted(endpoint, error))
    }
}

/// Passes a response that is an event stream, and describes any other.
pub(super) async fn accept(
    request: &Request,
    response: Response<StreamBody>,
    any_content_type: bool,
) -> Result<Response<StreamBody>, Cause> {
    // The standard allows only 200, but it knows only GET: other methods may well get 201 or 202.
    let is_accepted = match response.status().as_u16() {
        201 | 202 => request.method != Method::GET,
        status => status == 200,
    };
    if !is_accepted {
        return Err(Cause::Refused(Refusal::read(request, response).await));
    }
    let essence = |name| first_word(response.headers(), name);
    let coding = [
        (header::CONTENT_ENCODING, "identity"),
        (header::TRANSFER_ENCODING, "chunked"),
    ]
    .into_iter()
    .find_map(|(name, plain)| essence(name).filter(|coding| coding != plain));
    let found = match (essence(header::CONTENT_TYPE), coding) {
        (None, _) if !any_content_type => "no content type".to_owned(),
        (Some(other), _) if !any_content_type && other != EVENT_STREAM => other,
        (_, Some(coding)) => format!("a body compressed with {coding}"),
        _ => return Ok(response),
    };
    Err(Cause::NotAnEventStream {
        url: request.shown_url(),
        found,
    })
}

/// A header's value without its parameters, in lower case.
fn first_word(headers: &HeaderMap, name: HeaderName) -> Option<String> {
    let word = headers
        .get(name)?
        .as_bytes()
        .split(|&byte| byte == b';')
        .next()?
        .trim_ascii();
    (!word.is_empty()).then(|| word.to_ascii_lowercase().escape_ascii().to_string())
}
