//! `cargo xtask test`: every test of the workspace.

use anyhow::Result;

use crate::postgres::{Postgres, URL_VARIABLE};
use crate::process::{self, cargo};

/// Runs the tests; `args` go to `cargo test`. Only those that need PostgreSQL are `#[ignore]`d.
pub(crate) fn run(args: &[String]) -> Result<()> {
    let required = std::env::var_os("CI").is_some();
    let postgres = (required || Postgres::is_installed())
        .then(Postgres::start)
        .transpose()?;
    let mut tests = cargo("test --all-features");
    if !args.iter().any(|arg| arg == "-p" || arg == "--package") {
        tests.arg("--workspace");
    }
    tests.args(args);
    if let Some(postgres) = &postgres {
        tests
            .env(URL_VARIABLE, postgres.url())
            .args(["--", "--include-ignored"]);
    }
    process::run(&mut tests)?;
    if postgres.is_none() {
        eprintln!(
            "The PostgreSQL ledger's tests did not run: install the `postgresql` package, then run this again."
        );
    }
    Ok(())
}
