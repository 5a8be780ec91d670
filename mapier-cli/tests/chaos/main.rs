//! Real processes under faults, compared with what the sandbox really did: `cargo xtask chaos`.

// What the parts share.
mod audit;
mod batch;
mod bot;
mod database;
mod inbound;
mod pooler;
mod process;
mod site;
mod wait;

// The parts.
mod freeze;
mod kills;
mod listeners;
mod pace;
mod workers;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use futures_util::future::try_join_all;

use self::database::Kind;

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    part: Part,
    /// Where the ledger is [default: each database that the part applies to]
    #[arg(long, global = true, value_delimiter = ',')]
    on: Vec<Kind>,
}

#[derive(Subcommand)]
enum Part {
    /// Kills `mapier send --batch` again and again
    Kills {
        /// How often, on each ledger
        #[arg(long, default_value_t = 200)]
        kills: usize,
    },
    /// Has four bots answer a flood, while one is killed and the database crashes
    Workers {
        /// How many inbound messages
        #[arg(long, default_value_t = 10_000)]
        messages: usize,
    },
    /// Stops one of three bots with SIGSTOP again and again
    Freeze {
        /// How often, on each ledger
        #[arg(long, default_value_t = 100)]
        freezes: usize,
    },
    /// Drops single streams beside many short sends, then restarts sixteen bots in turn
    Listeners {
        /// How long the short sends go on
        #[arg(long, default_value_t = 60)]
        seconds: usize,
    },
    /// Sends with default settings on slow lines, and through outages
    Pace(pace::Args),
    /// Runs as one of the bots that the other parts start
    #[command(hide = true)]
    Bot,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { part, on } = Args::parse();
    let default = match part {
        Part::Bot => return bot::run().await,
        Part::Pace(_) => &[Kind::Sqlite][..],
        Part::Freeze { .. } => &[Kind::Postgres, Kind::Pgbouncer],
        _ => &[Kind::Sqlite, Kind::Postgres, Kind::Pgbouncer],
    };
    let mut kinds = on;
    if kinds.is_empty() {
        kinds.extend(default.iter().filter(|kind| kind.is_available()));
    }
    ensure!(!kinds.is_empty(), "run this through `cargo xtask chaos`");

    let run = async |kind: Kind| {
        let ran = match &part {
            Part::Kills { kills } => kills::run(kind, *kills).await,
            Part::Workers { messages } => workers::run(kind, *messages).await,
            Part::Freeze { freezes } => freeze::run(kind, *freezes).await,
            Part::Listeners { seconds } => listeners::run(kind, *seconds).await,
            Part::Pace(args) => pace::run(kind, args).await,
            Part::Bot => Ok(()),
        };
        ran.with_context(|| kind.to_string())
    };
    if matches!(part, Part::Kills { .. }) {
        // It spends most of its time waiting for leases to run out.
        try_join_all(kinds.iter().map(|kind| Box::pin(run(*kind)))).await?;
    } else {
        for kind in &kinds {
            Box::pin(run(*kind)).await?;
        }
    }
    if kinds.contains(&Kind::Pgbouncer) {
        pooler::check_no_session_state().await?;
    }
    Ok(())
}
