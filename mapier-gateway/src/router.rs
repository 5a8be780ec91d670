//! Which path goes to which handler, and who may call it.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tower_http::cors::{AllowOrigin, CorsLayer};

use crate::problem::Problem;
use crate::routes::{actions, events, health, list, message, send};
use crate::state::GatewayState;
use crate::{Origin, openapi, page};

pub(crate) fn router(state: &Arc<GatewayState>) -> Router {
    let public = page::files()
        .route("/readyz", get(health::readyz))
        .route("/healthz", get(health::healthz))
        .method_not_allowed_fallback(wrong_method);
    let protected = Router::new()
        .route("/v1/messages", post(send::send).get(list::list))
        .route("/v1/messages/{key}", get(message::get_message))
        .route("/v1/messages/{key}/cancel", post(actions::cancel))
        .route("/v1/messages/{key}/retry", post(actions::retry))
        .route("/v1/messages/{key}/resolve", post(actions::resolve))
        .route("/v1/events", get(events::events))
        .route("/v1/status", get(page::status::status))
        .route(
            "/v1/batches/{name}/cancel",
            post(page::actions::cancel_batch),
        )
        .route("/v1/parked/{id}/retry", post(page::actions::retry_parked))
        .route("/metrics", get(health::metrics))
        .route("/openapi.json", get(openapi::document))
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .layer(middleware::from_fn_with_state(
            Arc::clone(state),
            require_token,
        ));
    let router = public
        .merge(protected)
        .layer(middleware::from_fn(log_and_add_headers));
    let router = match &state.settings.origins[..] {
        [] => router,
        origins => router.layer(cors(origins)),
    };
    router.with_state(Arc::clone(state))
}

async fn require_token(
    State(state): State<Arc<GatewayState>>,
    request: Request,
    next: Next,
) -> Response {
    if state.settings.token.is_presented_in(request.headers()) {
        return next.run(request).await;
    }
    let detail = "the token is missing or wrong; send `Authorization: Bearer` with the gateway's MAPIER_SERVE_TOKEN";
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail).into_response()
}

/// Logs the request, without its query or headers, and keeps the answer out of caches.
async fn log_and_add_headers(request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let mut response = next.run(request).await;
    tracing::debug!(%method, path = uri.path(), status = response.status().as_u16(), "request");
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

/// It answers preflights itself, since a browser sends them without the token.
fn cors(origins: &[Origin]) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.iter().map(|it| it.0.clone())))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers([
            header::AUTHORIZATION,
            header::CACHE_CONTROL,
            header::CONTENT_TYPE,
            HeaderName::from_static("last-event-id"),
        ])
        .expose_headers([header::RETRY_AFTER])
        .max_age(Duration::from_secs(600))
}

async fn no_route() -> Problem {
    let detail = "there is no such route; /openapi.json lists them, and a key in a path must be percent-encoded";
    Problem::new(StatusCode::NOT_FOUND, "no_such_route", detail)
}

async fn wrong_method(method: Method) -> Problem {
    let detail =
        format_args!("this route does not take {method}; the Allow header says what it takes");
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
}
