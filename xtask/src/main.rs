//! The workspace's development tasks: `cargo xtask TASK`.

mod bench;
mod browser;
mod chaos;
mod ci;
mod conformance;
mod fuzz;
mod manual;
mod pgbouncer;
mod postgres;
mod process;
mod programs;
mod test;
mod toolchain;
mod web;
mod workspace;

use anyhow::{Result, bail};

const USAGE: &str = "\
usage: cargo xtask TASK
  test [ARGS]                    every test, with a throwaway PostgreSQL and PgBouncer if installed
  ci [DIR]                       all that CI checks; DIR is as for `conformance`
  manual [--links | --slow]      the links between pages, and the commands of the tutorial and how-tos
  web                            the status page in Chromium, and the TypeScript and Python examples
  browser [--build]              the fallback's example page in Chromium; or only build it
  bench [NAME]                   the benchmarks, beside their peers
  conformance DIR                the framer against the vectors and captures in DIR
  chaos [PART [--help]]          kills, workers, freeze, listeners, pace and soak, or one of them
  fuzz [--seconds N] [TARGET]    the fuzz targets (needs nightly and cargo-fuzz)";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Some((task, args)) = args.split_first() else {
        bail!("{USAGE}")
    };
    match task.as_str() {
        "test" => test::run(args),
        "ci" => ci::run(args),
        "manual" => manual::run(args),
        "web" => web::run(),
        "browser" => browser::run(args),
        "bench" => bench::run(args),
        "conformance" => conformance::run(args),
        "chaos" => chaos::run(args),
        "fuzz" => fuzz::run(args),
        _ => bail!("there is no task `{task}`\n{USAGE}"),
    }
}
