//! The `mapier` binary with its PostgreSQL 10 ms away each way: `cargo xtask bench round_trips`.
//!
//! Only the ledger is behind the link. The sandbox runs in this process, and answers a POST in 80 ms.
//! All settings are the defaults, and each measurement has a ledger of its own that exists already.
//! `BENCH_ROWS` sets how many rows of the outbox the workers send; 20,000 by default.

#[path = "../../tests/chaos"]
#[expect(dead_code, reason = "the chaos runs use the rest")]
mod chaos {
    pub(crate) mod audit;
    pub(crate) mod batch;
    pub(crate) mod database;
    pub(crate) mod process;
    pub(crate) mod site;
    pub(crate) mod wait;
}
mod link;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::time::sleep;
use url::Url;

use self::batch::Batch;
use self::chaos::{audit, batch, database, process, site, wait};
use self::database::Kind;
use self::link::Link;
use self::process::Process;
use self::site::Site;

const DELAY: Duration = Duration::from_millis(10);
const REPLY_DELAY: Duration = Duration::from_millis(80);
/// After this long, workers rely on their listeners.
const SETTLED: Duration = Duration::from_secs(13);
const IDLE_SECONDS: u32 = 10;
const CONVERSATION_ROWS: u32 = 200;

#[tokio::main]
async fn main() -> Result<()> {
    let rows = std::env::var("BENCH_ROWS").map_or(Ok(20_000), |rows| rows.parse())?;
    one_send().await?;
    one_conversation().await?;
    thirty_sends().await?;
    let (one, four) = (sending_rate(1, rows).await?, sending_rate(4, rows).await?);
    println!(
        "one worker sends {one:.0} rows a second, and four {four:.0}: {:.2} times as many (goal: 3)",
        four / one
    );
    for workers in [1, 4, 16] {
        idle(workers).await?;
    }
    Ok(())
}

async fn one_send() -> Result<()> {
    for (workers, name) in [(0, "alone"), (1, "beside a worker")] {
        let (mut site, _workers_link) = distant_site().await?;
        let _workers = start_workers(&site, workers).await?;
        let link = add_link(&mut site).await?;
        let began = Instant::now();
        site.send_one("single")?.finish(&[0]).await?;
        let (time, traffic) = (began.elapsed(), link.take_traffic());
        println!(
            "one send, {name}: {} round trips (goal: 20) on {} connections, in {time:.0?}",
            traffic.round_trips, traffic.connections
        );
    }
    Ok(())
}

/// The process's start and end are in the figure.
async fn one_conversation() -> Result<()> {
    let (site, link) = distant_site().await?;
    let began = Instant::now();
    let batch = Batch::new(&site, CONVERSATION_ROWS as usize, 1)?;
    batch.start(&[])?.finish(&[0]).await?;
    println!(
        "each of {CONVERSATION_ROWS} commands of one conversation: {:.2} round trips (goal: 4), in {:.0?}",
        f64::from(link.take_traffic().round_trips) / f64::from(CONVERSATION_ROWS),
        began.elapsed() / CONVERSATION_ROWS
    );
    Ok(())
}

async fn thirty_sends() -> Result<()> {
    let (site, _link) = distant_site().await?;
    let began = Instant::now();
    let senders = (0..30).map(|number| site.send_one(&format!("single-{number}")));
    for mut sender in senders.collect::<Result<Vec<_>>>()? {
        sender.finish(&[0]).await?;
    }
    let time = began.elapsed();
    println!("thirty sends at once: all done in {time:.2?} (goal: 10 s)");
    Ok(())
}

/// Rows a second, from their commit until the last is sent. Each has a conversation of its own.
async fn sending_rate(workers: u32, rows: u32) -> Result<f64> {
    let (site, _link) = distant_site().await?;
    let _workers = start_workers(&site, workers).await?;
    let insert = format!(
        "INSERT INTO mapier_outbox (key, conversation, text)
         SELECT 'order-' || n, 'customer-' || n, 'Order ' || n || ' is on its way.'
         FROM generate_series(1, {rows}) n"
    );
    site.database.execute(insert).await?;
    let began = Instant::now();
    let is_sent = async || Ok(site.sandbox.stats().sent >= rows as usize);
    wait::until("the workers", is_sent).await?;
    Ok(f64::from(rows) / began.elapsed().as_secs_f64())
}

async fn idle(workers: u32) -> Result<()> {
    let (site, link) = distant_site().await?;
    let _workers = start_workers(&site, workers).await?;
    link.take_traffic();
    sleep(Duration::from_secs(IDLE_SECONDS.into())).await;
    let (traffic, shares) = (link.take_traffic(), workers * IDLE_SECONDS);
    println!(
        "an idle worker, one of {workers:2}: {:.1} round trips and {} bytes a second (goal: no growth)",
        f64::from(traffic.round_trips) / f64::from(shares),
        traffic.bytes / shares as usize
    );
    Ok(())
}

/// A ledger that has its tables and its account, behind a link.
async fn distant_site() -> Result<(Site, Link)> {
    let mut site = Site::new(Kind::Postgres, |settings| {
        settings.reply_delay = REPLY_DELAY;
    })
    .await?;
    let mut first = site.send_one("first")?;
    first.finish(&[0]).await?;
    site.sandbox.reset();
    let link = add_link(&mut site).await?;
    Ok((site, link))
}

/// The processes that start from now on reach the ledger through this link.
async fn add_link(site: &mut Site) -> Result<Link> {
    let mut url = Url::parse(&site.database.direct)?;
    let server = url.socket_addrs(|| None)?.pop();
    let link = Link::start(server.context("the URL names no server")?, DELAY).await?;
    let moved = (url.set_ip_host(link.address.ip())).and(url.set_port(Some(link.address.port())));
    moved.map_err(|()| anyhow!("the URL takes no address"))?;
    site.database.location = url.into();
    Ok(link)
}

async fn start_workers(site: &Site, count: u32) -> Result<Vec<Process>> {
    let workers = (0..count).map(|_| Process::start(&mut site.mapier(&["serve"])));
    let mut workers = workers.collect::<Result<Vec<_>>>()?;
    if count > 0 {
        site.until_running(&mut workers).await?;
        sleep(SETTLED).await;
    }
    Ok(workers)
}
