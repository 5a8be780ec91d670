//! Short-lived processes on a ledger must open no extra streams, and cause no lost events.

use std::time::Duration;

use anyhow::{Result, ensure};
use mapier_commands::Timestamp;
use tokio::time::{Instant, interval, sleep};

use crate::audit;
use crate::batch::Batch;
use crate::database::Kind;
use crate::inbound::InboundMessages;
use crate::process::Process;
use crate::site::Site;
use crate::wait::until;

/// Two listeners with two lanes each.
const STREAMS: usize = 4;
/// How long a listener must have held its place before others rely on it, and a second more.
const ESTABLISHED: Duration = Duration::from_secs(11);
const LINE_RATE: u8 = 50;
const SENDS_A_SECOND: usize = 5;
const DROP_EVERY: Duration = Duration::from_secs(3);
const MESSAGE_EVERY: Duration = Duration::from_millis(100);
const CONVERSATIONS: usize = 100;
const BOTS: usize = 16;

pub(crate) async fn run(kind: Kind, seconds: usize) -> Result<()> {
    short_sends(&new_site(kind, 30).await?, seconds).await?;
    // Sixteen that start at once each open two lanes, until they can rely on a listener.
    rolling_restart(&new_site(kind, 100).await?).await
}

/// A stream takes time to open, so that a drop of a process's only lane would lose events.
async fn new_site(kind: Kind, stream_budget: u32) -> Result<Site> {
    Site::new(kind, |settings| {
        settings.line_rate = Some(LINE_RATE.into());
        settings.stream_budget = Some(stream_budget);
        settings.open_delay = Duration::from_millis(300);
    })
    .await
}

async fn short_sends(site: &Site, seconds: usize) -> Result<()> {
    let sandbox = &site.sandbox;
    let _bot = site.start_bots(1).await?;
    // It outlasts the sends, so the listeners stay the same.
    let rows = usize::from(LINE_RATE) * (seconds + 15);
    let batch = Batch::new(site, rows, rows)?;
    let mut batch_sender = batch.start(&[])?;
    wait_for_listeners(site).await?;

    let (inbound, requests) = (
        InboundMessages::new(site, CONVERSATIONS),
        sandbox.stats().stream_requests,
    );
    let (sends, mut drops) = (seconds * SENDS_A_SECOND, 0);
    let faults = async {
        tokio::select! {
            sent = send_singles(site, sends) => sent,
            failed = drop_streams(site, &mut drops) => failed,
        }
    };
    inbound.send_during(MESSAGE_EVERY, faults).await?;
    until_streams_are_back(site).await?;
    batch_sender.check_is_running()?;
    let opened_by_sends = (sandbox.stats().stream_requests - requests).saturating_sub(drops);

    batch_sender.finish(&[0]).await?;
    ensure!(
        audit::output(sandbox, &batch_sender)? == rows,
        "a row got no verdict"
    );
    let counts = inbound.check_replies().await?;
    println!(
        "{}: a bot answered {} messages and a batch sent {rows} rows, through {drops} drops and \
         beside {sends} short sends, which asked for {opened_by_sends} streams; {counts}",
        site.database.kind,
        inbound.sent()
    );
    ensure!(opened_by_sends == 0, "a short send opened a stream");
    counts.check_all_are_done()
}

async fn send_singles(site: &Site, count: usize) -> Result<()> {
    let mut ticks = interval(Duration::from_secs(1) / u32::try_from(SENDS_A_SECOND)?);
    let mut senders = Vec::new();
    for number in 0..count {
        ticks.tick().await;
        senders.push(site.send_one(&format!("single-{number}"))?);
    }
    for sender in &mut senders {
        sender.finish(&[0]).await?;
    }
    Ok(())
}

/// Cuts one stream at a time, for ever.
async fn drop_streams(site: &Site, drops: &mut usize) -> Result<()> {
    loop {
        *drops += usize::from(site.sandbox.drop_stream());
        sleep(DROP_EVERY).await;
        until_streams_are_back(site).await?;
    }
}

async fn until_streams_are_back(site: &Site) -> Result<()> {
    until("a lane to come back", async || {
        Ok(site.sandbox.stats().streams_open >= STREAMS)
    })
    .await
}

async fn rolling_restart(site: &Site) -> Result<()> {
    let mut bots = site.start_bots(BOTS).await?;
    let inbound = InboundMessages::new(site, CONVERSATIONS);
    let restart = async {
        let before = most_streams_when_stable(site).await?;
        let requests = site.sandbox.stats().stream_requests;
        for index in 0..BOTS {
            bots[index].signal("INT").await?;
            bots[index].finish(&[0]).await?;
            bots[index] = site.start_bot()?;
            site.until_running(&mut bots).await?;
        }
        let requests = site.sandbox.stats().stream_requests - requests;
        anyhow::Ok((before, requests, most_streams_when_stable(site).await?))
    };
    let (before, requests, after) = inbound.send_during(MESSAGE_EVERY, restart).await?;

    let counts = inbound.check_replies().await?;
    bots.iter_mut().try_for_each(Process::check_is_running)?;
    println!(
        "{}: {BOTS} bots held {before} streams before their rolling restart and {after} after it, \
         asked for {requests} during it, and answered all {} messages; {counts}",
        site.database.kind,
        inbound.sent()
    );
    ensure!(before.max(after) <= STREAMS, "they held too many streams");
    counts.check_all_are_done()
}

async fn most_streams_when_stable(site: &Site) -> Result<usize> {
    wait_for_listeners(site).await?;
    // Those that now rely on a listener need a moment to notice.
    sleep(Duration::from_secs(3)).await;
    let (began, mut most) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(5) {
        most = most.max(site.sandbox.stats().streams_open);
        sleep(Duration::from_millis(10)).await;
    }
    Ok(most)
}

/// Waits until two listeners have run for long enough that other workers rely on them.
async fn wait_for_listeners(site: &Site) -> Result<()> {
    site.until_status("two established listeners", |status| {
        let listeners = status.listeners.iter();
        let established =
            listeners.filter(|it| it.has_lane && it.since + ESTABLISHED < Timestamp::now());
        Ok(established.count() == 2)
    })
    .await
}
