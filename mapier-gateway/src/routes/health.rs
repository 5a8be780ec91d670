//! `/readyz`, `/healthz` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::state::GatewayState;

/// Short, so that metrics can still be scraped while the ledger does not answer.
const LEDGER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, ToSchema)]
pub(crate) struct Healthy {
    /// Always `ok`.
    status: &'static str,
}

/// Whether it can take a message
///
/// It can even while Mapier is unreachable, since the message waits in the ledger.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, description = "It can", body = Healthy)))]
pub(crate) async fn readyz(
    State(state): State<Arc<GatewayState>>,
) -> Result<Json<Healthy>, Problem> {
    check_ready(&state)
}

/// Whether messages are going out
///
/// Fails as `/readyz` does, and also while no lane is up or sending is paused.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "They are", body = Healthy)))]
pub(crate) async fn healthz(
    State(state): State<Arc<GatewayState>>,
) -> Result<Json<Healthy>, Problem> {
    let ready = check_ready(&state)?;
    let health = state.client.health();
    match (health.is_heard, health.paused) {
        (true, None) => Ok(ready),
        (true, Some(cause)) => Err(Problem::unavailable(
            "paused",
            format_args!("sending is paused: {cause}"),
        )),
        (false, cause) => Err(Problem::unavailable(
            "no_lane",
            cause.as_deref().unwrap_or("no lane is up yet"),
        )),
    }
}

/// Makes no query, so that a caller without the token causes no work in the ledger.
fn check_ready(state: &GatewayState) -> Result<Json<Healthy>, Problem> {
    state.client.check_running()?;
    if state.client.ledger().trouble().is_some() || state.feed.is_failing() {
        return Err(Problem::unavailable(
            "ledger_unavailable",
            "the ledger cannot be used; the gateway's log says why",
        ));
    }
    Ok(Json(Healthy { status: "ok" }))
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses(
    (status = 200, description = "The text format", body = String, content_type = "text/plain"),
))]
pub(crate) async fn metrics(State(state): State<Arc<GatewayState>>) -> Response {
    let backlog = tokio::time::timeout(LEDGER_TIMEOUT, state.client.backlog()).await;
    let backlog = backlog.ok().and_then(Result::ok);
    let text = state
        .metrics
        .render(&state.client.health(), backlog, state.open_streams());
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    )
        .into_response()
}
