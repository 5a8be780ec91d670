//! Following redirects without handing a secret to another origin.

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Method, Response, StatusCode};

use super::endpoint::is_https;
use super::{Cause, Request, TransportError};

const MAX_REDIRECTS: usize = 10;

/// Marks a response that came after a 303, or a redirect that turned the request into a `GET`. Either means
/// that the server had acted on it.
#[derive(Clone, Copy)]
pub(super) struct AfterEffect;

/// Sends the request and those that its redirects call for, and returns the last response.
pub(super) async fn follow_all<B, Fut>(
    request: &Request,
    send: impl Fn(Request) -> Fut,
) -> Result<Response<B>, Cause>
where
    Fut: Future<Output = Result<Response<B>, TransportError>>,
{
    let give_up = |reason| Cause::Redirect {
        url: request.shown_url(),
        reason,
    };
    let mut hop = request.clone();
    let mut acted = false;
    for _ in 0..=MAX_REDIRECTS {
        let mut response = send(hop.clone()).await.map_err(|error| {
            let unsent = error.is_unsent() && !acted;
            error.unsent(unsent)
        })?;
        let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
        if let Some(location) = response
            .headers()
            .get(header::LOCATION)
            .filter(|_| is_redirect)
        {
            hop = follow(hop, response.status(), location).map_err(give_up)?;
            acted |= response.status() == StatusCode::SEE_OTHER || hop.method != request.method;
            continue;
        }
        if acted {
            response.extensions_mut().insert(AfterEffect);
        }
        return Ok(response);
    }
    Err(give_up("more than 10 times"))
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
        // The new origin is told which type is wanted, and nothing else.
        let accept = request.headers.remove(header::ACCEPT);
        request.headers = accept
            .map(|accept| (header::ACCEPT, accept))
            .into_iter()
            .collect();
    }
    request.endpoint = target;
    Ok(request)
}
