//! A soak of senders, a listener and subscriptions under faults: `cargo xtask chaos soak`.
//!
//! This process runs the servers, injects faults at random, and records what they did. A second process
//! runs the clients and reports what they saw, so that its memory, tasks and files are theirs alone.

mod audit;
mod clients;
mod faults;
mod nginx;
mod report;

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStdout, Command};

use self::faults::Servers;
use self::nginx::Nginx;
use self::report::{Report, Setup};

/// After the faults end: long enough for the longest idle timeout (150 s), a backoff and a poll to pass.
const RECOVERY_TIME: Duration = Duration::from_secs(200);

#[derive(Parser)]
struct Args {
    /// How long the faults go on
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// Put the installed nginx, with TLS and HTTP/2, between the clients and the servers
    #[arg(long)]
    nginx: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Be the clients' process
    #[arg(long, hide = true)]
    clients: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(setup) = args.clients {
        return clients::run(serde_json::from_str(&setup)?).await;
    }
    let directory = tempfile::tempdir()?;
    let mut servers = Servers::start(args.seed).await?;
    let urls = servers.urls();
    let nginx = args.nginx.then(|| Nginx::start(&urls)).transpose()?;
    let fault_time = Duration::from_secs(args.seconds);
    let setup = Setup {
        urls: nginx.as_ref().map_or(urls, Nginx::urls),
        certificate: nginx.as_ref().map(Nginx::certificate),
        ledger: directory.path().join("ledger.db"),
        fault_time,
        recovery_time: RECOVERY_TIME,
    };
    println!(
        "Soaking for {fault_time:?}, then {RECOVERY_TIME:?} without faults, on {}",
        setup.urls.join(" ")
    );
    let mut clients = Command::new(std::env::current_exe()?)
        .args(["--clients", &serde_json::to_string(&setup)?])
        .stdout(Stdio::piped())
        .stderr(File::create(directory.path().join("log"))?)
        .kill_on_drop(true)
        .spawn()?;

    let reports = collect(
        clients
            .stdout
            .take()
            .context("the clients have no output")?,
    );
    let limit = fault_time + RECOVERY_TIME + Duration::from_secs(120);
    let (reports, ()) = tokio::join!(
        tokio::time::timeout(limit, reports),
        servers.run_with_faults(fault_time, nginx.as_ref())
    );
    let reports = reports.context("the clients did not finish: some wait is not bounded")??;
    let status = clients.wait().await?;
    let log = std::fs::read_to_string(directory.path().join("log"))?;
    ensure!(
        status.success(),
        "the clients failed: {:#?}",
        log.lines().rev().take(12).collect::<Vec<_>>()
    );
    if let Some(nginx) = nginx {
        println!(
            "nginx: {} requests, all over HTTP/2",
            nginx.count_http2_requests()?
        );
    }
    audit::check(&servers, &reports, directory.path())
}

async fn collect(output: ChildStdout) -> Result<Vec<Report>> {
    let (mut lines, mut reports) = (BufReader::new(output).lines(), Vec::new());
    while let Some(line) = lines.next_line().await? {
        reports.push(serde_json::from_str(&line)?);
    }
    Ok(reports)
}
