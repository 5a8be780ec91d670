//! What a large ledger costs, on SQLite and on PostgreSQL: `cargo xtask bench ledger`.
//!
//! A real client works against the sandbox, in this process and over loopback, and the sandbox's
//! work is part of every figure. Each figure is the median of its rounds.
//!
//! | Variable | Default | Meaning |
//! |---|---|---|
//! | `BENCH_ENTRIES` | 1,000,000 | The size of the large ledger, and of the large detached batch |
//! | `BENCH_COMMANDS` | 10,000 | The commands of one round |
//! | `BENCH_ROUNDS` | 5 | |
//!
//! The files go in the system's temporary directory: point `TMPDIR` at the disk of interest.

mod commands;
mod database;
mod detached;
mod queries;

use std::time::Duration;

use mapier_commands::Account;
use mapier_sandbox::{API_KEY, Sandbox};

use self::database::{Database, Kind};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// The size that the large one is held against.
const SMALL: u32 = 1000;

#[derive(Clone, Copy)]
struct Sizes {
    large: u32,
    commands: u32,
    rounds: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let size = |name, default| std::env::var(name).map_or(Ok(default), |size| size.parse());
    let sizes = Sizes {
        large: size("BENCH_ENTRIES", 1_000_000)?,
        commands: size("BENCH_COMMANDS", 10_000)?,
        rounds: size("BENCH_ROUNDS", 5)?.max(1),
    };
    for kind in Kind::available() {
        let sandbox = Sandbox::start().await?;
        let large = Database::filled(&kind, &sandbox, sizes.large).await?;
        queries::measure(&kind, &sandbox, &large, sizes).await?;
        commands::measure(&kind, &sandbox, &large, sizes).await?;
        detached::measure(&kind, sizes).await?;
    }
    Ok(())
}

fn account(sandbox: &Sandbox) -> Result<Account> {
    Ok(Account::new(&sandbox.url(), API_KEY)?)
}

/// Random keys are the worst case for an index.
fn random_key() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn median<T: Ord>(mut rounds: Vec<T>) -> T {
    rounds.sort();
    rounds.swap_remove(rounds.len() / 2)
}

/// The median of the times that `round` gives.
async fn median_time(
    rounds: u32,
    mut round: impl AsyncFnMut() -> Result<Duration>,
) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        times.push(round().await?);
    }
    Ok(median(times))
}
