//! `mapier send` with default settings, on slow lines and through outages.
//!
//! Each scenario has a sandbox and a ledger of its own, and all run side by side. A row that is lost
//! fails the run. A line's usage and a time depend on the machine, so they are only printed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use futures_util::future::{join_all, try_join_all};
use mapier_sandbox::{Line, Refusal};
use tokio::time::{Instant, sleep};

use crate::audit::{self, ANY_VERDICT};
use crate::batch::Batch;
use crate::database::Kind;
use crate::site::Site;
use crate::wait::until;

/// The limit for an outage of ten minutes.
const POSTS_IN_AN_OUTAGE: usize = 300;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How much work each line gets
    #[arg(long, default_value_t = 300)]
    seconds: usize,
    /// How many seconds each outage lasts
    #[arg(long, default_value_t = 600)]
    outage: u64,
    /// The scenarios to run [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Scenario>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    #[value(name = "1-a-second")]
    One,
    #[value(name = "5-a-second")]
    Five,
    #[value(name = "50-a-second")]
    Fifty,
    #[value(name = "20-falling-to-2")]
    Falling,
    #[value(name = "50-with-8s-each")]
    SlowToSettle,
    FourBatches,
    FiftySingles,
    SingleBesideBatch,
    #[value(name = "outage-of-503")]
    Unavailable,
    MacAway,
    LineOffline,
}

impl Scenario {
    /// Commands a second, at the start.
    fn line_rate(self) -> u8 {
        match self {
            Self::One | Self::FiftySingles | Self::SingleBesideBatch => 1,
            Self::Five
            | Self::FourBatches
            | Self::Unavailable
            | Self::MacAway
            | Self::LineOffline => 5,
            Self::Falling => 20,
            Self::Fifty | Self::SlowToSettle => 50,
        }
    }
}

pub(crate) async fn run(kind: Kind, args: &Args) -> Result<()> {
    println!("{kind:20}    rows expired unknown   POSTs   line usage (goal: 90%)");
    let scenarios = Scenario::value_variants().iter();
    let wanted = scenarios.filter(|it| args.only.is_empty() || args.only.contains(it));
    let runs = join_all(wanted.map(async |scenario| {
        let value = scenario.to_possible_value().unwrap_or_default();
        let name = value.get_name().to_owned();
        let measured = Box::pin(measure(kind, *scenario, &name, args)).await;
        measured.context(name)
    }));
    // Each runs to its end, so that one failure does not hide the figures of the others.
    let failures = runs.await.into_iter().filter_map(Result::err);
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

async fn measure(kind: Kind, scenario: Scenario, name: &str, args: &Args) -> Result<()> {
    let site = Site::new(kind, |settings| {
        settings.line_rate = Some(scenario.line_rate().into());
        if scenario == Scenario::SlowToSettle {
            settings.settle_delay = Duration::from_secs(8);
        }
    })
    .await?;
    let rows = usize::from(scenario.line_rate()) * args.seconds;
    let mut remark = String::new();
    match scenario {
        Scenario::One | Scenario::Five | Scenario::Fifty | Scenario::SlowToSettle => {
            send_batch(&site, rows).await?;
        }
        Scenario::Falling => {
            let fall = async {
                until_sent(&site, rows / 2).await?;
                site.sandbox.configure(|it| it.line_rate = Some(2.0));
                Ok(())
            };
            tokio::try_join!(send_batch(&site, rows / 2 + rows / 20), fall)?;
        }
        Scenario::FourBatches => {
            _ = try_join_all([rows / 4; 4].map(|rows| send_batch(&site, rows))).await?
        }
        Scenario::FiftySingles => {
            _ = try_join_all((0..50).map(|number| send_single(&site, number))).await?
        }
        Scenario::SingleBesideBatch => {
            let single = async {
                until_sent(&site, rows / 3).await?;
                send_single(&site, 0).await
            };
            let ((), took) = tokio::try_join!(send_batch(&site, rows), single)?;
            remark = format!("; the single took {took:.1?} (goal: 10 s)");
        }
        Scenario::Unavailable | Scenario::MacAway | Scenario::LineOffline => {
            return outage(&site, scenario, name, Duration::from_secs(args.outage)).await;
        }
    }
    let counts = audit::ledger(&site).await?;
    let usage = site.sandbox.line_usage();
    let miss = if usage < 0.9 { ", a MISS" } else { "" };
    print_row(
        &site,
        name,
        counts,
        &format!("{:.1}%{miss}{remark}", usage * 100.0),
    );
    counts.check_all_are_done()
}

async fn outage(site: &Site, scenario: Scenario, name: &str, length: Duration) -> Result<()> {
    let sandbox = &site.sandbox;
    let set_failing = |is_failing: bool| {
        sandbox.configure(|settings| match scenario {
            _ if !is_failing => (settings.line, settings.refuse_commands) = (Line::Online, None),
            Scenario::MacAway => settings.line = Line::Away,
            Scenario::LineOffline => settings.line = Line::Offline,
            _ => settings.refuse_commands = Some(Refusal::new(503)),
        });
    };
    let batch = Batch::new(site, 300, 300)?;
    let fail = async {
        until_sent(site, 100).await?;
        set_failing(true);
        let before = sandbox.stats();
        sleep(length).await;
        set_failing(false);
        Ok((
            before.queued - before.settled,
            sandbox.stats().posts - before.posts,
        ))
    };
    let ((), (under_way, posts)) = tokio::try_join!(batch.send(&[]), fail)?;

    let counts = audit::ledger(site).await?;
    let remark = format!(
        "{under_way} under way at the start, {posts} POSTs in the {length:?}, {} not done",
        counts.not_done
    );
    print_row(site, name, counts, &remark);
    ensure!(posts < POSTS_IN_AN_OUTAGE, "the outage drew {posts} POSTs");
    ensure!(
        counts.not_done + counts.unknown <= under_way + posts,
        "it cost more than the rows under way and the probes"
    );
    if counts.not_done > 0 {
        batch.start(&["--retry"])?.finish(ANY_VERDICT).await?;
        let left = site
            .database
            .count("mapier_messages WHERE verdict = 'not_done'");
        ensure!(left.await? == 0, "`--retry` left a row not done");
        let is_doubled = |key: &String| sandbox.sent_with_text(key) > 1;
        ensure!(
            !batch.keys.iter().any(is_doubled),
            "`--retry` sent a row twice"
        );
        println!("{name:20}`--retry` then sent those {}", counts.not_done);
    }
    Ok(())
}

/// Each row has a conversation of its own, as a campaign's do.
async fn send_batch(site: &Site, rows: usize) -> Result<()> {
    Batch::new(site, rows, rows)?.send(&[]).await
}

/// Returns how long its process ran.
async fn send_single(site: &Site, number: usize) -> Result<Duration> {
    let began = Instant::now();
    let mut sender = site.send_one(&format!("single-{number}"))?;
    sender.finish(ANY_VERDICT).await?;
    Ok(began.elapsed())
}

async fn until_sent(site: &Site, count: usize) -> Result<()> {
    until("the line", async || Ok(site.sandbox.stats().sent >= count)).await
}

fn print_row(site: &Site, name: &str, counts: audit::Counts, remark: &str) {
    let stats = site.sandbox.stats();
    println!(
        "{name:20}{:8}{:8}{:8}{:8}   {remark}",
        counts.done + counts.not_done + counts.unknown,
        stats.expired,
        counts.unknown,
        stats.posts
    );
}
