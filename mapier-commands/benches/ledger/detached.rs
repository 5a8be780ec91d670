//! A single send, from opening the ledger to its verdict, while a worker sends a detached batch.
//!
//! A small batch keeps the line as busy as a large one does, so those two differ only in the ledger.

use std::time::{Duration, Instant};

use mapier_commands::{Client, Command, Schedule, Verdict};
use mapier_sandbox::Sandbox;

use crate::database::{Database, Kind};
use crate::{Result, SMALL, Sizes, account, median_time, random_key};

/// The small batch lasts for 50 s.
const LINE_RATE: f64 = 20.0;
/// How many rows the line sends before the first single, so that the window has its size.
const WARM_UP: u32 = 200;
const ROWS_AT_ONCE: u32 = 1000;

pub(crate) async fn measure(kind: &Kind, sizes: Sizes) -> Result<()> {
    let title = format!("{kind}, a line of {LINE_RATE} a second");
    println!("{title:40}{:>16}{:>18}", "detaching", "a single send");
    for rows in [0, SMALL, sizes.large] {
        let (sandbox, database) = (Sandbox::start().await?, Database::empty(kind).await?);
        sandbox.configure(|settings| settings.line_rate = Some(LINE_RATE));
        let detaching = detach(&sandbox, &database, rows).await?;
        let worker = Client::builder(account(&sandbox)?, database.open().await?);
        let worker = worker.serve_outbox(true).connect().await?;
        let warm = rows.min(WARM_UP) as usize;
        sandbox.wait_until(|stats| stats.sent >= warm).await;

        let single = median_time(sizes.rounds, async || send(&sandbox, &database).await).await?;
        assert!(
            rows == 0 || sandbox.stats().sent < rows as usize,
            "the batch ended before the single sends did"
        );
        worker.interrupt(Duration::ZERO).await?;
        let name = format!("a detached batch of {rows} rows");
        println!("{name:40}{detaching:>16.1?}{single:>18.2?}");
    }
    println!();
    Ok(())
}

async fn detach(sandbox: &Sandbox, database: &Database, rows: u32) -> Result<Duration> {
    let (ledger, account) = (database.open().await?, account(sandbox)?);
    let mut schedule = Schedule::default();
    schedule.batch = Some("campaign".to_owned());
    let began = Instant::now();
    for first in (0..rows).step_by(ROWS_AT_ONCE as usize) {
        let part: Vec<_> = (first..rows.min(first + ROWS_AT_ONCE))
            .map(|row| Command::text(format!("customer-{row}"), "We open on Monday."))
            .map(|command| (random_key(), command))
            .collect();
        for entry in ledger.enqueue(&account, &part, &schedule).await? {
            entry?;
        }
    }
    Ok(began.elapsed())
}

/// With the settings of `mapier send`.
async fn send(sandbox: &Sandbox, database: &Database) -> Result<Duration> {
    let began = Instant::now();
    let client = Client::builder(account(sandbox)?, database.open().await?);
    let client = client.listener(false).recover(false).connect().await?;
    let command = Command::text("ann", "Your order is on its way.");
    let outcome = client.send(&random_key(), command).await?.settled().await?;
    assert_eq!(outcome.verdict(), Verdict::Done);
    let time = began.elapsed();
    client.shutdown(Duration::ZERO).await?;
    Ok(time)
}
