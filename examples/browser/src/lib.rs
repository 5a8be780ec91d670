//! Follows a job, a thousand jobs or a Mapier message, and shows what happens.
//!
//! The page uses no framework, so that only `page.rs` would change under Leptos, Yew or Dioxus.

mod page;

use std::time::Duration;

use futures_util::future::{join, join_all};
use mapier_fallback::{Binding, BoxError, Fallback, HttpTransport, Request, Subscription};
use serde::Deserialize;
use wasm_bindgen::prelude::wasm_bindgen;

const MANY_JOBS: usize = 1000;

/// A job of the sandbox's dual-mode route, or a message at `mapier serve`. One type serves both,
/// because the module holds a copy of the driver for each payload type.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Resource {
    key: String,
    /// A message calls it `stage`.
    #[serde(alias = "stage")]
    status: String,
    /// A job's version.
    version: String,
    /// A message's version.
    revision: u32,
    verdict: Option<String>,
}

/// Runs when the module has loaded.
#[wasm_bindgen(start)]
pub async fn start() {
    page::run_on_click([
        ("follow-job", || Box::pin(follow_job())),
        ("follow-jobs", || Box::pin(follow_many_jobs())),
        ("follow-message", || Box::pin(follow_message())),
        // Each click drops what the last one started, and dropping a subscription stops it.
        ("stop", || Box::pin(async { Ok(()) })),
    ])
    .await;
}

fn job_binding() -> Binding<Resource> {
    let name = |job: &Resource| {
        if job.status == "done" {
            "done"
        } else {
            "update"
        }
    };
    Binding::snapshot_events(move |job: Resource| [(name(&job), job)])
        .version(|job| job.version.clone())
        .terminal(["done"])
}

async fn follow_job() -> Result<(), BoxError> {
    let transport = HttpTransport::route(Request::get(&page::value("url"))?);
    let job = fallback(job_binding(), transport)?.subscribe()?;
    show(job).await;
    Ok(())
}

/// A browser opens six HTTP/1.1 connections to an origin, so many subscriptions must share a stream.
async fn follow_many_jobs() -> Result<(), BoxError> {
    let url = page::value("url");
    let transport = HttpTransport::keyed(Request::get(&url)?, move |key| {
        Request::get(&format!("{url}/{key}"))
    });
    let binding = job_binding().key(|event| event.data().key.as_str().into());
    let stream = fallback(binding, transport)?.share()?;
    let follow = async |number: usize| {
        let mut job = stream.subscribe(&number.to_string());
        let cell = page::append("jobs", "");
        while let Some(event) = job.next().await {
            cell.set_class_name(event.name());
        }
    };
    join_all((0..MANY_JOBS).map(follow)).await;
    Ok(())
}

async fn follow_message() -> Result<(), BoxError> {
    let name = |message: &Resource| message.verdict.as_ref().map_or("progress", |_| "verdict");
    let binding = Binding::snapshot_events(move |message: Resource| [(name(&message), message)])
        .version(|message| message.revision)
        .terminal(["verdict"]);
    let transport = HttpTransport::route(Request::get(&page::value("url"))?);
    let message = fallback(binding, transport)?.subscribe()?;
    show(message).await;
    Ok(())
}

/// Adds the form's settings. After a 401 it waits for the user to enter another token.
fn fallback(
    binding: Binding<Resource>,
    transport: HttpTransport,
) -> Result<Fallback<HttpTransport, Resource>, BoxError> {
    let deadman = Duration::from_secs(page::value("deadman").parse()?);
    let binding = binding.tune(|policy| policy.deadman_delay = deadman);
    let transport = transport.prepare(|request| async move {
        let request = request.with_credentials(page::input("cookies").checked());
        match page::value("token").as_str() {
            "" => Ok(request),
            token => Ok(request.bearer(token)?),
        }
    });
    Ok(Fallback::new(binding, transport)
        .on_auth_challenge(|_, _| async {
            page::append("notes", "The token was refused; enter another.");
            page::changed("token").await;
            true
        })
        .on_diagnostic(|_, diagnostic| {
            if !diagnostic.is_routine() {
                page::note_error(&diagnostic);
            }
        }))
}

/// Shows the status and each event, until the subscription stops.
async fn show(mut subscription: Subscription<Resource>) {
    let mut status = subscription.watch_status();
    let show_status = async {
        loop {
            page::set_text("status", &format!("{:?}", *status.borrow_and_update()));
            if status.changed().await.is_err() {
                break;
            }
        }
    };
    let show_events = async {
        while let Some(event) = subscription.next().await {
            let (name, resource, origin) = (event.name(), event.data(), event.origin());
            let text = resource.verdict.as_ref().unwrap_or(&resource.status);
            page::append("events", &format!("{name}: {text} via {origin:?}"));
        }
        page::note_error(&subscription.stopped().await);
    };
    join(show_status, show_events).await;
}
