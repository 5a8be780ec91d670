//! Mapier's two routes.

use std::future::pending;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::account::Account;
use super::plan::{Reply, Timing};
use super::{Control, Line, Plan, Refusal, Request};
use crate::{Socket, SseStream};

const TYPES: [&str; 4] = [
    "message.send",
    "reaction.tapback",
    "name_photo.share",
    "group.create",
];
/// How long a reply is delayed so that the settlement arrives first.
const SETTLEMENT_LEAD: Duration = Duration::from_millis(100);

pub(super) fn routes() -> Router<Control> {
    Router::new()
        .route("/v1/commands/{kind}", post(command))
        .route("/v1/response_stream", get(response_stream))
}

async fn command(
    State(control): State<Control>,
    Path(kind): Path<String>,
    Extension(socket): Extension<Socket>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let (plan, accepted, mut delay) = {
        let mut account = control.account();
        let (plan, accepted) = accept_command(&control, &mut account, &kind, &headers, &body)
            .unwrap_or_else(|refusal| (Plan::refuse(refusal), Value::Null));
        let status = match plan.reply {
            Reply::Accept => Some(202),
            Reply::Refuse(refusal) => Some(refusal.status),
            Reply::Lose | Reply::Stall => None,
        };
        let request = record(&account, &socket, &headers, status);
        account.command_requests.push(request);
        account.stats.posts += 1;
        (plan, accepted, account.settings.reply_delay)
    };
    if matches!(plan.timing, Timing::BeforeReply) {
        delay = delay.max(SETTLEMENT_LEAD);
    }
    if !delay.is_zero() {
        sleep(delay).await;
    }
    match plan.reply {
        Reply::Accept => (StatusCode::ACCEPTED, Json(accepted)).into_response(),
        Reply::Refuse(refusal) => refusal.into_response(),
        Reply::Lose => socket.hang_up().await,
        Reply::Stall => pending().await,
    }
}

/// Queues or adopts the command as the next plan says. Returns that plan and the body of a `202`.
fn accept_command(
    control: &Control,
    account: &mut Account,
    kind: &str,
    headers: &HeaderMap,
    body: &str,
) -> Result<(Plan, Value), Refusal> {
    authenticate(account, headers)?;
    let key = header(headers, "idempotency-key")
        .filter(|key| !key.is_empty() && TYPES.contains(&kind))
        .ok_or(Refusal::new(400))?;
    let mut plan = account.next_plan();
    if !plan.queue {
        return Ok((plan, Value::Null));
    }

    let remembered = account.first_remembered;
    if let Some(earlier) = account.latest(&key).filter(|index| *index >= remembered) {
        account.stats.adopted += 1;
        let id = &account.commands[earlier].record.command_id;
        let accepted = json!({ "commandId": id, "status": "queued", "disposition": "adopted" });
        return Ok((plan, accepted));
    }

    // Only a message is checked before it is queued; the other types fail later.
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    if kind == "message.send" && json["payload"]["text"].as_str().is_none_or(str::is_empty) {
        return Err(Refusal::new(422));
    }
    if !json["payload"].is_object() {
        "failed".clone_into(&mut plan.status);
    }

    let index = account.queue(&key, kind, body, &json);
    let id = &account.commands[index].record.command_id;
    let accepted = json!({ "commandId": id, "status": "queued" });
    if !matches!(plan.timing, Timing::Held) {
        let now = account.started.elapsed();
        account.dispatcher.push(now, index, plan.clone());
        // With no delay, the settlement is out before the reply.
        account.settle_due();
        control.wake_line();
    }
    Ok((plan, accepted))
}

async fn response_stream(
    State(control): State<Control>,
    Extension(socket): Extension<Socket>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let (delay, index) = {
        let mut account = control.account();
        let request = record(&account, &socket, &headers, None);
        account.stream_requests.push(request);
        account.stats.stream_requests += 1;
        let index = account.stream_requests.len() - 1;
        (account.settings.open_delay, index)
    };
    if !delay.is_zero() {
        sleep(delay).await;
    }

    let mut account = control.account();
    let opened = open_stream(&mut account, &headers);
    if let Some(request) = account.stream_requests.get_mut(index) {
        request.status = Some(opened.as_ref().err().map_or(200, |refusal| refusal.status));
    }
    opened
}

fn open_stream(account: &mut Account, headers: &HeaderMap) -> Result<Response, Refusal> {
    authenticate(account, headers)?;
    let scripted = account.stream_refusals.pop_front();
    if let Some(refusal) = scripted.or(account.settings.refuse_streams) {
        return Err(refusal);
    }
    if account.settings.line == Line::Away {
        return Err(Refusal::new(404));
    }
    let open = account.streams().len();
    if account.settings.max_streams.is_some_and(|max| open >= max) {
        return Err(Refusal::new(429));
    }
    let (now, limit) = (account.started.elapsed(), account.settings.stream_budget);
    account.stream_budget.spend(now, limit)?;
    let (stream, response) = SseStream::open();
    stream.comment("connected");
    account.add_stream(stream.clone());
    let settings = &account.settings;
    tokio::spawn(run_stream_timers(
        stream,
        settings.heartbeat,
        settings.max_age,
    ));
    Ok(response)
}

/// Sends a stream's heartbeats, and ends it at its age limit.
async fn run_stream_timers(
    stream: SseStream,
    heartbeat: Option<Duration>,
    max_age: Option<Duration>,
) {
    let heartbeats = async {
        loop {
            sleep(heartbeat.unwrap_or(Duration::MAX)).await;
            stream.comment("ping");
        }
    };
    tokio::select! {
        () = stream.closed() => {}
        () = sleep(max_age.unwrap_or(Duration::MAX)) => stream.end(),
        () = heartbeats => {}
    }
}

fn authenticate(account: &Account, headers: &HeaderMap) -> Result<(), Refusal> {
    let keys = &account.settings.api_keys;
    let given = header(headers, AUTHORIZATION.as_str()).unwrap_or_default();
    match given.strip_prefix("Bearer ") {
        Some(key) if keys.is_empty() || keys.iter().any(|known| known == key) => Ok(()),
        _ => Err(Refusal::new(401)),
    }
}

fn record(account: &Account, socket: &Socket, headers: &HeaderMap, status: Option<u16>) -> Request {
    Request {
        at: account.started.elapsed(),
        socket: socket.number(),
        status,
        key: header(headers, "idempotency-key"),
        last_event_id: header(headers, "last-event-id"),
    }
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned())
}
