//! The time from just before the server's `write` of a settlement to the caller's having it.
//!
//! Each client has a connection and a thread of its own, and gets 1,000 events a second for 15 s.
//! One server thread writes to them in a shuffled order, spread over each millisecond, so that all
//! meet the same noise and none has the CPU when another is written to.

#[path = "support/clients.rs"]
mod clients;
#[path = "support/server.rs"]
mod server;
#[path = "support/settlements.rs"]
mod settlements;

use std::io::Write;
use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

use clients::Client;
use server::Server;

const EVENTS: usize = 15_000;
const PERIOD: Duration = Duration::from_millis(1);
const COMPARED: [Client; 3] = [
    Client::SseStream,
    Client::EventSource,
    Client::ResponseStream,
];

fn main() {
    let clients: Vec<_> = Client::ALL
        .into_iter()
        .filter(|client| COMPARED.contains(client))
        .collect();
    let server = Server::new();
    let address = server.address();
    let (mut sockets, mut readers) = (Vec::new(), Vec::new());
    for &client in &clients {
        readers.push(thread::spawn(move || {
            let mut arrivals = Vec::with_capacity(EVENTS);
            server::runtime().block_on(client.read(address, |_: &str, _: &str, _: &str| {
                arrivals.push(Instant::now());
                if arrivals.len() < EVENTS {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            }));
            arrivals
        }));
        sockets.push(server.accept());
    }

    let frames = settlements::frames(1, EVENTS, true);
    let mut writes = vec![Vec::with_capacity(EVENTS); clients.len()];
    let mut order: Vec<_> = (0..clients.len()).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut due = Instant::now();
    for frame in &frames {
        let wire = server::chunked([frame]);
        rng.shuffle(&mut order);
        for &index in &order {
            due += PERIOD / u32::try_from(order.len()).unwrap();
            thread::sleep(due.saturating_duration_since(Instant::now()));
            writes[index].push(Instant::now());
            sockets[index].write_all(&wire).unwrap();
        }
    }

    let results: Vec<_> = (readers.into_iter().zip(writes))
        .map(|(reader, writes)| {
            let arrivals = reader.join().unwrap();
            let delays: Vec<_> = arrivals
                .into_iter()
                .zip(writes)
                .map(|(arrival, write)| arrival - write)
                .collect();
            [50, 99].map(|percent| settlements::percentile(&delays, percent))
        })
        .collect();
    let peer = results[clients
        .iter()
        .position(|&client| client == Client::SseStream)
        .unwrap()];
    println!(
        "| Client | p50 | p99 | Over the peer's (goal for EventSource: 1.1) |\n|---|--:|--:|--:|"
    );
    for (client, [p50, p99]) in clients.iter().zip(results) {
        let ratios = (p50.div_duration_f64(peer[0]), p99.div_duration_f64(peer[1]));
        println!(
            "| {} | {p50:.1?} | {p99:.1?} | {:.2}, {:.2} |",
            client.name(),
            ratios.0,
            ratios.1
        );
    }
}
