//! Streams over TLS, by HTTP/1.1 and HTTP/2, beside a pooled reqwest with sse-stream.
//!
//! **CPU.** A server thread writes 60,000 settlements as fast as it can, in pieces of 16 KiB or of one
//! frame, packed into full TLS records. (With a write for each frame, system calls dominate and the
//! clients are level.) The measure is the CPU time of the client's thread from the first event to the last.
//!
//! **First event.** Fifty POSTs in turn cross a relay that delays each way by 20 ms, and a new
//! connection by a round trip. Each answer has 20 events, and the client drops it after the last, as a
//! caller does at `[DONE]`. The measure is the time from the call to its first event.
//!
//! Both clients use rustls with ring. They take turns, and the count and size of events are checked.

#[path = "support/delay.rs"]
mod delay;
#[expect(dead_code, reason = "the plain server is not used here")]
#[path = "support/server.rs"]
mod server;
#[path = "support/settlements.rs"]
mod settlements;
#[path = "support/tls_server.rs"]
mod tls_server;

use std::hint::black_box;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cpu_time::ThreadTime;
use futures_util::StreamExt;
use http::Method;
use mapier_stream::{Connector, EventSource, Request};
use settlements::{FRAMING, percentile};
use tls_server::TlsServer;

const EVENTS: u32 = 60_000;
const TURNS: usize = 21;
const POSTS: usize = 50;
const DELAY: Duration = Duration::from_millis(20);
const VERSIONS: [(&str, bool); 2] = [("HTTP/1.1", false), ("HTTP/2", true)];

enum Client {
    Ours(Connector),
    Peer(reqwest::Client),
}

fn main() {
    let only = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    if only.as_deref() != Some("first") {
        cpu();
    }
    if only.as_deref() != Some("cpu") {
        first_event();
    }
}

fn cpu() {
    let frames = settlements::frames(2, EVENTS as usize, true);
    println!(
        "| CPU an event | Ours, ns | reqwest with sse-stream, ns | Ratio (goal 0.50) |\n|---|--:|--:|--:|"
    );
    for (version, http2) in VERSIONS {
        let large = frames.concat().into_bytes();
        let large = large.chunks(16 << 10).map(Bytes::copy_from_slice).collect();
        for (cut, pieces) in [
            ("16 KiB pieces", large),
            ("one piece a frame", as_pieces(&frames)),
        ] {
            let server = TlsServer::start(http2, pieces);
            let mut samples = [Vec::new(), Vec::new()];
            for _ in 0..TURNS {
                for (client, samples) in Client::both(&server).iter().zip(&mut samples) {
                    let reading =
                        client.read(Method::GET, server.address, &frames, ThreadTime::now);
                    let (first, last) = server::runtime().block_on(reading);
                    samples.push(last.duration_since(first));
                }
            }
            let [ours, peer] = samples.map(|samples| percentile(&samples, 50));
            let [our_ns, peer_ns] = [ours, peer].map(|spent| (spent / EVENTS).as_nanos());
            let ratio = ours.div_duration_f64(peer);
            println!("| {version}, {cut} | {our_ns} | {peer_ns} | {ratio:.2} |");
        }
    }
}

fn first_event() {
    let frames = settlements::frames(3, 20, true);
    println!(
        "\n| Time to the first event | First call | Median | Connections |\n|---|--:|--:|--:|"
    );
    for (version, http2) in VERSIONS {
        let server = TlsServer::start(http2, as_pieces(&frames));
        let relay = delay::relay(server.address, DELAY);
        for (client, name) in Client::both(&server).iter().zip(["ours", "reqwest"]) {
            let (runtime, before) = (server::runtime(), server.connections());
            let post = |_| {
                let start = Instant::now();
                let (first, _) =
                    runtime.block_on(client.read(Method::POST, relay, &frames, Instant::now));
                first - start
            };
            let waits: Vec<_> = (0..POSTS).map(post).collect();
            let (median, connections) = (percentile(&waits, 50), server.connections() - before);
            println!(
                "| {version}, {name} | {:.1?} | {median:.1?} | {connections} |",
                waits[0]
            );
        }
    }
}

fn as_pieces(frames: &[String]) -> Vec<Bytes> {
    frames.iter().cloned().map(Bytes::from).collect()
}

impl Client {
    fn both(server: &TlsServer) -> [Self; 2] {
        let ours = Connector::builder().pinned_certificate_pem(server.certificate_pem.as_bytes());
        let peer = reqwest::Client::builder().use_preconfigured_tls(server.client_config.clone());
        [
            Self::Ours(ours.unwrap().build()),
            Self::Peer(peer.no_proxy().build().unwrap()),
        ]
    }

    /// Reads these frames, and returns what `clock` said at the first and after the last.
    async fn read<T>(
        &self,
        method: Method,
        server: SocketAddr,
        frames: &[String],
        clock: fn() -> T,
    ) -> (T, T) {
        let url = format!("https://localhost:{}", server.port());
        let (mut first, mut count, mut bytes) = (None, 0, 0);
        let mut take = |fields: [&str; 3]| {
            first.get_or_insert_with(clock);
            bytes += black_box(fields)
                .iter()
                .map(|field| field.len())
                .sum::<usize>();
            count += 1;
            (count == frames.len()).then(clock)
        };
        let last = match self {
            Self::Ours(connector) => {
                let source = EventSource::builder(Request::new(method, &url).unwrap());
                let mut source = source.connector(connector.clone()).build().unwrap();
                loop {
                    let message = source.next().await.unwrap().unwrap().message();
                    if let Some(last) = message.and_then(|it| take([it.name(), it.id(), it.data()]))
                    {
                        break last;
                    }
                }
            }
            Self::Peer(client) => {
                let response = client.request(method, url).send().await.unwrap();
                let mut events = sse_stream::SseStream::new(reqwest::Body::from(response));
                loop {
                    let event = events.next().await.unwrap().unwrap();
                    let fields = [&event.event, &event.id, &event.data];
                    if let Some(last) = take(fields.map(|field| field.as_deref().unwrap_or(""))) {
                        break last;
                    }
                }
            }
        };
        let payload: usize = frames.iter().map(|frame| frame.len() - FRAMING).sum();
        assert_eq!(bytes, payload, "a client misread the stream");
        (first.unwrap(), last)
    }
}
