//! The HTTP side of the dual-mode route.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::header::{ACCEPT, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::resource::{Delivery, Faults, Resource};
use crate::{SseStream, lock};

type Shared = Arc<Mutex<Resource>>;

pub(super) fn router(resource: Shared) -> Router {
    Router::new()
        .route("/resource", get(read).patch(change))
        .route("/faults", put(set_faults))
        .with_state(resource)
}

async fn read(State(resource): State<Shared>, headers: HeaderMap) -> Response {
    let accept = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
    if accept.is_some_and(|types| types.contains("text/event-stream")) {
        return open_stream(&mut lock(&resource));
    }
    let (response, delay) = answer_poll(&mut lock(&resource));
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    response
}

fn open_stream(resource: &mut Resource) -> Response {
    resource.connects += 1;
    if let Some(status) = resource.faults.stream_status {
        return refuse(status, &resource.faults);
    }
    let (stream, response) = SseStream::open();
    stream.comment("connected");
    resource.open_streams().push(stream);
    response
}

fn answer_poll(resource: &mut Resource) -> (Response, Duration) {
    resource.polls += 1;
    let response = match resource.faults.poll_status {
        Some(status) => refuse(status, &resource.faults),
        None => Json(resource.snapshot()).into_response(),
    };
    let delay = Duration::from_millis(resource.faults.poll_delay_ms);
    (response, delay)
}

fn refuse(status: u16, faults: &Faults) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = faults
        .retry_after
        .as_deref()
        .map(|wait| (RETRY_AFTER, wait));
    (status, AppendHeaders(retry_after)).into_response()
}

#[derive(Deserialize)]
struct ChangeQuery {
    #[serde(default)]
    delivery: Delivery,
}

async fn change(
    State(resource): State<Shared>,
    Query(query): Query<ChangeQuery>,
    Json(fields): Json<Map<String, Value>>,
) -> Json<Value> {
    let mut resource = lock(&resource);
    resource.change(fields, query.delivery);
    Json(resource.snapshot())
}

async fn set_faults(State(resource): State<Shared>, Json(faults): Json<Faults>) -> StatusCode {
    lock(&resource).faults = faults;
    StatusCode::NO_CONTENT
}
