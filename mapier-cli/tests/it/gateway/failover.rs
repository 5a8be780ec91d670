//! Two gateways on one PostgreSQL, each killed in turn under a flood of events.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Gateway, request, send};
use crate::run::{LIMIT, sandbox};

const EVENTS: usize = 100_000;
const BURST: usize = 1000;
/// How far the flood may run ahead of the reader. So much is in flight at each kill.
const LEAD: usize = 5000;

/// What a reader has been given.
#[derive(Default, PartialEq)]
struct Log {
    ids: Vec<String>,
    inbound: Vec<String>,
    verdicts: HashMap<String, Value>,
    gaps: usize,
}

/// Reads one connection, from the log's last id, until it breaks or `is_enough`.
async fn read(
    url: &str,
    log: &RefCell<Log>,
    is_enough: impl Fn(&Log) -> bool,
) -> reqwest::Result<()> {
    let after = log.borrow().ids.last().map_or("0", |id| id).to_owned();
    let request = request(Method::GET, &format!("{url}/v1/events")).header("last-event-id", after);
    let (mut response, mut framer) = (request.send().await?, sse_wire::Framer::new());
    while let Some(chunk) = response.chunk().await? {
        let (mut events, mut log) = (framer.feed(&chunk), log.borrow_mut());
        while let Some(event) = events.next_event().unwrap() {
            let mut data: Value = serde_json::from_str(event.data()).unwrap();
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            log.ids.push(event.id().to_owned());
            match event.name() {
                "message" => log.inbound.push(text(&data["externalId"])),
                "verdict" => drop(
                    log.verdicts
                        .insert(text(&data["key"]), data["verdict"].take()),
                ),
                "gap" => log.gaps += 1,
                _ => {}
            }
            if is_enough(&log) {
                return Ok(());
            }
        }
    }
    Ok(())
}

async fn until(what: &str, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LIMIT, "waited in vain for {what}");
        sleep(Duration::from_millis(10)).await;
    }
}

async fn new_ledger() -> String {
    let url =
        std::env::var("MAPIER_TEST_POSTGRES_URL").expect("run this through `cargo xtask test`");
    let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    let schema = format!("test_{}", mapier_commands::fresh_key().replace('-', ""));
    client
        .batch_execute(&format!("CREATE SCHEMA {schema}"))
        .await
        .unwrap();
    format!("{url}?options=-csearch_path%3D{schema}")
}

#[tokio::test]
#[ignore = "needs PostgreSQL: cargo xtask test"]
async fn on_postgres_a_reader_gets_every_event_once_while_each_gateway_is_killed_in_turn() {
    let (sandbox, user) = sandbox().await;
    let ledger = new_ledger().await;
    let start = async || Gateway::start(&user, &["--ledger", &ledger]).await;
    let mut gateways = vec![start().await, start().await];
    sandbox.wait_until(|stats| stats.streams_open == 4).await;
    // The oldest gateway: the reader is always on the one that is killed next.
    let url = RefCell::new(gateways[0].url.clone());
    let (log, connections) = (RefCell::new(Log::default()), Cell::new(0));
    let reading = async {
        loop {
            connections.set(connections.get() + 1);
            let url = url.borrow().clone();
            _ = read(&url, &log, |_| false).await;
        }
    };
    let flooding = async {
        let (mut sent, mut accepted) = (Vec::new(), Vec::new());
        while sent.len() < EVENTS {
            until("the reader", || {
                log.borrow().inbound.len() + LEAD > sent.len()
            })
            .await;
            sent.extend(sandbox.inbound_burst(BURST).await);
            for gateway in gateways.iter().cycle().take(4) {
                let key = format!("key-{}", accepted.len());
                assert_eq!(send(&gateway.url, &key, "").await.unwrap().0, 202);
                accepted.push(key);
            }
            match sent.len() * 100 / EVENTS {
                30 | 70 => {
                    url.replace(gateways[1].url.clone());
                    gateways.remove(0).process.child.kill().await.unwrap();
                }
                45 => {
                    gateways.push(start().await);
                    sandbox.wait_until(|stats| stats.streams_open == 4).await;
                }
                _ => {}
            }
        }
        until("the last event", || log.borrow().inbound.len() >= EVENTS).await;
        until("the last verdict", || {
            log.borrow().verdicts.len() == accepted.len()
        })
        .await;
        (sent, accepted)
    };
    let (sent, accepted) = tokio::select! {
        ended = flooding => ended,
        () = reading => unreachable!("it never ends"),
    };

    let log = log.into_inner();
    assert!(
        log.inbound == sent,
        "an event is missing, repeated or out of order"
    );
    for (id, number) in log.ids.iter().zip(1..) {
        assert!(
            id.ends_with(&format!("-{number}")),
            "{id} came as number {number}"
        );
    }
    for key in &accepted {
        assert!(
            log.verdicts[key] == "done" && sandbox.sent_with_key(key) == 1,
            "{key}"
        );
    }
    assert_eq!((log.gaps, connections.get()), (0, 3));
    let replay = RefCell::new(Log::default());
    let replaying = read(&gateways[0].url, &replay, |it| {
        it.ids.len() == log.ids.len()
    });
    timeout(LIMIT, replaying).await.unwrap().unwrap();
    assert!(replay.into_inner() == log, "a later reader got another log");
    println!(
        "{} entries, of which {EVENTS} inbound and {} verdicts",
        log.ids.len(),
        accepted.len()
    );
}
