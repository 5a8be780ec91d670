//! `GET /v1/events`.

use std::sync::Arc;

use axum::extract::{Extension, State};
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::extract::Params;
use crate::problem::Problem;
use crate::socket::SharedSocket;
use crate::sse;
use crate::state::GatewayState;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventParams {
    /// The id to resume after, where there is no `Last-Event-ID`; `0` for the start of the log.
    after: Option<String>,
}

/// Follow the event log
///
/// Mapier's events under their own names, `verdict` with a `Message`, and `gap` with a `Gap`. With an id it
/// resumes, on any gateway of the ledger; with none it starts now.
#[utoipa::path(get, path = "/v1/events", params(("Last-Event-ID" = Option<String>, Header), EventParams), responses(
    (status = 200, description = "An event stream", body = String, content_type = "text/event-stream"),
))]
pub(crate) async fn events(
    State(state): State<Arc<GatewayState>>,
    Params(params): Params<EventParams>,
    socket: Option<Extension<SharedSocket>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let permit = state.stream_permit()?;
    // The header takes precedence, because a client that reconnects keeps its first URL.
    let header = (headers.get("last-event-id"))
        .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    let id = header
        .into_iter()
        .chain(params.after)
        .find(|id| !id.is_empty());
    let socket = socket.map(|Extension(socket)| socket);
    let (reader, first_frame) = state.feed.reader(id.as_deref(), socket).await?;
    let frames = stream::unfold(reader, async |mut reader| {
        Some((reader.next().await?, reader))
    });
    Ok(sse::respond(
        stream::iter([first_frame]).chain(frames),
        permit,
    ))
}
