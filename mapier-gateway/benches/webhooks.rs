//! How many webhooks a fast and a slow receiver get, and how few a failing one does.
//!
//! The sandbox sends 5,000 messages (or `BACKLOG`) of 100 conversations at once. The time runs from
//! then until the receiver has had the last, so it includes storing them in a SQLite file. The
//! sandbox, the forwarder and the receiver share one thread.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::{Json, Router};
use mapier_commands::{Account, Client, Ledger};
use mapier_gateway::{WebhookSecret, Webhooks};
use mapier_sandbox::{API_KEY, Listen, Sandbox, Server};
use mapier_stream::{Connector, Request};
use serde_json::Value;
use tokio::time::sleep;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const CONVERSATIONS: usize = 100;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let backlog = std::env::var("BACKLOG").map_or(Ok(5000), |it| it.parse())?;
    for delay in [Duration::ZERO, Duration::from_millis(100)] {
        let (posts, time) = run(backlog, delay, StatusCode::OK).await?;
        let mut last = HashMap::new();
        for post in &posts {
            let number: usize = post["data"]["text"].as_str().unwrap_or_default().parse()?;
            let before = last.insert(post["data"]["conversationId"].to_string(), number);
            assert!(before < Some(number), "{number} came after {before:?}");
        }
        let rate = posts.len() as u128 * 1000 / time.as_millis();
        println!(
            "a receiver that takes {delay:?}: {rate} webhooks a second, each conversation in order"
        );
    }

    let (posts, time) = run(backlog, Duration::ZERO, StatusCode::INTERNAL_SERVER_ERROR).await?;
    println!(
        "a receiver that answers 500: {} POSTs in {time:.0?}",
        posts.len()
    );
    Ok(())
}

/// The bodies that a receiver gets, until it has had every message or for a minute.
async fn run(
    backlog: usize,
    delay: Duration,
    status: StatusCode,
) -> Result<(Vec<Value>, Duration)> {
    let posts = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&posts);
    let handler = async move |Json(body): Json<Value>| {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        log.lock().unwrap().push(body);
        status
    };
    let receiver = Server::start(Router::new().fallback(handler), Listen::default()).await?;
    let secret = WebhookSecret::new(&"A".repeat(32))?;
    let webhooks = Webhooks::new(Request::post(&receiver.url())?, secret, &Connector::new())?;

    let (sandbox, directory) = (Sandbox::start().await?, tempfile::tempdir()?);
    let ledger = Ledger::open(directory.path().join("ledger.db")).await?;
    let subscription = Webhooks::activity("bench");
    let builder = Client::builder(Account::new(&sandbox.url(), API_KEY)?, ledger);
    let client = builder.subscribe(&subscription).connect().await?;
    let queue = client.subscribe(&subscription).await?;
    client.ready().await?;

    let started = Instant::now();
    for number in 0..backlog {
        sandbox.inbound(&format!("c{}", number % CONVERSATIONS), &number.to_string());
    }
    let is_over = || posts.lock().unwrap().len() >= backlog || started.elapsed().as_secs() >= 60;
    tokio::select! {
        ended = webhooks.forward_activity(queue, drop) => ended?,
        () = async { while !is_over() { sleep(Duration::from_millis(10)).await; } } => {}
    }
    let result = (posts.lock().unwrap().clone(), started.elapsed());
    client.shutdown(Duration::ZERO).await?;
    Ok(result)
}
