//! What a second lane costs: the client's CPU time for each delivered settlement, over loopback.
//!
//! Two response streams stay open, with one lane and with two. They take turns, and in each a server
//! thread writes 20,000 new settlements to every lane, in HTTP chunks of 16 KiB. A turn ends once
//! every lane is read to its end, and checks that each settlement came once. The figure is the
//! median of the client thread's CPU time, system calls included.

#[path = "support/server.rs"]
mod server;
#[path = "support/settlements.rs"]
mod settlements;

use std::hint::black_box;
use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use cpu_time::ThreadTime;
use mapier_stream::{Account, ResponseEvent, ResponseStream};
use server::Server;
use tokio::runtime::Runtime;

const EVENTS: u32 = 20_000;
const TURNS: usize = 21;
/// How far one lane is written ahead of the other.
const WRITE_SIZE: usize = 64 << 10;

fn main() {
    let mut clients = [1, 2].map(Client::connect);
    let mut seeds = 0..;
    println!(
        "| Frames | The caller | One lane, ns | Two lanes, ns | Ratio | Goal |\n|---|---|--:|--:|--:|--:|"
    );
    for (with_ids, decodes) in [(true, true), (false, true), (true, false), (false, false)] {
        let mut samples = [Vec::new(), Vec::new()];
        for seed in seeds.by_ref().take(TURNS) {
            let body = settlements::frames(seed, EVENTS as usize, with_ids).concat();
            let wire = server::chunked(body.as_bytes().chunks(16 << 10));
            for (client, samples) in clients.iter_mut().zip(&mut samples) {
                samples.push(client.measure(&wire, seed, decodes));
            }
        }
        let [one, two] = samples.map(|samples| settlements::percentile(&samples, 50));
        println!(
            "| {} | {} | {} | {} | {:.2} | {} |",
            if with_ids { "with ids" } else { "without ids" },
            if decodes {
                "decodes each"
            } else {
                "decodes none"
            },
            (one / EVENTS).as_nanos(),
            (two / EVENTS).as_nanos(),
            two.div_duration_f64(one),
            if decodes { "1.6" } else { "" },
        );
    }
}

struct Client {
    stream: ResponseStream,
    runtime: Runtime,
    /// The server's end of each lane.
    sockets: Vec<TcpStream>,
}

impl Client {
    fn connect(lanes: usize) -> Self {
        let (server, runtime) = (Server::new(), server::runtime());
        let account = Account::new(&format!("http://{}", server.address()), "benchmark").unwrap();
        let accepting = thread::spawn(move || (0..lanes).map(|_| server.accept()).collect());
        let stream = runtime.block_on(async {
            let mut stream = ResponseStream::builder(&account)
                .lanes(lanes)
                .start()
                .unwrap();
            for _ in 0..lanes {
                assert!(matches!(
                    stream.next().await,
                    Ok(ResponseEvent::LaneUp { .. })
                ));
            }
            stream
        });
        Self {
            stream,
            runtime,
            sockets: accepting.join().unwrap(),
        }
    }

    fn measure(&mut self, wire: &[u8], turn: u64, decodes: bool) -> Duration {
        let Self {
            stream,
            runtime,
            sockets,
        } = self;
        let mut lanes_left = sockets.len();
        thread::scope(|scope| {
            scope.spawn(|| write(sockets, wire, turn));
            runtime.block_on(async {
                let (start, mut count) = (ThreadTime::now(), 0);
                while lanes_left > 0 {
                    let ResponseEvent::Frame(frame) = stream.next().await.unwrap() else {
                        panic!("a lane dropped");
                    };
                    if frame.name() == "end" {
                        lanes_left -= 1;
                        continue;
                    }
                    count += 1;
                    if decodes {
                        black_box(&frame.decode().unwrap());
                    }
                }
                assert_eq!(count, EVENTS);
                start.elapsed()
            })
        })
    }
}

/// Writes `wire` to every lane, then a mark that only that lane carries.
fn write(sockets: &mut [TcpStream], wire: &[u8], turn: u64) {
    for piece in wire.chunks(WRITE_SIZE) {
        for socket in &mut *sockets {
            socket.write_all(piece).unwrap();
        }
    }
    for (lane, socket) in sockets.iter_mut().enumerate() {
        let mark = format!("id: {turn}.{lane}\nevent: end\ndata: {{}}\n\n");
        socket.write_all(&server::chunked([mark])).unwrap();
    }
}
