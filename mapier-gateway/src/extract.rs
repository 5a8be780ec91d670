//! Extractors like axum's, whose rejections are [`Problem`]s.

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use crate::limits::{BODY_TIMEOUT, MAX_BODY_BYTES};
use crate::problem::Problem;

/// A JSON object, whatever the `Content-Type`. Checking the type is a defence against forms on other
/// sites, and those cannot send the token.
pub(crate) struct JsonBody<T>(pub(crate) T);

/// The query string.
pub(crate) struct Params<T>(pub(crate) T);

/// The one variable segment of the path, decoded.
pub(crate) struct PathKey(pub(crate) String);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large = || {
            let detail = format_args!("the body is larger than {MAX_BODY_BYTES} bytes; send less");
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
        };
        let not_json = |cause: &dyn std::fmt::Display| {
            let detail = format_args!("the body must be one JSON object: {cause}");
            Problem::new(StatusCode::BAD_REQUEST, "invalid_json", detail)
        };
        let body = request.into_body();
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let bytes = match tokio::time::timeout(
            BODY_TIMEOUT,
            Limited::new(body, MAX_BODY_BYTES).collect(),
        )
        .await
        {
            Ok(Ok(collected)) => collected.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            Ok(Err(_)) => return Err(not_json(&"it was cut short")),
            Err(_) => {
                let detail = format_args!(
                    "the body did not arrive within {BODY_TIMEOUT:?}; check its Content-Length, and send it again"
                );
                return Err(Problem::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "request_timeout",
                    detail,
                ));
            }
        };
        // Serde would also read an array as a struct, by position.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(not_json(&"it does not start with a brace"));
        }
        let mut json = serde_json::Deserializer::from_slice(&bytes);
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            let cause = error.inner();
            match error.path().iter().next() {
                _ if !cause.is_data() => not_json(cause),
                Some(field) => Problem::invalid_field(format_args!("`{field}`: {cause}")),
                None => Problem::invalid_field(cause),
            }
        })?;
        json.end().map_err(|error| not_json(&error))?;
        Ok(Self(value))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = Query::try_from_uri(&parts.uri)
            .map_err(|error| Problem::invalid_parameter(error.body_text()))?;
        Ok(Self(query.0))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for PathKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        // Takes the last variable, since an application may mount the router under variables of its own.
        let segments = Path::<Vec<(String, String)>>::from_request_parts(parts, state).await;
        (segments.ok().and_then(|mut segments| segments.0.pop()))
            .map(|(_, key)| Self(key))
            .ok_or_else(|| {
                Problem::invalid_parameter("the key in the path must be percent-encoded UTF-8")
            })
    }
}
