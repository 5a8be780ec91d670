//! The body of a streamed response, whatever carries it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Response;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame};

use super::endpoint::Endpoint;
use super::inflate::Inflated;
use super::{BoxError, TransportError};

pub(super) type BoxBody = UnsyncBoxBody<Bytes, BoxError>;

/// A response body, inflated if the server compressed it. Dropping it ends the response.
pub struct StreamBody {
    body: Inflated<BoxBody>,
    url: String,
}

impl StreamBody {
    pub(super) fn wrap(
        response: Response<BoxBody>,
        endpoint: &Endpoint,
    ) -> Result<Response<Self>, TransportError> {
        let url = endpoint.to_string();
        Ok(Inflated::wrap(response, endpoint)?.map(|body| Self { body, url }))
    }
}

impl Body for StreamBody {
    type Data = Bytes;
    type Error = TransportError;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        Pin::new(&mut self.body)
            .poll_frame(cx)
            .map_err(|error| TransportError::interrupted(&self.url, error))
    }
}

impl fmt::Debug for StreamBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamBody")
            .field("url", &self.url)
            .finish_non_exhaustive()
    }
}
