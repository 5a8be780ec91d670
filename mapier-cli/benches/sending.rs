//! How fast the `mapier` binary sends, with its ledger on this machine: `cargo xtask bench sending`.
//!
//! The sandbox runs in this process. All settings are the defaults, and each measurement has a sandbox
//! and an empty ledger of its own.
//!
//! - **A batch**: each row has its own conversation. The time is that of the whole process, with its
//!   check of the file, and each verdict is then held against the sandbox. The contenders take turns,
//!   and each figure is the median of its rounds.
//! - **The outbox**: the time from sending the COMMIT of one row until the sandbox has its POST, with
//!   one idle `mapier serve`.
//!
//! | Variable | Default | Meaning |
//! |---|---|---|
//! | `BENCH_ROWS` | 20,000 | The rows of a batch |
//! | `BENCH_ROUNDS` | 5 | |
//! | `BENCH_SETTLE_MS` | 10 | How long the sandbox takes to settle a row of a batch |
//! | `BENCH_PEER` | | A command that sends as many messages through a job queue in PostgreSQL. It is given the database's URL, the sandbox's URL and the count, and prints the commands that it settled a second. |

#[path = "../tests/chaos"]
#[expect(dead_code, reason = "the chaos runs use the rest")]
mod chaos {
    pub(crate) mod audit;
    pub(crate) mod batch;
    pub(crate) mod database;
    pub(crate) mod process;
    pub(crate) mod site;
    pub(crate) mod wait;
}

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mapier_sandbox::Sandbox;
use tokio::process::Command;
use tokio::time::sleep;

use self::batch::Batch;
use self::chaos::{audit, batch, database, process, site, wait};
use self::database::Kind;
use self::process::Process;
use self::site::Site;

const OUTBOX_ROWS: usize = 60;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let size = |name, default| std::env::var(name).map_or(Ok(default), |size| size.parse());
    let (rows, rounds) = (size("BENCH_ROWS", 20_000)?, size("BENCH_ROUNDS", 5)?);
    let settle_delay = Duration::from_millis(size("BENCH_SETTLE_MS", 10)?.into());
    compare_batches(rows, rounds.max(1), settle_delay).await?;
    for kind in [Kind::Postgres, Kind::Pgbouncer] {
        if kind.is_available() {
            time_outbox(kind).await?;
        }
    }
    Ok(())
}

async fn compare_batches(rows: u32, rounds: u32, settle_delay: Duration) -> Result<()> {
    let peer = std::env::var("BENCH_PEER").ok();
    let kinds = [Kind::Sqlite, Kind::Pgbouncer, Kind::Postgres];
    let mut ours: Vec<_> = (kinds.into_iter().filter(|kind| kind.is_available()))
        .map(|kind| (kind, Vec::new()))
        .collect();
    let mut theirs = Vec::new();
    for _ in 0..rounds {
        for (kind, rates) in &mut ours {
            rates.push(batch_rate(*kind, rows, settle_delay).await?);
        }
        if let Some(peer) = &peer {
            theirs.push(peer_rate(peer, rows, settle_delay).await?);
        }
    }
    let theirs = peer.is_some().then(|| percentile(&mut theirs, 50));
    match theirs {
        Some(rate) => println!("the peer, on PostgreSQL: {rate:.0} rows a second"),
        None => println!("The peer is left out: set BENCH_PEER to its command."),
    }
    for (kind, mut rates) in ours {
        let rate = percentile(&mut rates, 50);
        let ratio = (theirs.filter(|_| kind == Kind::Postgres))
            .map(|theirs| format!(", {:.2} times the peer (goal: 1.5)", rate / theirs));
        let ratio = ratio.unwrap_or_default();
        println!("a batch of {rows} rows, on {kind}: {rate:.0} rows a second{ratio}");
    }
    Ok(())
}

async fn batch_rate(kind: Kind, rows: u32, settle_delay: Duration) -> Result<f64> {
    let site = Site::new(kind, |settings| settings.settle_delay = settle_delay).await?;
    site.ledger().await?;
    let batch = Batch::new(&site, rows as usize, rows as usize)?;
    let began = Instant::now();
    batch.start(&[])?.finish(&[0]).await?;
    let time = began.elapsed();
    let done = audit::ledger(&site).await?.done;
    ensure!(done == rows as usize, "only {done} rows are done");
    Ok(f64::from(rows) / time.as_secs_f64())
}

/// The peer times itself, so its start is not in its figure.
async fn peer_rate(command: &str, rows: u32, settle_delay: Duration) -> Result<f64> {
    let (server, sandbox) = (Kind::Postgres.server_url()?, Sandbox::start().await?);
    sandbox.configure(|settings| settings.settle_delay = settle_delay);
    let name = format!("peer_{:x}", fastrand::u64(..));
    let admin = database::connect(&server).await?;
    admin
        .execute(&format!("CREATE DATABASE {name}"), &[])
        .await?;
    let mut url = url::Url::parse(&server)?;
    url.set_path(&name);

    let words = shlex::split(command).unwrap_or_default();
    let (program, args) = words.split_first().context("BENCH_PEER is no command")?;
    let mut command = Command::new(program);
    command.args(args);
    let mut peer = Process::start(command.args([url.into(), sandbox.url(), rows.to_string()]))?;
    peer.finish(&[0]).await?;
    let sent = sandbox.stats().sent;
    ensure!(sent == rows as usize, "the peer sent {sent} rows");
    let rate = peer.lines()?.pop().context("the peer printed no rate")?;
    Ok(rate.trim().parse()?)
}

async fn time_outbox(kind: Kind) -> Result<()> {
    let site = Site::new(kind, |_| {}).await?;
    // The sandbox counts its requests' times from here.
    site.sandbox.reset();
    let origin = Instant::now();
    let mut worker = [Process::start(&mut site.mapier(&["serve"]))?];
    site.until_running(&mut worker).await?;
    let application = database::connect(&site.database.direct).await?;
    let mut milliseconds = Vec::new();
    for row in 0..OUTBOX_ROWS {
        // Long enough for the worker to be idle, and out of step with its polls.
        sleep(Duration::from_millis(fastrand::u64(250..450))).await;
        let insert = format!(
            "BEGIN; INSERT INTO mapier_outbox (key, conversation, text)
             VALUES ('order-{row}', 'customer-{row}', 'Your order is on its way.')"
        );
        application.batch_execute(&insert).await?;
        let committing_at = origin.elapsed();
        application.batch_execute("COMMIT").await?;
        site.sandbox.wait_until(|stats| stats.posts > row).await;
        let posted_at = site.sandbox.command_requests()[row].at;
        milliseconds.push(posted_at.saturating_sub(committing_at).as_secs_f64() * 1000.0);
    }
    let [median, high] = [50, 90].map(|percent| percentile(&mut milliseconds, percent));
    println!(
        "from the commit of an outbox row to its POST, on {kind}: median {median:.1} ms, 90th percentile {high:.1} ms"
    );
    Ok(())
}

fn percentile(values: &mut [f64], percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}
