//! `cargo xtask bench [NAME]`: runs the workspace's benchmarks, and draws the framer's chart.

mod chart;

use std::fs;

use anyhow::{Result, bail, ensure};

use crate::pgbouncer::{self, PgBouncer};
use crate::postgres::{Postgres, URL_VARIABLE};
use crate::process::{self, cargo, root};
use crate::workspace::{self, Target};

/// The benchmark whose results are drawn, and the variable that tells it where to write them.
const CHARTED: &str = "framer";
const CELLS_VARIABLE: &str = "SSE_BENCH_CELLS";
const CHART: &str = "docs/framer.svg";
/// The benchmarks that get a throwaway PostgreSQL.
const WITH_POSTGRES: [&str; 3] = ["ledger", "round_trips", "sending"];

/// Runs the benchmark or the crate's benchmarks of that name, or else all of them.
pub(crate) fn run(args: &[String]) -> Result<()> {
    let wanted = match args {
        [] => None,
        [name] => Some(name),
        _ => bail!("usage: cargo xtask bench [NAME]"),
    };
    let packages = workspace::packages()?;
    let mut benches: Vec<_> = packages
        .iter()
        .flat_map(|package| package.targets.iter().map(|target| (&package.name, target)))
        .filter(|(_, target)| target.kind == ["bench"])
        .collect();
    benches.sort_by_key(|(_, bench)| bench.name != CHARTED);
    let names: Vec<_> = benches
        .iter()
        .map(|(_, bench)| bench.name.as_str())
        .collect();
    benches.retain(|(package, bench)| {
        wanted.is_none_or(|name| name == *package || *name == bench.name)
    });
    ensure!(
        !benches.is_empty(),
        "there is no such benchmark; name a crate, or one of {}",
        names.join(", ")
    );

    // Run them all, even if one fails.
    let failures: Vec<_> = benches
        .iter()
        .filter_map(|(package, bench)| measure(package, bench).err())
        .map(|error| format!("{error:#}"))
        .collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn measure(package: &str, bench: &Target) -> Result<()> {
    println!("\n## {package}: {}\n", bench.name);
    let mut command = cargo(&format!("bench --package {package} --bench {}", bench.name));
    command.args(["--features", &bench.features.join(",")]);
    if WITH_POSTGRES.contains(&&*bench.name) {
        let postgres = Postgres::start()?;
        let pooler = PgBouncer::start_if_installed(&postgres)?;
        match &pooler {
            Some(pooler) => _ = command.env(pgbouncer::URL_VARIABLE, pooler.url()),
            None => println!("PgBouncer is left out: install the `pgbouncer` package."),
        }
        return process::run(command.env(URL_VARIABLE, postgres.url()));
    }
    if bench.name != CHARTED {
        return process::run(&mut command);
    }
    let cells = tempfile::NamedTempFile::new()?;
    process::run(command.env(CELLS_VARIABLE, cells.path()))?;
    let chart = root().join(CHART);
    fs::create_dir_all(root().join("docs"))?;
    fs::write(chart, chart::draw(&fs::read_to_string(cells)?)?)?;
    println!("\nDrew {CHART}");
    Ok(())
}
