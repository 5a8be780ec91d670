//! `/readyz`, `/healthz` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::gateway::Shared;
use crate::problem::Problem;

/// A scrape is most wanted when the ledger is away, so it does not wait for long.
const LEDGER_WAIT: Duration = Duration::from_secs(3);

#[derive(Serialize, ToSchema)]
pub(crate) struct Healthy {
    /// Always `ok`.
    status: &'static str,
}

/// Whether it can take a message
///
/// It can while Mapier is away: the message waits in the ledger.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, description = "It can", body = Healthy)))]
pub(crate) async fn readyz(State(shared): State<Arc<Shared>>) -> Result<Json<Healthy>, Problem> {
    check_ready(&shared)
}

/// Whether messages are going out
///
/// Fails as `/readyz` does, and also while no lane is up or sending is paused.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "They are", body = Healthy)))]
pub(crate) async fn healthz(State(shared): State<Arc<Shared>>) -> Result<Json<Healthy>, Problem> {
    let ready = check_ready(&shared)?;
    let health = shared.client.health();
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

/// It answers from what the gateway knows, so a caller with no token causes no work in the ledger.
fn check_ready(shared: &Shared) -> Result<Json<Healthy>, Problem> {
    shared.client.check_running()?;
    if shared.client.ledger().trouble().is_some() || shared.feed.is_failing() {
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
pub(crate) async fn metrics(State(shared): State<Arc<Shared>>) -> Response {
    let backlog = tokio::time::timeout(LEDGER_WAIT, shared.client.backlog()).await;
    let backlog = backlog.ok().and_then(Result::ok);
    let text = shared
        .metrics
        .render(&shared.client.health(), backlog, shared.open_streams());
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    )
        .into_response()
}
