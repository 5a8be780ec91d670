//! A caller's own HTTP client, in place of the connector's connections.

use std::future::poll_fn;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Body;
use tower_service::Service;

use super::body::BoxBody;
use super::{BoxError, BoxFuture, Request, TransportError};

type SendFn =
    dyn Fn(http::Request<Bytes>) -> BoxFuture<Result<Response<BoxBody>, BoxError>> + Send + Sync;

/// A tower service without its types.
#[derive(Clone)]
pub(crate) struct HttpService(Arc<SendFn>);

impl HttpService {
    /// `convert` makes the service's own type of request.
    pub(crate) fn new<S, R, B>(
        service: S,
        convert: fn(http::Request<Bytes>) -> Result<R, BoxError>,
    ) -> Self
    where
        S: Service<R, Response: Into<Response<B>>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        R: Send + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |request| {
            let mut service = service.clone();
            Box::pin(async move {
                let request = convert(request)?;
                let ready = poll_fn(|cx| service.poll_ready(cx).map_err(Into::into));
                ready.await?;
                let response = service.call(request).await.map_err(Into::into)?;
                Ok(response.into().map(boxed))
            })
        }))
    }

    /// No failure counts as unsent: the service may have sent, repeated or redirected the request.
    pub(super) async fn send(
        &self,
        request: &Request,
        prepared: http::Request<Bytes>,
    ) -> Result<Response<BoxBody>, TransportError> {
        // Other clients put the whole URL in their errors, with any key in its query.
        let response = (self.0)(prepared).await.map_err(|error| {
            TransportError::of_service(&request.endpoint, request.redact_error(error))
        })?;
        let request = request.clone();
        let redact = move |error| request.redact_error(error);
        Ok(response.map(|body| body.map_err(redact).boxed_unsync()))
    }
}

fn boxed(body: impl Body<Error: Into<BoxError>> + Send + 'static) -> BoxBody {
    body.map_frame(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining())))
        .map_err(Into::into)
        .boxed_unsync()
}
