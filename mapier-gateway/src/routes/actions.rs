//! What an operator does to a message: cancel, retry and resolve.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use mapier_commands::Finding;
use serde::Deserialize;
use utoipa::ToSchema;

use super::wait::{self, WaitParams};
use crate::extract::{JsonBody, Params, PathKey};
use crate::message::Message;
use crate::problem::Problem;
use crate::state::GatewayState;

/// Limited, because the note is repeated wherever the message is shown.
const MAX_NOTE_CHARS: usize = 1000;

/// Cancel a message
///
/// One that never left ends as not done, and one that may have reached Mapier as unknown. One that Mapier has
/// queued cannot be taken back, and stays as it is.
#[utoipa::path(post, path = "/v1/messages/{key}/cancel", params(("key" = String, Path)), responses(
    (status = 200, description = "It has a verdict: read which", body = Message),
    (status = 202, description = "Mapier has queued it, and it is still open", body = Message),
))]
pub(crate) async fn cancel(
    State(state): State<Arc<GatewayState>>,
    PathKey(key): PathKey,
) -> Result<Response, Problem> {
    let entry = state
        .client
        .ledger()
        .cancel_entry(&state.entry(&key).await?)
        .await?;
    Ok(wait::response(&(&entry).into()))
}

/// Retry a message
///
/// Adds a try to a message that is not done. If a try is open, it answers with that one.
#[utoipa::path(post, path = "/v1/messages/{key}/retry", params(("key" = String, Path), WaitParams), responses(
    (status = 200, description = "It has a verdict", body = Message),
    (status = 202, description = "It is open", body = Message),
))]
pub(crate) async fn retry(
    State(state): State<Arc<GatewayState>>,
    PathKey(key): PathKey,
    Params(wait): Params<WaitParams>,
) -> Result<Response, Problem> {
    let wait = wait.reserve(&state)?;
    let entry = state
        .client
        .ledger()
        .retry(&state.entry(&key).await?)
        .await?;
    Ok(wait::response(&wait.for_verdict(&state, entry).await))
}

/// What an operator has found out.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resolution {
    #[serde(rename = "as")]
    found: Found,
    /// How they know, in 1 to 1,000 characters.
    note: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Found {
    Done,
    #[serde(alias = "not-done")]
    NotDone,
}

/// Resolve an unknown verdict
///
/// `not_done` allows a retry, so it is refused within 6 minutes of the last attempt.
#[utoipa::path(post, path = "/v1/messages/{key}/resolve", params(("key" = String, Path)), request_body = Resolution, responses(
    (status = 200, description = "The message, marked as resolved", body = Message),
))]
pub(crate) async fn resolve(
    State(state): State<Arc<GatewayState>>,
    PathKey(key): PathKey,
    JsonBody(resolution): JsonBody<Resolution>,
) -> Result<Response, Problem> {
    let note = resolution.note.trim();
    if !(1..=MAX_NOTE_CHARS).contains(&note.chars().count()) {
        return Err(Problem::invalid_field(
            "`note`: say how you know, in 1 to 1,000 characters",
        ));
    }
    let finding = match resolution.found {
        Found::Done => Finding::Done,
        Found::NotDone => Finding::NotDone,
    };
    let entry = state
        .client
        .ledger()
        .resolve(&state.entry(&key).await?, finding, note)
        .await?;
    Ok(wait::response(&(&entry).into()))
}
