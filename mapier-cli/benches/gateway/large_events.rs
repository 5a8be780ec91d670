//! Peak memory with a backlog of 70 events of 8 MiB, each in a conversation of its own.
//!
//! One process stores them while the receiver of its webhooks answers 503, and is killed. A second
//! forwards them all, to a receiver that now takes 100 ms. A third serves them from the event log:
//! 140 readers start at different events and never read, while eight start at different events
//! and read to the end. The figure is each process's peak resident memory.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use futures_util::future::try_join_all;
use mapier_sandbox::{Listen, Server};
use tokio::sync::{mpsc, watch};

use crate::mapier::Site;
use crate::reader::{self, Reader};

const EVENTS: usize = 70;
const TEXT_BYTES: usize = 8 << 20;
const STOPPED_READERS: usize = 140;

pub(crate) async fn measure() -> Result<()> {
    println!("\nPeak memory with {EVENTS} stored events of 8 MiB");
    for command in ["listen", "serve"] {
        let (site, mut receiver) = (Site::new().await?, Receiver::start().await?);
        let url = receiver.server.url();
        let args = [command, "--forward-to", &url];
        let ids = store(&site, &args).await?;

        let forwarder = site.start(&args).await?;
        receiver.accept_all().await;
        print_peak(
            &format!("{command} --forward-to, forwarding"),
            forwarder.kill().await?,
        );
        if command == "serve" {
            stream(&site, &ids).await?;
        }
    }
    Ok(())
}

fn print_peak(job: &str, mib: f64) {
    println!("{job:36}{mib:6.0} MiB");
}

/// Returns the events' ids in the log, if the command is `serve`.
async fn store(site: &Site, args: &[&str]) -> Result<Vec<String>> {
    let mut mapier = site.start(args).await?;
    let mut reader = match args[0] {
        "serve" => Some(Reader::open(&reader::client()?, &mapier.events_url().await?).await?),
        _ => None,
    };
    let (text, mut ids) = ("x".repeat(TEXT_BYTES), Vec::new());
    for number in 0..EVENTS {
        site.sandbox.inbound(&number.to_string(), &text);
        // Either command shows an event only once it is stored.
        match &mut reader {
            Some(reader) => reader.read(1, |it| ids.push(it.id().to_owned())).await?,
            None => drop(mapier.next_line().await?),
        }
    }
    print_peak(
        &format!("{} --forward-to, storing", args[0]),
        mapier.kill().await?,
    );
    Ok(ids)
}

async fn stream(site: &Site, ids: &[String]) -> Result<()> {
    let mut serve = site.start(&["serve"]).await?;
    let (client, url) = (reader::client()?, serve.events_url().await?);
    let open_after =
        async |index: usize| Reader::open(&client, &format!("{url}?after={}", ids[index])).await;
    let stopped = (0..STOPPED_READERS).map(|number| open_after(number * EVENTS / STOPPED_READERS));
    let _stopped = try_join_all(stopped).await?;
    let reading = (0..EVENTS).step_by(9).map(async |index| {
        let mut expected = ids[index + 1..].iter().map(String::as_str);
        let mut reader = open_after(index).await?;
        let reading = reader.read(expected.len(), |event| {
            assert!(Some(event.id()) == expected.next() && event.data().len() > TEXT_BYTES);
        });
        reading.await
    });
    try_join_all(reading).await?;
    print_peak("serve, streaming", serve.kill().await?);
    Ok(())
}

/// A receiver of webhooks that answers 503 until it is told to accept them.
struct Receiver {
    server: Server,
    is_accepting: watch::Sender<bool>,
    /// The `webhook-id` of each large webhook that it has accepted.
    accepted: mpsc::UnboundedReceiver<axum::http::HeaderValue>,
}

impl Receiver {
    async fn start() -> Result<Self> {
        let (is_accepting, switch) = watch::channel(false);
        let (sender, accepted) = mpsc::unbounded_channel();
        let handler = async move |headers: HeaderMap, body: Bytes| {
            if !*switch.borrow() {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            if body.len() > TEXT_BYTES {
                _ = sender.send(headers["webhook-id"].clone());
            }
            StatusCode::OK
        };
        let router = Router::new()
            .fallback(handler)
            .layer(DefaultBodyLimit::disable());
        Ok(Self {
            server: Server::start(router, Listen::default()).await?,
            is_accepting,
            accepted,
        })
    }

    /// Returns once it has had every event.
    async fn accept_all(&mut self) {
        self.is_accepting.send_replace(true);
        let mut ids = HashSet::new();
        while ids.len() < EVENTS {
            ids.extend(self.accepted.recv().await);
        }
    }
}
