//! The HTTP side of the dual-mode route.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{self, Path, Query};
use axum::http::header::{ACCEPT, AUTHORIZATION, COOKIE, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tower_http::cors::{AllowOrigin, CorsLayer};

use super::resource::{Change, Delivery, Faults, Streams};
use super::state::State;
use crate::{SseStream, lock};

type Shared = extract::State<Arc<Mutex<State>>>;
type Key = Option<Path<String>>;

pub(super) fn router(state: Arc<Mutex<State>>) -> Router {
    let cors = CorsLayer::very_permissive()
        .allow_origin(AllowOrigin::predicate(|origin, _| is_loopback(origin)))
        .expose_headers([RETRY_AFTER]);
    Router::new()
        .route("/resource", get(read).patch(change))
        .route("/resources", get(read_all))
        .route("/resources/{key}", get(read).patch(change))
        .route("/faults", put(set_faults))
        .route("/stats", get(stats))
        .layer(cors)
        .with_state(state)
}

fn is_loopback(origin: &HeaderValue) -> bool {
    Uri::try_from(origin.as_bytes())
        .is_ok_and(|origin| matches!(origin.host(), Some("localhost" | "127.0.0.1" | "[::1]")))
}

async fn read(state: Shared, key: Key, headers: HeaderMap) -> Response {
    let key = key.as_ref().map(|key| key.as_str());
    if header(&headers, ACCEPT).contains("text/event-stream") {
        return open_stream(&mut lock(&state), &headers, |state| {
            &mut state.resource(key).streams
        });
    }
    let (response, delay) = answer_poll(&mut lock(&state), key, &headers);
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    response
}

async fn read_all(state: Shared, headers: HeaderMap) -> Response {
    open_stream(&mut lock(&state), &headers, |state| {
        &mut state.shared_streams
    })
}

fn open_stream(
    state: &mut State,
    headers: &HeaderMap,
    streams: impl FnOnce(&mut State) -> &mut Streams,
) -> Response {
    state.connects += 1;
    if let Some(refusal) = refusal(state.faults.stream_status, &state.faults, headers) {
        return refusal;
    }
    let (stream, response) = SseStream::open();
    stream.comment("connected");
    streams(state).open().push(stream);
    response
}

fn answer_poll(state: &mut State, key: Option<&str>, headers: &HeaderMap) -> (Response, Duration) {
    state.polls += 1;
    let response = refusal(state.faults.poll_status, &state.faults, headers)
        .unwrap_or_else(|| Json(state.resource(key).snapshot()).into_response());
    (response, Duration::from_millis(state.faults.poll_delay_ms))
}

/// The answer to a request that lacks the token, or whose channel has been given a `status`.
fn refusal(status: Option<u16>, faults: &Faults, headers: &HeaderMap) -> Option<Response> {
    let bearer = header(headers, AUTHORIZATION).strip_prefix("Bearer ");
    let mut cookies = header(headers, COOKIE).split("; ");
    let token = bearer.or_else(|| cookies.find_map(|cookie| cookie.strip_prefix("token=")));
    if faults.token.is_some() && faults.token.as_deref() != token {
        return Some(StatusCode::UNAUTHORIZED.into_response());
    }
    let status = StatusCode::from_u16(status?).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = faults
        .retry_after
        .as_deref()
        .map(|wait| (RETRY_AFTER, wait));
    Some((status, AppendHeaders(retry_after)).into_response())
}

fn header(headers: &HeaderMap, name: HeaderName) -> &str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}

#[derive(Deserialize)]
struct ChangeQuery {
    #[serde(default)]
    delivery: Delivery,
    event: Option<String>,
}

async fn change(
    state: Shared,
    key: Key,
    Query(ChangeQuery { delivery, event }): Query<ChangeQuery>,
    Json(fields): Json<Map<String, Value>>,
) -> Json<Value> {
    let key = key.as_ref().map(|key| key.as_str());
    let change = Change {
        fields,
        delivery,
        event,
    };
    Json(lock(&state).change(key, change).snapshot())
}

async fn set_faults(state: Shared, Json(faults): Json<Faults>) -> StatusCode {
    lock(&state).faults = faults;
    StatusCode::NO_CONTENT
}

async fn stats(state: Shared) -> Json<Value> {
    let mut state = lock(&state);
    let streams = state.count_open_streams();
    Json(json!({ "polls": state.polls, "connects": state.connects, "streams": streams }))
}
