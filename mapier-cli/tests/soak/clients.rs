//! The clients' process. All settings are the defaults, but for the wait for a lost settlement.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::stream::{FuturesUnordered, StreamExt, TryStreamExt};
use mapier_commands::{Account, Client, Command, Connector, Frame, Ledger};
use mapier_fallback::{Binding, Fallback, HttpTransport, Origin, Request};
use mapier_sandbox::API_KEY;
use mapier_sandbox::metasys::Metasys;
use mapier_stream::{ResponseEvent, ResponseStream};
use metasys_stream::{Event, MetasysStream, Point};
use procfs_core::FromRead;
use procfs_core::process::Status;
use serde_json::Value;
use tokio::time::{Instant, interval, sleep};

use crate::report::{OBJECT, Report, ResourceUsage, Setup};

const SEND_EVERY: Duration = Duration::from_millis(50);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn run(setup: Setup) -> Result<()> {
    // Everything is logged, so that the audit can look for secrets in it.
    tracing_subscriber::fmt()
        .with_env_filter("debug,mapier=trace,metasys=trace")
        .with_writer(std::io::stderr)
        .init();
    let connector = match &setup.certificate {
        Some(pem) => Connector::builder().extra_ca_pem(pem.as_bytes())?.build(),
        None => Connector::new(),
    };
    let [mapier, route, metasys] = &setup.urls;
    let account = Account::new(mapier, API_KEY)?.with_connector(connector.clone());
    // Two workers on one ledger, both given every key.
    let work = async {
        tokio::try_join!(send(&account, &setup), send(&account, &setup), async {
            sleep(setup.fault_time + setup.recovery_time).await;
            Ok(())
        })
    };
    tokio::select! {
        done = work => done.map(drop),
        failed = listen(&account) => failed,
        failed = watch_route(route, connector.clone()) => failed,
        failed = watch_metasys(metasys, connector.clone()) => failed,
        failed = report_usage(setup.fault_time) => failed,
    }
}

async fn send(account: &Account, setup: &Setup) -> Result<()> {
    let ledger = Ledger::open(
        setup
            .ledger
            .to_str()
            .context("the ledger's path is not text")?,
    )
    .await?;
    let client = Client::builder(account.clone(), ledger)
        .timeout(COMMAND_TIMEOUT)
        .connect()
        .await?;
    let mut ticks = interval(SEND_EVERY);
    // Not tasks, so that the count of tasks is the client's own, however many commands wait out an outage.
    let mut waits = FuturesUnordered::new();
    let mut number = 0;
    while number < setup.fault_time.as_millis() / SEND_EVERY.as_millis() {
        tokio::select! {
            Some(ended) = waits.next() => ended?,
            _ = ticks.tick() => {
                waits.push(send_one(&client, number));
                number += 1;
            }
        }
    }
    waits.try_collect::<()>().await?;
    Ok(client.shutdown(COMMAND_TIMEOUT).await?)
}

async fn send_one(client: &Client, number: u128) -> Result<()> {
    let key = format!("message-{number}");
    let conversation = format!("a0000000-0000-4000-8000-{:012}", number % 500);
    Report::Submitted(key.clone()).send();
    let handle = client
        .send(&key, Command::text(&conversation, &key))
        .await?;
    let outcome = handle.settled().await?;
    Report::Verdict(key, outcome.verdict(), outcome.closed_at()).send();
    Ok(())
}

async fn listen(account: &Account) -> Result<()> {
    let mut stream = ResponseStream::start(account)?;
    loop {
        match stream.next().await? {
            ResponseEvent::Frame(frame) => {
                if let Frame::Message(message) = frame.decode()? {
                    Report::Inbound(message.external_id().unwrap_or_default().to_owned()).send();
                }
            }
            ResponseEvent::Gap(gap) => Report::Gap(gap.from, gap.to).send(),
            _ => {}
        }
    }
}

async fn watch_route(url: &str, connector: Connector) -> Result<()> {
    let binding = Binding::<Value>::snapshot_event("snapshot")
        .version(|snapshot| snapshot["version"].clone());
    let transport = HttpTransport::route(Request::get(url)?.bearer(API_KEY)?).connector(connector);
    let mut subscription = Fallback::new(binding, transport).subscribe()?;
    while let Some(event) = subscription.next().await {
        let version = event.data()["version"]
            .as_u64()
            .context("an event has no version")?;
        Report::Version(version, event.origin() == Origin::Repair).send();
    }
    bail!(subscription.stopped().await)
}

async fn watch_metasys(url: &str, connector: Connector) -> Result<()> {
    let mut stream = MetasysStream::builder(url, Metasys::USERNAME, Metasys::PASSWORD)
        .connector(connector)
        .connect()
        .await?;
    stream.subscribe(OBJECT.parse::<Point>()?);
    loop {
        match stream.next().await? {
            Event::Update(update) => {
                for reading in update.readings() {
                    Report::MetasysValue(reading.value.to_string().parse()?).send();
                }
            }
            Event::Gap(_) | Event::Silent(_) => Report::MetasysGap.send(),
            _ => {}
        }
    }
}

/// Reads this process's memory, tasks and open files each second, while the load lasts.
async fn report_usage(fault_time: Duration) -> Result<()> {
    let (start, mut ticks) = (Instant::now(), interval(Duration::from_secs(1)));
    while ticks.tick().await < start + fault_time {
        let status = Status::from_file("/proc/self/status")?;
        Report::ResourceUsage(ResourceUsage {
            memory_kib: status.rssanon.context("no memory figure")?.try_into()?,
            tasks: tokio::runtime::Handle::current()
                .metrics()
                .num_alive_tasks(),
            files: std::fs::read_dir("/proc/self/fd")?.count(),
        })
        .send();
    }
    std::future::pending().await
}
