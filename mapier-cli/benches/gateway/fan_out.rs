//! One stream to many readers, beside nginx's nchan module.
//!
//! Each server has its own readers in this process, on a connection each, and every reader checks
//! every event. An event is about 400 B. The gateway hears it from the sandbox on two lanes and
//! commits it to its ledger; nchan gets it in a POST and keeps it in memory.
//!
//! **CPU.** The figure is the server's user and system time over the events that its 1,000 readers
//! got. The next event, or burst, is published 50 ms after the last and only once every reader has
//! it, so a server gains nothing by falling behind. The servers take turns, and medians are compared.
//!
//! **Idle readers.** The figure is the server's resident memory once 10,000 readers have each had
//! an event.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep_until, timeout};

use crate::mapier::{Mapier, Site};
use crate::nchan::{self, Nchan};
use crate::process::Process;
use crate::reader::{self, Reader};

const READERS: usize = 1000;
const IDLE_READERS: usize = 10_000;
const ROUNDS: usize = 5;
const INTERVAL: Duration = Duration::from_millis(50);
/// A load's name, the events that are published at once, how often in a round, and the goal.
const LOADS: [(&str, usize, usize, f64); 2] =
    [("paced", 1, 80, 1.0), ("bursts of 50", 50, 10, 0.5)];

pub(crate) async fn measure_cpu() -> Result<()> {
    let mut contenders = vec![Contender::gateway(READERS).await?];
    if nchan::is_installed() {
        contenders.push(Contender::nchan(READERS).await?);
    }
    println!("Server CPU for each event delivered to {READERS} readers");
    for (load, burst, repeats, goal) in LOADS {
        let mut rounds = vec![Vec::new(); contenders.len()];
        for _ in 0..ROUNDS {
            for (contender, figures) in contenders.iter_mut().zip(&mut rounds) {
                figures.push(contender.micros_per_delivery(burst, repeats).await?);
            }
        }
        let mut medians = Vec::new();
        for (contender, mut figures) in contenders.iter().zip(rounds) {
            figures.sort_by(f64::total_cmp);
            let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|index| figures[index]);
            let name = contender.name;
            println!("{load:14}{name:9}{median:6.2} µs ({least:.2} to {most:.2})");
            medians.push(median);
        }
        if let [gateway, nchan] = medians[..] {
            let ratio = gateway / nchan;
            println!("{load:14}the gateway takes {ratio:.2} of nchan's CPU (goal: {goal})");
        }
    }
    Ok(())
}

pub(crate) async fn measure_idle_memory() -> Result<()> {
    println!("\nServer memory with {IDLE_READERS} idle readers (goal: 200 MiB)");
    Contender::gateway(IDLE_READERS).await?.print_memory()?;
    if nchan::is_installed() {
        Contender::nchan(IDLE_READERS).await?.print_memory()?;
    }
    Ok(())
}

/// A server and its readers.
struct Contender {
    name: &'static str,
    process: Process,
    server: Server,
    readers: Vec<Reader>,
    published: usize,
}

enum Server {
    Gateway { site: Site, _serve: Box<Mapier> },
    Nchan(Nchan),
}

impl Contender {
    async fn gateway(readers: usize) -> Result<Self> {
        let site = Site::new().await?;
        let mut serve = Box::new(site.start(&["serve"]).await?);
        let (url, process) = (serve.events_url().await?, serve.process);
        let server = Server::Gateway {
            site,
            _serve: serve,
        };
        Self::new("gateway", process, server, &url, readers).await
    }

    async fn nchan(readers: usize) -> Result<Self> {
        let nchan = Nchan::start().await?;
        let (url, process) = (nchan.events_url(), nchan.worker);
        Self::new("nchan", process, Server::Nchan(nchan), &url, readers).await
    }

    async fn new(
        name: &'static str,
        process: Process,
        server: Server,
        url: &str,
        readers: usize,
    ) -> Result<Self> {
        let client = reader::client()?;
        let opening = stream::iter(0..readers).map(|_| Reader::open(&client, url));
        let readers = opening.buffer_unordered(100).try_collect().await;
        let mut contender = Self {
            name,
            process,
            server,
            readers: readers.context("a reader cannot connect; is `ulimit -Hn` 16,000 or more?")?,
            published: 0,
        };
        contender.deliver(1).await?;
        Ok(contender)
    }

    #[expect(clippy::cast_precision_loss, reason = "the counts are small")]
    async fn micros_per_delivery(&mut self, burst: usize, repeats: usize) -> Result<f64> {
        let before = self.process.cpu_seconds()?;
        for _ in 0..repeats {
            let next_at = Instant::now() + INTERVAL;
            self.deliver(burst).await?;
            sleep_until(next_at).await;
        }
        let deliveries = burst * repeats * self.readers.len();
        Ok((self.process.cpu_seconds()? - before) * 1e6 / deliveries as f64)
    }

    /// Publishes `count` events at once, and waits until every reader has had them in order.
    async fn deliver(&mut self, count: usize) -> Result<()> {
        let events: Vec<_> = (self.published..).take(count).map(event).collect();
        self.published += count;
        match &mut self.server {
            Server::Gateway { site, .. } => {
                for data in &events {
                    site.sandbox.emit("message", data);
                }
            }
            Server::Nchan(nchan) => nchan.publish(&events).await?,
        }
        for reader in &mut self.readers {
            let mut expected = events.iter().map(String::as_str);
            let reading = reader.read(count, |event| {
                assert_eq!(Some(event.data()), expected.next());
            });
            timeout(Duration::from_secs(60), reading).await??;
        }
        Ok(())
    }

    fn print_memory(&self) -> Result<()> {
        println!("{:9}{:6.0} MiB", self.name, self.process.resident_mib()?);
        Ok(())
    }
}

fn event(number: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let [id, conversation] = [(); 2].map(|()| uuid::Uuid::from_u128(rng.u128(..)));
    let text: String = (0..rng.usize(200..360)).map(|_| rng.lowercase()).collect();
    format!(r#"{{"externalId":"{id}","conversationId":"{conversation}","text":"{text}"}}"#)
}
