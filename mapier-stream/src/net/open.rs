//! One attempt at a stream: the request, its redirects, and the checks on the response's head.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Response, StatusCode};

use super::body::exchange;
use super::endpoint::is_https;
use super::{Cause, Connector, Refusal, Request, StreamBody, TransportError};

const MAX_REDIRECTS: usize = 10;
const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// Marks a response that came after a redirect had turned the request into a `GET`.
#[derive(Clone, Copy)]
pub(super) struct Acted;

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
        let mut hop = request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let acted = hop.method != request.method;
            let mut response = self.open_hop(&hop, last_event_id).await.map_err(|error| {
                let unsent = error.is_unsent() && !acted;
                error.unsent(unsent)
            })?;
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            if let Some(location) = response
                .headers()
                .get(header::LOCATION)
                .filter(|_| is_redirect)
            {
                hop =
                    follow(hop, response.status(), location).map_err(|reason| Cause::Redirect {
                        url: request.shown_url(),
                        reason,
                    })?;
                continue;
            }
            if acted {
                response.extensions_mut().insert(Acted);
            }
            return Ok(response);
        }
        Err(Cause::Redirect {
            url: request.shown_url(),
            reason: "more than 10 times",
        })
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

/// The request that follows a redirect, or why there is none.
fn follow(
    mut request: Request,
    status: StatusCode,
    location: &HeaderValue,
) -> Result<Request, &'static str> {
    let target = request
        .endpoint
        .join(&String::from_utf8_lossy(location.as_bytes()));
    let target = target.map_err(|_| "to something that is not an HTTP URL")?;
    if is_https(request.endpoint.uri()) && !is_https(target.uri()) {
        return Err("from HTTPS to plain HTTP");
    }
    let becomes_get = match status.as_u16() {
        301 | 302 => request.method == Method::POST,
        status => status == 303,
    };
    if becomes_get {
        (request.method, request.body) = (Method::GET, Bytes::new());
        request.headers.remove(header::CONTENT_TYPE);
        request.headers.remove(header::CONTENT_LENGTH);
    }
    if target.url().origin() != request.endpoint.url().origin() {
        if !request.body.is_empty() {
            return Err("to another origin, where the request's body may not follow");
        }
        request.headers.clear();
    }
    request.endpoint = target;
    Ok(request)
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
    let found = match (
        essence(header::CONTENT_TYPE),
        essence(header::CONTENT_ENCODING),
    ) {
        (None, _) if !any_content_type => "no content type".to_owned(),
        (Some(other), _) if !any_content_type && other != EVENT_STREAM => other,
        (_, Some(coding)) if coding != "identity" => format!("a body compressed with {coding}"),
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
