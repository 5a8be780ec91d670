//! Real processes, killed at random, held against what the sandbox really did: `cargo xtask chaos`.

mod batch;
mod kills;
mod workers;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use mapier_commands::{Entry, Ledger, Verdict};
use mapier_sandbox::Sandbox;
use tokio::time::{Instant, sleep};

#[derive(Parser)]
enum Part {
    /// Kills `mapier send --batch` again and again, on SQLite and on PostgreSQL
    Kills {
        /// How often, on each
        #[arg(long, default_value_t = 200)]
        kills: usize,
    },
    /// Has four workers answer a flood, while one is killed and the database crashes
    Workers {
        /// How many inbound messages
        #[arg(long, default_value_t = 10_000)]
        messages: usize,
    },
    /// One of those workers
    #[command(hide = true)]
    Worker,
}

#[tokio::main]
async fn main() -> Result<()> {
    let postgres = || {
        std::env::var("MAPIER_TEST_POSTGRES_URL").context("run this through `cargo xtask chaos`")
    };
    match Part::parse() {
        Part::Kills { kills } => {
            let directory = tempfile::tempdir()?;
            kills::run(
                "SQLite",
                &directory.path().join("ledger.db").to_string_lossy(),
                kills,
            )
            .await?;
            kills::run("PostgreSQL", &postgres()?, kills).await
        }
        Part::Workers { messages } => workers::run(&postgres()?, messages).await,
        Part::Worker => workers::work().await,
    }
}

/// The ledger's entries for this sandbox.
async fn entries(ledger: &Ledger, sandbox: &Sandbox) -> Result<Vec<Entry>> {
    let (mut entries, mut after) = (Vec::new(), None);
    loop {
        let page = ledger.list(after, 1000).await?;
        entries.extend(
            page.entries
                .into_iter()
                .filter(|entry| entry.base_url() == sandbox.url()),
        );
        after = page.next;
        if after.is_none() {
            return Ok(entries);
        }
    }
}

fn check_verdict(sandbox: &Sandbox, key: &str, verdict: Option<Verdict>) -> Result<()> {
    let sent = sandbox.sent_with_key(key);
    let is_true = matches!(
        (verdict, sent),
        (Some(Verdict::Done), 1) | (Some(Verdict::NotDone), 0) | (Some(Verdict::Unknown), 0 | 1)
    );
    ensure!(
        is_true,
        "{key} has the verdict {verdict:?}, and was sent {sent} times"
    );
    Ok(())
}

/// How many entries are done, not done and unknown. Fails if one is open or false.
fn audit(sandbox: &Sandbox, entries: &[Entry]) -> Result<[usize; 3]> {
    entries
        .iter()
        .try_for_each(|entry| check_verdict(sandbox, entry.key(), entry.verdict()))?;
    Ok(
        [Verdict::Done, Verdict::NotDone, Verdict::Unknown].map(|verdict| {
            entries
                .iter()
                .filter(|entry| entry.verdict() == Some(verdict))
                .count()
        }),
    )
}

async fn until(
    what: &str,
    pause: Duration,
    mut condition: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(600);
    while !condition().await? {
        ensure!(Instant::now() < deadline, "waited in vain for {what}");
        sleep(pause).await;
    }
    Ok(())
}
