//! Errors as RFC 9457 problems.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mapier_commands::{Error, LedgerError, LedgerErrorKind};
use serde::Serialize;
use utoipa::ToSchema;

use crate::json;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused (RFC 9457).
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    /// The status's usual phrase.
    title: &'static str,
    status: u16,
    /// The cause, for a program to match on.
    code: &'static str,
    /// The cause and the remedy, for a person.
    detail: String,
    /// The value of `Retry-After`, in seconds.
    #[serde(skip)]
    retry_after: Option<u64>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &'static str, detail: impl Display) -> Self {
        Self {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: detail.to_string(),
            retry_after: (status == StatusCode::SERVICE_UNAVAILABLE).then_some(1),
        }
    }

    pub(crate) fn invalid_field(detail: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_field", detail)
    }

    pub(crate) fn invalid_parameter(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_parameter", detail)
    }

    pub(crate) fn no_such_key(key: &str) -> Self {
        let detail = format_args!(
            "the ledger has no message with the key {key:?}; GET /v1/messages lists the keys"
        );
        Self::new(StatusCode::NOT_FOUND, "no_such_key", detail)
    }

    pub(crate) fn unavailable(code: &'static str, detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail)
    }

    /// A whole HTTP/1.1 response, for a connection on which hyper has not read a request.
    pub(crate) fn to_http1_response(&self) -> String {
        let (Self { status, title, .. }, body) = (self, json::to_string(self));
        format!(
            "HTTP/1.1 {status} {title}\r\ncontent-type: {MEDIA_TYPE}\r\ncontent-length: {}\r\n\
             connection: close\r\n\r\n{body}",
            body.len()
        )
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let conflict = |code| Self::new(StatusCode::CONFLICT, code, &error);
        match &error {
            Error::InvalidKey { .. } | Error::InvalidBatchName => Self::invalid_field(error),
            Error::TooLarge { .. } => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", error)
            }
            Error::NoSuchKey { key, .. } => Self::no_such_key(key),
            Error::BodyDiffers { .. } => conflict("body_differs"),
            Error::OtherAccount { .. } => conflict("other_account"),
            Error::RetryRefused { .. } => conflict("retry_refused"),
            Error::BodyErased { .. } => conflict("body_erased"),
            Error::NotUnknown { .. } => conflict("not_unknown"),
            Error::TooSoonToResolve { wait, .. } => Self {
                retry_after: Some(wait.as_secs() + 1),
                ..conflict("too_soon")
            },
            Error::Ledger(error) => error.clone().into(),
            Error::ShutDown => Self::unavailable(
                "stopping",
                "this gateway is stopping; send the same request to another, or when it is back",
            ),
            _ => Self::unavailable("stopping", error),
        }
    }
}

impl From<LedgerError> for Problem {
    fn from(error: LedgerError) -> Self {
        if error.kind() == LedgerErrorKind::UnreadableRecord {
            return Self::new(StatusCode::INTERNAL_SERVER_ERROR, "damaged_entry", error);
        }
        let detail =
            format_args!("{error:#}. The request may have taken effect; it is safe to repeat");
        Self::unavailable("ledger_unavailable", detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let content_type = [(header::CONTENT_TYPE, MEDIA_TYPE)];
        let mut response = (status, content_type, json::to_string(&self)).into_response();
        let headers = response.headers_mut();
        if let Some(seconds) = self.retry_after {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
