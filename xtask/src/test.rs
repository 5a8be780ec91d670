//! `cargo xtask test`: every test of the workspace.

use anyhow::Result;

use crate::pgbouncer::{self, PgBouncer};
use crate::postgres::{Postgres, URL_VARIABLE};
use crate::process::{self, cargo};
use crate::programs;

/// Runs the tests, the slow `#[ignore]`d ones too; `args` go to `cargo test`. Those that need
/// PostgreSQL have `postgres` in their path, and those that need PgBouncer have `pgbouncer`.
pub(crate) fn run(args: &[String]) -> Result<()> {
    let required = std::env::var_os("CI").is_some();
    let missing = programs::missing_packages()?;
    let postgres = (required || Postgres::is_installed())
        .then(Postgres::start)
        .transpose()?;
    let pooler = postgres
        .as_ref()
        .map(PgBouncer::start_if_installed)
        .transpose()?
        .flatten();
    let mut tests = cargo("test --all-features --no-fail-fast");
    if !args.iter().any(|arg| arg == "-p" || arg == "--package") {
        tests.arg("--workspace");
    }
    tests.args(args).args(["--", "--include-ignored"]);
    // Most tests wait for a timer or a socket, so more run at once than there are cores.
    tests.env(
        "RUST_TEST_THREADS",
        std::env::var("RUST_TEST_THREADS").unwrap_or_else(|_| "6".to_owned()),
    );
    match &postgres {
        Some(postgres) => tests.env(URL_VARIABLE, postgres.url()),
        None => tests.args(["--skip", "postgres"]),
    };
    match &pooler {
        Some(pooler) => tests.env(pgbouncer::URL_VARIABLE, pooler.url()),
        None => tests.args(["--skip", "pgbouncer"]),
    };
    for package in &missing {
        tests.args(["--skip", package]);
    }
    process::run(&mut tests)?;
    for package in missing {
        eprintln!(
            "The test with {package} did not run: install the `{package}` package, then run this again."
        );
    }
    if postgres.is_none() {
        eprintln!(
            "The PostgreSQL ledger's tests did not run: install the `postgresql` package, then run this again."
        );
    }
    if pooler.is_none() {
        eprintln!("{}", pgbouncer::NOT_RUN);
    }
    eprintln!(
        "The tests in a browser were left out: `cargo xtask browser` and `cargo xtask web` run them."
    );
    Ok(())
}
