//! 10,000 open sources in one process, beside reqwest-eventsource.
//!
//! Each client runs in a process of its own, with a task for each source, over HTTP/1.1 on loopback.
//! Once all are open, the server writes one settlement to each, 40 times, 250 ms apart. Memory is
//! the growth of the resident set until the last event, and CPU is the process's time from the first
//! connection to then. The clients take turns, each gets its median, and every event is counted.
//!
//! Two more clients show where the time goes. One is our own without its timeouts, which the peer does
//! not have. The other only reads each socket and counts the bytes: no client on Tokio can cost less.
//! `BENCH_ROUNDS` sets the number of turns, 3 by default.
//!
//! It needs Linux, and a limit on open files above 10,000 (`ulimit -n`).

#[path = "support/server.rs"]
mod server;
#[path = "support/settlements.rs"]
mod settlements;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use cpu_time::ProcessTime;
use futures_util::StreamExt;
use mapier_stream::{Event, EventSource};
use procfs_core::FromRead;
use procfs_core::process::Status;
use server::Server;
use settlements::{FRAMING, percentile};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

const SOURCES: u32 = 10_000;
const EVENTS_EACH: usize = 40;
const INTERVAL: Duration = Duration::from_millis(250);
const OURS: &str = "EventSource";
const PEER: &str = "reqwest-eventsource";
const UNTIMED: &str = "EventSource without timeouts";
const BARE: &str = "bare sockets";
const CLIENTS: [&str; 4] = [OURS, PEER, UNTIMED, BARE];

fn main() {
    if let [_, flag, client, url] = &env::args().collect::<Vec<_>>()[..]
        && flag == "--client"
    {
        return server::runtime().block_on(run_client(client, url));
    }
    let mut samples = CLIENTS.map(|_| (Vec::new(), Vec::new()));
    for _ in 0..env::var("BENCH_ROUNDS").map_or(3, |it| it.parse().unwrap()) {
        for (client, (memory, cpu)) in CLIENTS.iter().zip(&mut samples) {
            let (kibibytes, spent) = serve(client);
            memory.push(kibibytes);
            cpu.push(spent);
        }
    }
    let medians = samples.map(|(memory, cpu)| (percentile(&memory, 50), percentile(&cpu, 50)));
    let (peer_memory, peer_cpu) = medians[1];
    println!("| {SOURCES} sources | KiB each | Ratio | CPU | Ratio |\n|---|--:|--:|--:|--:|");
    for (client, (memory, cpu)) in CLIENTS.iter().zip(medians) {
        println!(
            "| {client} | {:.1} | {:.2} | {cpu:.2?} | {:.2} |",
            f64::from(memory) / f64::from(SOURCES),
            f64::from(memory) / f64::from(peer_memory),
            cpu.div_duration_f64(peer_cpu)
        );
    }
    println!("\nThe goal for both ratios is 0.50.");
}

/// Starts a client's process and serves it. Returns its growth in KiB, and its CPU time.
fn serve(client: &str) -> (u32, Duration) {
    let server = Server::new();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--client", client, &format!("http://{}", server.address())]);
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut sockets: Vec<_> = (0..SOURCES).map(|_| server.accept()).collect();
    for frame in settlements::frames(4, EVENTS_EACH, true) {
        let (chunk, start) = (server::chunked([frame]), Instant::now());
        for socket in &mut sockets {
            socket.write_all(&chunk).unwrap();
        }
        thread::sleep(INTERVAL.saturating_sub(start.elapsed()));
    }
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let (kibibytes, micros) = report.trim().split_once(' ').expect("the client failed");
    (
        kibibytes.parse().unwrap(),
        Duration::from_micros(micros.parse().unwrap()),
    )
}

async fn run_client(client: &str, url: &str) {
    let frames = settlements::frames(4, EVENTS_EACH, true);
    let payload = if client == BARE {
        server::chunked(&frames).len()
    } else {
        frames.iter().map(|frame| frame.len() - FRAMING).sum()
    };
    let peer = reqwest::Client::builder().no_proxy().build().unwrap();
    let (sender, mut progress) = mpsc::unbounded_channel();
    let (resident, start) = (resident_kibibytes(), ProcessTime::now());
    for _ in 0..SOURCES {
        let counter = Counter {
            left: payload,
            progress: sender.clone(),
        };
        match client {
            PEER => {
                let source = reqwest_eventsource::EventSource::new(peer.get(url));
                tokio::spawn(read_peer(source.unwrap(), counter))
            }
            BARE => tokio::spawn(read_bare(url.replace("http://", ""), counter)),
            _ => {
                let mut source = EventSource::get(url).unwrap();
                if client == UNTIMED {
                    let policy = source.policy_mut();
                    (policy.connect_timeout, policy.idle_timeout) = (None, None);
                }
                tokio::spawn(read_ours(source, counter))
            }
        };
        // One at a time, so that the server's backlog never overflows.
        progress.recv().await;
    }
    for _ in 0..SOURCES {
        progress.recv().await;
    }
    println!(
        "{} {}",
        resident_kibibytes() - resident,
        start.elapsed().as_micros()
    );
    std::process::exit(0);
}

/// Reports once when its source is open, and once when all the events have come.
struct Counter {
    left: usize,
    progress: mpsc::UnboundedSender<()>,
}

impl Counter {
    fn report(&self) {
        self.progress.send(()).unwrap();
    }

    fn count(&mut self, fields: [&str; 3]) {
        self.count_bytes(fields.iter().map(|field| field.len()).sum());
    }

    fn count_bytes(&mut self, bytes: usize) {
        self.left -= bytes;
        if self.left == 0 {
            self.report();
        }
    }
}

async fn read_ours(mut source: EventSource, mut counter: Counter) {
    loop {
        match source.next().await {
            Ok(Some(Event::Message(event))) => {
                counter.count([event.name(), event.id(), event.data()]);
            }
            Ok(Some(Event::Opened { .. })) => counter.report(),
            other => fail(&other),
        }
    }
}

async fn read_peer(mut source: reqwest_eventsource::EventSource, mut counter: Counter) {
    use reqwest_eventsource::Event;
    loop {
        match source.next().await {
            Some(Ok(Event::Message(event))) => {
                counter.count([&event.event, &event.id, &event.data]);
            }
            Some(Ok(Event::Open)) => counter.report(),
            other => fail(&other),
        }
    }
}

async fn read_bare(address: String, mut counter: Counter) {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let mut buffer = [0; 1024];
    let head = &mut buffer[..server::HEAD.len()];
    socket.read_exact(head).await.unwrap();
    counter.report();
    while let Ok(length @ 1..) = socket.read(&mut buffer).await {
        counter.count_bytes(length);
    }
}

fn fail(event: &dyn std::fmt::Debug) -> ! {
    eprintln!("a source failed: {event:?}");
    std::process::exit(1)
}

fn resident_kibibytes() -> u64 {
    let status = Status::from_file("/proc/self/status").unwrap();
    status.vmrss.unwrap()
}
