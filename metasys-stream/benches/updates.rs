//! Updates a second from bytes to typed values, and memory over 10,000,000 of them.
//!
//! The updates are seeded: 1,500 points with floats, integers and enumerations, each with a
//! condition, in three envelopes (v4, v6 with one update an event, and v6 with 50).
//!
//! **Decoding** frames 16 KiB chunks held in memory, and takes each update's object id, value and
//! reliability. The baseline does the same through `serde_json::Value`, on the same framer. They
//! take turns, the best round counts, and both are checked against the generator.
//!
//! **The client** is a `MetasysStream` with all 1,500 points subscribed, reading v6 events from a
//! loopback server on another thread. The figure is wall time, so it includes HTTP, the check
//! for repeats and the match to subscriptions. Memory is the process's resident size (on Linux),
//! server included, after each million updates.

use std::fmt::Write as _;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use axum::routing::{get, post};
use axum::{Json, Router};
use mapier_sandbox::{Listen, Server, SseStream};
use metasys_stream::{Event, MetasysStream, Point, Value, decode};
use procfs_core::FromRead;
use procfs_core::process::Status;
use serde_json::json;

const POINTS: usize = 1500;
const CORPUS_UPDATES: usize = 30_000;
const ROUNDS: usize = 15;
const CLIENT_UPDATES: usize = 10_000_000;
const STREAM_ID: &str = "8d3c1f4e-6a2b-4c7d-9e5f-0a1b2c3d4e5f";
const UPDATE: &str = "object.values.update";

fn main() {
    println!("decoding         updates/s   through Value   ratio");
    for (name, per_array) in [("v4", None), ("v6, 1", Some(1)), ("v6, 50", Some(50))] {
        let (events, expected) = corpus(per_array);
        let wire = write_frames(&events, &mut 0);
        let (mut typed, mut baseline) = (0.0_f64, 0.0_f64);
        for _ in 0..ROUNDS {
            typed = typed.max(rate(&wire, expected, decode_typed));
            baseline = baseline.max(rate(&wire, expected, decode_through_value));
        }
        println!(
            "{name:<12} {typed:>13.0} {baseline:>15.0} {:>7.1}",
            typed / baseline
        );
    }

    let serving = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    let serving = serving.unwrap();
    let reading = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let reading = reading.unwrap();
    for per_array in [1, 50] {
        let server = serving.block_on(serve(corpus(Some(per_array)).0));
        let (rate, resident) = reading.block_on(read(&server));
        println!("\nclient, v6, {per_array} an event: {rate:.0} updates/s over {CLIENT_UPDATES}");
        println!("resident KiB after each million (goal: flat): {resident:?}");
    }
}

fn object_id(point: usize) -> String {
    format!("{point:08x}-7b52-5e0c-9d41-3f6a8b2e7c90")
}

