//! `cargo xtask chaos`: real processes that are killed, frozen, restarted and slowed, and a soak.
//!
//! The harnesses are test targets of `mapier-cli`, so that xtask itself stays quick to build.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::pgbouncer::{self, PgBouncer};
use crate::postgres::{Postgres, URL_VARIABLE};
use crate::process::{self, cargo};

/// The line with which the harness asks for a restart. It then waits for a line in return.
const RESTART_REQUEST: &str = "restarting the database";

const PARTS: [&str; 6] = ["kills", "workers", "freeze", "listeners", "pace", "soak"];

/// Runs one part, with the arguments that follow its name, or else all.
pub(crate) fn run(args: &[String]) -> Result<()> {
    match args.split_first() {
        None => PARTS.into_iter().try_for_each(|part| run_part(part, &[])),
        Some((part, args)) => run_part(part, args),
    }
}

fn run_part(part: &str, args: &[String]) -> Result<()> {
    match part {
        "soak" => process::run(harness("soak").args(args)),
        _ if PARTS.contains(&part) => with_postgres(harness("chaos").arg(part).args(args)),
        _ => bail!(
            "there is no part `{part}`; the parts are {}",
            PARTS.join(", ")
        ),
    }
}

fn harness(name: &str) -> Command {
    cargo(&format!(
        "test --quiet --package mapier-cli --test {name} --"
    ))
}

fn with_postgres(harness: &mut Command) -> Result<()> {
    let postgres = Postgres::start()?;
    let pooler = PgBouncer::start_if_installed(&postgres)?;
    match &pooler {
        Some(pooler) => _ = harness.env(pgbouncer::URL_VARIABLE, pooler.url()),
        None => eprintln!("{}", pgbouncer::NOT_RUN),
    }
    let mut harness = harness
        .env(URL_VARIABLE, postgres.url())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut replies, lines) = harness
        .stdin
        .take()
        .zip(harness.stdout.take())
        .context("the harness has no pipes")?;
    for line in BufReader::new(lines).lines() {
        let line = line?;
        println!("{line}");
        if line == RESTART_REQUEST {
            postgres.restart()?;
            writeln!(replies)?;
        }
    }
    let status = harness.wait()?;
    ensure!(status.success(), "the chaos run failed: {status}");
    Ok(())
}
