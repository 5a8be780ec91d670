//! Awaits a Mapier command's verdict from another process.
//!
//! Mapier has nothing to poll, but the ledger does. So your service, which sends the commands,
//! serves each ledger entry as a dual-mode route, and its clients follow that. This runs all three
//! on loopback: `cargo run -p mapier-fallback --example await_verdict`.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use mapier_commands::{Account, Client, Command, Entry, Ledger, Queue, Verdict};
use mapier_fallback::{Binding, BoxError, Fallback, HttpTransport, Origin, Request};
use mapier_sandbox::{API_KEY, CONVERSATION, Listen, Plan, Sandbox, Server};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

/// What the route serves, as a snapshot and as an event.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Progress {
    /// The ledger raises it with each verdict, which makes it the version.
    revision: u32,
    verdict: Option<Verdict>,
}

impl From<&Entry> for Progress {
    fn from(entry: &Entry) -> Self {
        Self {
            revision: entry.revision(),
            verdict: entry.verdict(),
        }
    }
}

// The client: a back office, a phone's back end or, through the core alone, a browser.

async fn await_verdict(service_url: &str, key: &str) -> Result<(Progress, Origin), BoxError> {
    let binding = Binding::snapshot_events(|progress: Progress| {
        progress.verdict.map(|_| ("verdict", progress))
    })
    .version(|progress| progress.revision)
    .terminal(["verdict"])
    .tune(|policy| policy.deadman_delay = Duration::from_secs(1));
    let route = Request::get(&format!("{service_url}/commands/{key}"))?;
    let subscription = Fallback::new(binding, HttpTransport::route(route)).subscribe()?;
    let event = subscription.finished().await?;
    Ok((event.data().clone(), event.origin()))
}

// The service. A real one also checks who is asking.

#[derive(Clone)]
struct Service {
    mapier: Client,
    verdicts: broadcast::Sender<Entry>,
}

async fn command(
    State(service): State<Service>,
    Path(key): Path<String>,
    headers: HeaderMap,
) -> Response {
    let accept = headers.get(header::ACCEPT).and_then(|v| v.to_str().ok());
    if accept.is_some_and(|types| types.contains("text/event-stream")) {
        return push_verdicts(&service, key);
    }
    match service.mapier.entry(&key).await {
        Ok(Some(entry)) => Json(Progress::from(&entry)).into_response(),
        Ok(None) => StatusCode::NOT_FOUND.into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

/// It needs no replay and no care: whatever it loses, the client's polls find.
fn push_verdicts(service: &Service, key: String) -> Response {
    let verdicts = stream::unfold(service.verdicts.subscribe(), |mut verdicts| async {
        Some((verdicts.recv().await.ok()?, verdicts))
    });
    let events = verdicts
        .filter(move |entry| std::future::ready(entry.key() == key))
        .map(|entry| {
            let event = Event::default().event("verdict");
            let event = event.id(entry.revision().to_string());
            event.json_data(Progress::from(&entry))
        });
    Sse::new(events)
        .keep_alive(KeepAlive::new())
        .into_response()
}

async fn relay(mut queue: Queue<Entry>, to: broadcast::Sender<Entry>) -> Result<(), BoxError> {
    loop {
        let verdict = queue.next().await?;
        // As if another instance of the service had taken this one from the queue.
        if verdict.key() != "order-2" {
            drop(to.send(Entry::clone(&verdict)));
        }
        verdict.ack().await?;
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    run().await.map(drop)
}

async fn run() -> Result<Vec<Option<Verdict>>, BoxError> {
    let sandbox = Sandbox::start().await?;
    let plans = [Plan::succeed(), Plan::settle("failed")];
    sandbox.script(plans.map(|plan| plan.after(Duration::from_millis(500))));

    let mapier = Client::connect(Account::new(&sandbox.url(), API_KEY)?, Ledger::memory()).await?;
    let service = Service {
        mapier: mapier.clone(),
        verdicts: broadcast::Sender::new(1024),
    };
    tokio::spawn(relay(mapier.verdicts().await?, service.verdicts.clone()));
    let router = Router::new().route("/commands/{key}", get(command));
    let server = Server::start(router.with_state(service), Listen::default()).await?;

    let mut verdicts = Vec::new();
    for key in ["order-1", "order-2"] {
        let message = Command::text(CONVERSATION, "Your order is on its way.");
        mapier.send(key, message).await?;
        let (progress, origin) = await_verdict(&server.url(), key).await?;
        println!("{key}: {progress:?}, via {origin:?}");
        verdicts.push(progress.verdict);
    }
    Ok(verdicts)
}

#[tokio::test]
async fn the_client_gets_each_verdict_even_one_that_was_never_pushed() {
    let verdicts = tokio::time::timeout(Duration::from_secs(60), run()).await;
    let expected = [Some(Verdict::Done), Some(Verdict::NotDone)];
    assert_eq!(verdicts.unwrap().unwrap(), expected);
}
