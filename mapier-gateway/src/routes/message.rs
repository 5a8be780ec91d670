//! `GET /v1/messages/{key}`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use sse_wire::Frame;

use super::wait::{self, WaitParams};
use crate::extract::{Params, PathKey};
use crate::message::Message;
use crate::problem::Problem;
use crate::sse;
use crate::state::GatewayState;

/// Get a message, or follow it
///
/// With `Accept: text/event-stream`, it sends the message now and whenever it changes: as the event `verdict`
/// if it has one, and else as `progress`. An event's id is the message's revision.
#[utoipa::path(get, path = "/v1/messages/{key}", params(("key" = String, Path), WaitParams), responses(
    (status = 200, description = "The message", content((Message = "application/json"), (String = "text/event-stream"))),
))]
pub(crate) async fn get_message(
    State(state): State<Arc<GatewayState>>,
    PathKey(key): PathKey,
    Params(wait): Params<WaitParams>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let response = if sse::is_requested(&headers) {
        follow(&state, &key).await?
    } else {
        let wait = wait.reserve(&state)?;
        wait::json(&wait.for_verdict(&state, state.entry(&key).await?).await)
    };
    Ok(([(header::VARY, "accept")], response).into_response())
}

/// The stream stays open after a verdict, which a late settlement, a finding or a retry can replace.
async fn follow(state: &GatewayState, key: &str) -> Result<Response, Problem> {
    let permit = state.stream_permit()?;
    let mut changes = state.watchers.watch(&state.entry(key).await?);
    changes.mark_changed();
    let frames = stream::unfold(changes, async |mut changes| {
        changes.changed().await.ok()?;
        let snapshot = changes.borrow_and_update().clone();
        let name = if snapshot.has_verdict {
            "verdict"
        } else {
            "progress"
        };
        let id = snapshot.revision.to_string();
        Some((
            sse::encode(Frame::new().id(&id).name(name).data(&snapshot.json)),
            changes,
        ))
    });
    Ok(sse::respond(frames, permit))
}