/// The data of each event, and the checksum of their updates.
fn corpus(per_array: Option<usize>) -> (Vec<String>, u64) {
    let mut rng = fastrand::Rng::with_seed(6);
    let mut sum = 0_u64;
    let updates: Vec<String> = (0..CORPUS_UPDATES)
        .map(|number| {
            let id = object_id(number % POINTS);
            let value = match rng.u8(..4) {
                0 => Value::Text("binarypvEnumSet.bacbinActive"),
                1 => Value::Integer(rng.i64(0..5000)),
                _ => Value::Float(f64::from(rng.u16(..)) / 16.0),
            };
            let json = match value {
                Value::Text(text) => format!("\"{text}\""),
                number => number.to_string(),
            };
            let reliability = "reliabilityEnumSet.reliable";
            sum = sum.wrapping_add(checksum(&id, value, reliability));
            let link = per_array.map_or("", |_| r#","subscriptionId":"0e9d7c55-31aa-4c6b-8f02-5b7d9e1a4c63""#);
            format!(
                r#"{{"item":{{"presentValue":{json},"id":"{id}","itemReference":"site:engine-{}/FC-1.VAV-{}.ZN-T"}},"condition":{{"presentValue":{{"reliability":"{reliability}","priority":"writePriorityEnumSet.priorityDefault"}}}}{link}}}"#,
                rng.u8(..),
                rng.u16(..),
            )
        })
        .collect();
    let events = match per_array {
        None => updates,
        Some(size) => (updates
            .chunks(size)
            .map(|array| format!("[{}]", array.join(","))))
        .collect(),
    };
    (events, sum)
}

fn write_frames(events: &[String], counter: &mut u64) -> String {
    let mut wire = String::with_capacity(events.iter().map(|data| data.len() + 100).sum());
    for data in events {
        *counter += 1;
        write!(
            wire,
            "id: {STREAM_ID}:{counter}\nevent: {UPDATE}\ndata: {data}\n\n"
        )
        .unwrap();
    }
    wire
}

fn checksum(object_id: &str, value: Value<'_>, reliability: &str) -> u64 {
    let value = match value {
        Value::Text(text) => text.len() as u64,
        number => number.as_f64().unwrap().to_bits(),
    };
    value.wrapping_add(u64::from(object_id.as_bytes()[7]) + reliability.len() as u64)
}

#[expect(clippy::cast_precision_loss, reason = "a small count")]
fn rate(wire: &str, expected: u64, decoder: fn(sse_wire::Event<'_>) -> u64) -> f64 {
    let start = Instant::now();
    let (mut framer, mut sum) = (sse_wire::Framer::new(), 0_u64);
    for chunk in black_box(wire).as_bytes().chunks(16 << 10) {
        let mut events = framer.feed(chunk);
        while let Some(event) = events.next_event().unwrap() {
            sum = sum.wrapping_add(decoder(event));
        }
    }
    assert_eq!(sum, expected);
    CORPUS_UPDATES as f64 / start.elapsed().as_secs_f64()
}

fn decode_typed(event: sse_wire::Event<'_>) -> u64 {
    let mut sum = 0_u64;
    for event in decode(event.name(), event.id(), event.data()) {
        let Event::Update(update) = event else {
            panic!("{event:?}");
        };
        for reading in update.readings() {
            let reliability = reading.reliability.unwrap();
            sum = sum.wrapping_add(checksum(update.object_id(), reading.value, reliability));
        }
    }
    sum
}

fn decode_through_value(event: sse_wire::Event<'_>) -> u64 {
    let data: serde_json::Value = serde_json::from_str(event.data()).unwrap();
    let updates = data
        .as_array()
        .map_or(std::slice::from_ref(&data), Vec::as_slice);
    let sums = updates.iter().map(|update| {
        let item = &update["item"];
        let value = match item["presentValue"].as_str() {
            Some(text) => Value::Text(text),
            None => Value::Float(item["presentValue"].as_f64().unwrap()),
        };
        let reliability = update["condition"]["presentValue"]["reliability"].as_str();
        checksum(item["id"].as_str().unwrap(), value, reliability.unwrap())
    });
    sums.fold(0, u64::wrapping_add)
}

/// A site that accepts everything, and sends these events round and round.
async fn serve(events: Vec<String>) -> Server {
    let events = Arc::new(events);
    let stream = move || {
        let (stream, response) = SseStream::open();
        let events = Arc::clone(&events);
        tokio::spawn(async move {
            let mut counter = 0;
            stream.send_raw(format!(
                "id: {STREAM_ID}:0\nevent: hello\ndata: {STREAM_ID}\n\n"
            ));
            for some in events.chunks(events.len() / 150).cycle() {
                if !stream.send_raw(write_frames(some, &mut counter)) {
                    break;
                }
                stream.ready().await;
            }
        });
        async { response }
    };
    let token = json!({ "accessToken": "token", "expires": "9999-01-01T00:00:00Z" });
    let router = Router::new()
        .route("/api/v6/login", post(Json(token)))
        .route("/api/v6/objects/batch", post(|_: String| async { "{}" }))
        .route("/api/v6/stream", get(stream));
    Server::start(router, Listen::default()).await.unwrap()
}

#[expect(clippy::cast_precision_loss, reason = "a small count")]
async fn read(server: &Server) -> (f64, Vec<u64>) {
    let builder = MetasysStream::builder(format!("{}/api/v6", server.url()), "user", "password");
    let mut stream = builder.connect().await.unwrap();
    for point in 0..POINTS {
        stream.subscribe(object_id(point).parse::<Point>().unwrap());
    }
    let (start, mut updates, mut resident) = (Instant::now(), 0, Vec::new());
    while updates < CLIENT_UPDATES {
        match stream.next().await.unwrap() {
            Event::Update(update) => {
                let reading = update.readings().next().unwrap();
                assert!(black_box(reading).subscription.is_some());
                updates += 1;
                if updates % 1_000_000 == 0 {
                    resident.extend(resident_kib());
                }
            }
            Event::Connected | Event::Hello { .. } | Event::Subscribed(_) => {}
            other => panic!("{other:?}"),
        }
    }
    (updates as f64 / start.elapsed().as_secs_f64(), resident)
}

fn resident_kib() -> Option<u64> {
    Status::from_file("/proc/self/status").ok()?.vmrss
}
