//! `cargo xtask fuzz [--seconds N] [TARGET]`: runs the fuzz targets, one after another.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::process::{self, cargo, root};

const USAGE: &str = "usage: cargo xtask fuzz [--seconds N] [TARGET]";
const DEFAULT_SECONDS: u32 = 60;

pub(crate) fn run(args: &[String]) -> Result<()> {
    let (mut seconds, mut wanted) = (DEFAULT_SECONDS, None);
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--seconds" => {
                // To libFuzzer, zero means no time limit.
                let value = args
                    .next()
                    .and_then(|value| value.parse().ok())
                    .filter(|&value| value > 0);
                seconds = value.with_context(|| {
                    format!("--seconds needs a whole number above zero\n{USAGE}")
                })?;
            }
            target if wanted.is_none() && !target.starts_with('-') => wanted = Some(target),
            _ => bail!("{USAGE}"),
        }
    }

    let list = process::output(&mut cargo_fuzz("list")).context(
        "fuzzing needs `rustup toolchain install nightly` and `cargo install --locked cargo-fuzz`",
    )?;
    let all: Vec<_> = list.lines().collect();
    let targets = wanted.map_or(all.clone(), |target| vec![target]);
    for target in targets {
        ensure!(
            all.contains(&target),
            "there is no target `{target}`; choose from {}",
            all.join(", ")
        );
        fuzz(target, seconds)?;
    }
    Ok(())
}

fn fuzz(target: &str, seconds: u32) -> Result<()> {
    println!("Fuzzing {target} for {seconds} s");
    let (corpus, seeds) = (
        format!("fuzz/corpus/{target}"),
        format!("fuzz/seeds/{target}"),
    );
    fs::create_dir_all(root().join(&corpus))?;
    // With no unsafe code here, a sanitizer would only slow the search.
    let mut command =
        cargo_fuzz("run --sanitizer none --release --debug-assertions --codegen-units 16");
    command.args([target, &corpus]);
    if root().join(&seeds).is_dir() {
        command.arg(seeds);
    }
    command
        .args([
            "--",
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
            "-timeout=30",
        ])
        .args([
            "-dict=fuzz/dictionary.txt",
            &format!("-max_total_time={seconds}"),
        ]);
    process::run(&mut command)
}

fn cargo_fuzz(args: &str) -> Command {
    cargo(&format!("+nightly fuzz {args}"))
}
