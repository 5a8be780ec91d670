//! Deciding from a response's head how its body is read.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName};
use http::{Method, Response, StatusCode};

use super::open::EVENT_STREAM;
use super::{Cause, Refusal, Request, StreamBody};
use crate::media_type::{media_type, media_types};

/// Which responses count as a stream, besides those of the event-stream type.
#[derive(Clone, Copy, Default)]
pub(crate) struct Accepts {
    pub(crate) any_content_type: bool,
    /// A 202, or JSON that the request's `Accept` names. An MCP server answers a `POST` so.
    pub(crate) single_message: bool,
}

/// How a body becomes the framer's input.
pub(super) enum Format {
    Events,
    /// The whole body is the data of one event. An empty body is no event.
    SingleMessage {
        has_begun: bool,
    },
}

/// Passes a response that can be read as events, and describes any other.
pub(super) async fn accept(
    request: &Request,
    response: Response<StreamBody>,
    accepts: Accepts,
) -> Result<(Response<StreamBody>, Format), Cause> {
    // The standard allows only 200, but it knows only GET: other methods may well get 201 or 202.
    let is_success = match response.status().as_u16() {
        201 | 202 => request.method != Method::GET,
        status => status == 200,
    };
    if !is_success {
        return Err(Cause::Refused(Refusal::read(request, response).await));
    }
    let found = content_type(response.headers());
    let is_single_message = response.status() == StatusCode::ACCEPTED
        || (found.as_deref()).is_some_and(|found| is_accepted_json(request, found));
    match found.as_deref() {
        Some(EVENT_STREAM) => Ok((response, Format::Events)),
        _ if accepts.any_content_type => Ok((response, Format::Events)),
        _ if accepts.single_message && is_single_message => {
            Ok((response, Format::SingleMessage { has_begun: false }))
        }
        _ => Err(Cause::NotAnEventStream {
            url: request.shown_url(),
            found: found.unwrap_or_else(|| "no content type".to_owned()),
            reply: Refusal::read(request, response).await,
        }),
    }
}

pub(super) fn content_type(headers: &HeaderMap) -> Option<String> {
    media_type(&joined(headers, CONTENT_TYPE))
}

fn is_accepted_json(request: &Request, found: &str) -> bool {
    (found == "application/json" || found.ends_with("+json"))
        && media_types(&joined(&request.headers, ACCEPT)).any(|accepted| accepted == found)
}

fn joined(headers: &HeaderMap, name: HeaderName) -> String {
    let values = headers.get_all(name).into_iter();
    let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
    values.collect::<Vec<_>>().join(",")
}

impl Format {
    /// A chunk of the body as the framer takes it. A single message passes through the framer too,
    /// so that it has the same size limit and text decoding as any event.
    #[inline]
    pub(super) fn encode(&mut self, chunk: Bytes) -> Bytes {
        match self {
            Self::SingleMessage { has_begun } if !chunk.is_empty() => {
                as_data_lines(&chunk, !std::mem::replace(has_begun, true))
            }
            _ => chunk,
        }
    }

    /// What the framer must still be given once the body has ended.
    pub(super) fn take_ending(&mut self) -> Option<Bytes> {
        let is_due = matches!(self, Self::SingleMessage { has_begun: true });
        *self = Self::Events;
        is_due.then(|| Bytes::from_static(b"\n\n"))
    }
}

/// Drops each CR, which in JSON is only white space.
fn as_data_lines(chunk: &[u8], is_first: bool) -> Bytes {
    let mut lines = Vec::from(if is_first { "data: " } else { "" });
    for &byte in chunk {
        match byte {
            b'\r' => {}
            b'\n' => lines.extend_from_slice(b"\ndata: "),
            _ => lines.push(byte),
        }
    }
    lines.into()
}
