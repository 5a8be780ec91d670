//! `?wait=`, and the answer of a route that may leave a message open.

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use mapier_commands::Entry;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::gateway::{Shared, StreamPlace};
use crate::limits::LONGEST_WAIT;
use crate::problem::Problem;
use crate::watches::Snapshot;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct WaitParams {
    /// How long to wait for a verdict, such as `10s`; 10 minutes at most.
    wait: Option<String>,
}

/// A wait that has been granted. It is asked for first, so that a refusal changes nothing.
pub(super) struct Wait(Option<(Duration, StreamPlace)>);

impl WaitParams {
    pub(super) fn grant(self, shared: &Shared) -> Result<Wait, Problem> {
        let Some(text) = self.wait else {
            return Ok(Wait(None));
        };
        let duration = (humantime::parse_duration(&text)
            .ok()
            .filter(|it| *it <= LONGEST_WAIT))
        .ok_or_else(|| {
            Problem::invalid_parameter(
                "`wait` is a number and a unit, such as 500ms or 10s, and 10m at most",
            )
        })?;
        Ok(Wait(Some((duration, shared.stream_place()?))))
    }
}

impl Wait {
    /// The message once it has a verdict, the time is up or the gateway closes.
    pub(super) async fn for_verdict(self, shared: &Shared, entry: Entry) -> Snapshot {
        let Some((duration, mut place)) = self.0.filter(|_| entry.verdict().is_none()) else {
            return Snapshot::from(&entry);
        };
        let mut changes = shared.watches.watch(&entry);
        // It holds the body.
        drop(entry);
        tokio::select! {
            _ = changes.wait_for(|snapshot| snapshot.has_verdict) => {}
            () = tokio::time::sleep(duration) => {}
            () = place.closed() => {}
        }
        changes.borrow().clone()
    }
}

/// 200 with a verdict, and 202 while the message is open.
pub(super) fn accepted(snapshot: &Snapshot) -> Response {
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
