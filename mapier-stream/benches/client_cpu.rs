//! What an event costs a client over loopback, system calls included.
//!
//! A server thread writes 60,000 settlements as fast as it can, in HTTP chunks of 16 KiB or of one
//! frame. The client runs alone on its thread, whose CPU time from the first event to the last is
//! the measure. The clients take turns in a shuffled order, and each gets its median. The count and
//! the size of the events are checked.
//!
//! An argument keeps only the clients whose name contains it, for a profile.

#[path = "support/clients.rs"]
mod clients;
#[path = "support/server.rs"]
mod server;
#[path = "support/settlements.rs"]
mod settlements;

use std::hint::black_box;
use std::io::Write;
use std::ops::ControlFlow;
use std::time::Duration;
use std::{env, thread};

use clients::Client;
use cpu_time::ThreadTime;
use server::Server;
use settlements::FRAMING;

const EVENTS: u32 = 60_000;
const TURNS: usize = 41;

fn main() {
    let filter = env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let mut clients = Client::ALL.to_vec();
    clients.retain(|client| {
        filter
            .as_ref()
            .is_none_or(|filter| client.name().contains(filter))
    });
    let mut rng = fastrand::Rng::with_seed(1);
    let frames = settlements::frames(1, EVENTS as usize, true);
    let payload = frames.iter().map(|frame| frame.len() - FRAMING).sum();

    for (title, wire, goals) in [
        (
            "16 KiB chunks",
            server::chunked(frames.concat().as_bytes().chunks(16 << 10)),
            ["0.50", "0.20"],
        ),
        ("One chunk a frame", server::chunked(&frames), ["0.67", ""]),
    ] {
        let mut samples = vec![Vec::new(); clients.len()];
        let mut turn: Vec<_> = clients.iter().zip(&mut samples).collect();
        for _ in 0..TURNS {
            rng.shuffle(&mut turn);
            for (client, samples) in &mut turn {
                samples.push(measure(**client, &wire, payload));
            }
        }
        println!(
            "| {title} | ns an event | {} over it | Goal |\n|---|--:|--:|--:|",
            clients[0].name()
        );
        let medians: Vec<_> = samples
            .iter()
            .map(|samples| settlements::percentile(samples, 50))
            .collect();
        for (client, median) in clients.iter().zip(&medians) {
            let goal = match client {
                Client::SseStream => goals[0],
                Client::LaunchDarkly | Client::ReqwestEventsource => goals[1],
                _ => "",
            };
            let (each, ratio) = (
                (*median / EVENTS).as_nanos(),
                medians[0].div_duration_f64(*median),
            );
            println!("| {} | {each} | {ratio:.2} | {goal} |", client.name());
        }
        println!();
    }
}

fn measure(client: Client, wire: &[u8], payload: usize) -> Duration {
    let server = Server::new();
    let (mut count, mut bytes, mut start, mut spent) = (0, 0, None, Duration::ZERO);
    thread::scope(|scope| {
        // The socket stays open until the thread is joined, so that no client sees a drop.
        let writer = scope.spawn(|| {
            let mut socket = server.accept();
            socket.write_all(wire).unwrap();
            socket
        });
        server::runtime().block_on(client.read(
            server.address(),
            |name: &str, id: &str, data: &str| {
                let start = start.get_or_insert_with(ThreadTime::now);
                black_box((name, id, data));
                bytes += name.len() + id.len() + data.len();
                count += 1;
                if count < EVENTS {
                    return ControlFlow::Continue(());
                }
                spent = start.elapsed();
                ControlFlow::Break(())
            },
        ));
        writer.join().unwrap();
    });
    assert_eq!(bytes, payload, "{} misread the stream", client.name());
    spent
}
