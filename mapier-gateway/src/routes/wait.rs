//! `?wait=`, and the answer of a route that may leave a message open.

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use mapier_commands::Entry;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::limits::MAX_WAIT;
use crate::problem::Problem;
use crate::state::{GatewayState, StreamPermit};
use crate::watchers::Snapshot;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct WaitParams {
    /// How long to wait for a verdict, such as `10s`; 10 minutes at most.
    wait: Option<String>,
}

/// The wait that a request asks for, if any, with its permit. A handler reserves it before it acts, so
/// that a request which is refused for lack of a permit changes nothing.
pub(super) struct Wait(Option<(Duration, StreamPermit)>);

impl WaitParams {
    pub(super) fn reserve(self, state: &GatewayState) -> Result<Wait, Problem> {
        let Some(text) = self.wait else {
            return Ok(Wait(None));
        };
        let duration = (humantime::parse_duration(&text)
            .ok()
            .filter(|it| *it <= MAX_WAIT))
        .ok_or_else(|| {
            Problem::invalid_parameter(
                "`wait` is a number and a unit, such as 500ms or 10s, and 10m at most",
            )
        })?;
        Ok(Wait(Some((duration, state.stream_permit()?))))
    }
}

impl Wait {
    /// The message once it has a verdict, the time is up or the gateway closes.
    pub(super) async fn for_verdict(self, state: &GatewayState, entry: Entry) -> Snapshot {
        let Some((duration, mut permit)) = self.0.filter(|_| entry.verdict().is_none()) else {
            return Snapshot::from(&entry);
        };
        let mut changes = state.watchers.watch(&entry);
        // The entry holds the command's body, which need not stay in memory during the wait.
        drop(entry);
        tokio::select! {
            _ = changes.wait_for(|snapshot| snapshot.has_verdict) => {}
            () = tokio::time::sleep(duration) => {}
            () = permit.closed() => {}
        }
        changes.borrow().clone()
    }
}

/// 200 with a verdict, and 202 while the message is open.
pub(super) fn response(snapshot: &Snapshot) -> Response {
    let status = if snapshot.has_verdict {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    };
    (status, json(snapshot)).into_response()
}

pub(super) fn json(snapshot: &Snapshot) -> Response {
    (
        [(header::CONTENT_TYPE, "application/json")],
        snapshot.json.to_string(),
    )
        .into_response()
}
