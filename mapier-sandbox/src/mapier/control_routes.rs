//! [`Control`] over HTTP, under `/sandbox`, for tests in other processes and languages.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{CONVERSATION, Control, Plan, Refusal, Settings};

/// The most messages in one burst, whose ids are all held for the reply.
const MAX_BURST: usize = 1_000_000;

type JsonResult = Result<Json<Value>, (StatusCode, String)>;

pub(super) fn routes() -> Router<Control> {
    Router::new()
        .route("/stats", query(Control::stats))
        .route("/line-usage", query(Control::line_usage))
        .route("/commands", query(Control::commands))
        .route("/command-requests", query(Control::command_requests))
        .route("/stream-requests", query(Control::stream_requests))
        .route(
            "/settings",
            query(|control| control.account().settings.clone()).patch(configure),
        )
        .route("/reset", action(Control::reset))
        .route("/forget-keys", action(Control::forget_keys))
        .route("/streams/drop-one", action(Control::drop_stream))
        .route("/streams/drop", action(Control::drop_streams))
        .route("/streams/stall", action(Control::stall_streams))
        .route("/streams/resume", action(Control::resume_streams))
        .route("/streams/refuse", post(refuse_streams))
        .route("/script", post(script))
        .route("/settle", post(settle))
        .route("/inbound", post(inbound))
        .route("/burst", post(burst))
        .route("/raw", post(raw))
}

fn query<T: Serialize + Send + 'static>(read: fn(&Control) -> T) -> MethodRouter<Control> {
    get(async move |State(control): State<Control>| Json(read(&control)))
}

fn action<T: 'static>(perform: fn(&Control) -> T) -> MethodRouter<Control> {
    post(async move |State(control): State<Control>| {
        perform(&control);
        stats_reply(&control)
    })
}

async fn configure(State(control): State<Control>, body: Bytes) -> JsonResult {
    let mut fields = json!(control.account().settings);
    for (name, value) in parse::<Map<String, Value>>(&body)? {
        fields[name] = value;
    }
    let changed = Settings::deserialize(&fields).map_err(bad_request)?;
    control.configure(|settings| *settings = changed);
    Ok(Json(fields))
}

async fn script(State(control): State<Control>, body: Bytes) -> JsonResult {
    control.script(parse::<Vec<Plan>>(&body)?);
    Ok(stats_reply(&control))
}

async fn refuse_streams(State(control): State<Control>, body: Bytes) -> JsonResult {
    control.refuse_next_streams(parse::<Vec<Refusal>>(&body)?);
    Ok(stats_reply(&control))
}

async fn settle(State(control): State<Control>, body: Bytes) -> JsonResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        key: String,
        #[serde(default)]
        plan: Plan,
    }
    let Arguments { key, plan } = parse(&body)?;
    if control.settle(&key, &plan) {
        Ok(stats_reply(&control))
    } else {
        Err((StatusCode::NOT_FOUND, "no command has this key".to_owned()))
    }
}

async fn inbound(State(control): State<Control>, body: Bytes) -> JsonResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Arguments {
        text: String,
        conversation_id: Option<String>,
    }
    let arguments: Arguments = parse(&body)?;
    let conversation = arguments.conversation_id.as_deref().unwrap_or(CONVERSATION);
    let id = control.inbound(conversation, &arguments.text);
    let streams = control.stats().streams_open;
    Ok(Json(json!({ "externalId": id, "streams": streams })))
}

async fn burst(State(control): State<Control>, body: Bytes) -> JsonResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        count: usize,
    }
    let Arguments { count } = parse(&body)?;
    if count > MAX_BURST {
        return Err(bad_request(format!("count is at most {MAX_BURST}")));
    }
    let ids = control.inbound_burst(count).await;
    Ok(Json(json!({ "externalIds": ids })))
}

async fn raw(State(control): State<Control>, body: Bytes) -> Json<Value> {
    control.emit_raw(body);
    stats_reply(&control)
}

fn stats_reply(control: &Control) -> Json<Value> {
    Json(json!(control.stats()))
}

/// Unlike axum's extractor, this needs no `Content-Type`, so that a bare `curl -d` works.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, (StatusCode, String)> {
    serde_json::from_slice(body).map_err(bad_request)
}

fn bad_request(cause: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, format!("{cause}\n"))
}
