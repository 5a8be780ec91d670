//! What an operator does to a batch or to a parked item.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::extract::PathKey;
use crate::problem::Problem;
use crate::state::GatewayState;

/// What the cancellation of a batch found.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cancellation {
    /// Messages that never left, and are now not done.
    cancelled: u64,
    /// Messages that may have reached Mapier. They are not resent, and are now unknown.
    stopped: u64,
    /// Messages that Mapier had queued, which cannot be taken back.
    had_left: u64,
}

/// Cancel a batch
///
/// The same as `mapier ledger cancel --batch`. A name that no batch has gives counts of 0.
#[utoipa::path(post, path = "/v1/batches/{name}/cancel", params(("name" = String, Path)), responses(
    (status = 200, description = "What it found", body = Cancellation),
))]
pub(crate) async fn cancel_batch(
    State(state): State<Arc<GatewayState>>,
    PathKey(name): PathKey,
) -> Result<Json<Cancellation>, Problem> {
    // On a task of its own, so that a caller who goes away does not leave half a batch cancelled.
    let ledger = state.client.ledger().clone();
    let counts = tokio::spawn(async move { ledger.cancel_batch(&name).await });
    let counts = counts
        .await
        .unwrap_or(Err(mapier_commands::Error::ShutDown))?;
    Ok(Json(Cancellation {
        cancelled: counts.cancelled,
        stopped: counts.stopped,
        had_left: counts.had_left,
    }))
}

/// Retry a parked item
///
/// Offers it to its queue's subscribers again, with a fresh count of tries.
#[utoipa::path(post, path = "/v1/parked/{id}/retry", params(("id" = String, Path)), responses(
    (status = 204, description = "It is offered again"),
))]
pub(crate) async fn retry_parked(
    State(state): State<Arc<GatewayState>>,
    PathKey(id): PathKey,
) -> Result<StatusCode, Problem> {
    if state.client.unpark(&id).await? {
        return Ok(StatusCode::NO_CONTENT);
    }
    let detail = format_args!("no parked item has the id {id:?}; GET /v1/status lists them");
    Err(Problem::new(StatusCode::NOT_FOUND, "not_parked", detail))
}
