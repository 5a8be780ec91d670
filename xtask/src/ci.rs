//! `cargo xtask ci`: everything that a change must pass.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{self, cargo, root};
use crate::toolchain::{WASM_TARGET, oldest_cargo};
use crate::workspace::{self, Package};

/// Long enough to replay the seeds and find a shallow fault.
const FUZZ_SECONDS: &str = "10";

/// `args` may name the directory of the conformance data.
pub(crate) fn run(args: &[String]) -> Result<()> {
    for check in [
        "fmt --all --check",
        "fmt --check --manifest-path fuzz/Cargo.toml",
        "check --locked --workspace --all-targets --all-features",
        "clippy --workspace --all-targets --all-features -- -D warnings",
        "clippy --manifest-path fuzz/Cargo.toml --all-targets -- -D warnings",
        "deny --all-features check licenses bans sources",
    ] {
        step(&mut cargo(check))?;
    }
    step(cargo("doc --workspace --no-deps --all-features").env("RUSTDOCFLAGS", "-D warnings"))?;
    each_feature_alone()?;
    libraries_on_oldest_rust()?;
    readme_commands()?;
    crate::manual::run(&[])?;
    crate::web::run()?;
    crate::browser::run(&[])?;
    if args
        .first()
        .is_some_and(|directory| Path::new(directory).is_dir())
    {
        crate::conformance::run(args)?;
    } else {
        eprintln!("The conformance vectors did not run: give their directory as the argument.");
    }
    crate::fuzz::run(&["--seconds".to_owned(), FUZZ_SECONDS.to_owned()])
}

fn each_feature_alone() -> Result<()> {
    let packages = workspace::packages()?;
    for Package { name, features, .. } in packages
        .iter()
        .filter(|package| !package.features.is_empty())
    {
        let features = features
            .keys()
            .map(String::as_str)
            .filter(|&feature| feature != "default");
        for feature in std::iter::once("").chain(features) {
            step(&mut cargo(&format!(
                "clippy -p {name} --no-default-features --features={feature} -- -D warnings"
            )))?;
        }
    }
    step(&mut cargo(
        "check -p mapier-stream --no-default-features --features json --example language_model",
    ))
}

fn libraries_on_oldest_rust() -> Result<()> {
    let programs = "--exclude mapier-cli --exclude order-service --exclude xtask";
    step(&mut oldest_cargo(&format!(
        "check --locked --workspace {programs} --all-features"
    )))?;
    step(&mut oldest_cargo(&format!(
        "check -p mapier-fallback --no-default-features --features web --target {WASM_TARGET}"
    )))
}

/// Runs each `sh` block of the README, which is how the demo and the tests get run.
fn readme_commands() -> Result<()> {
    let readme = std::fs::read_to_string(root().join("README.md"))?;
    let blocks: Vec<&str> = readme
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n"))
        .collect();
    ensure!(
        blocks
            .iter()
            .any(|block| block.contains("cargo xtask test")),
        "the README has lost its test command"
    );
    for block in blocks {
        let mut shell = process::in_root("bash");
        // Whatever a block does, it cannot reach the live service.
        step(
            shell
                .args(["-euo", "pipefail", "-c", block])
                .env("MAPIER_BASE_URL", "")
                .env("CI", "true"),
        )?;
    }
    Ok(())
}

fn step(command: &mut Command) -> Result<()> {
    eprintln!("==> {}", process::shown(command));
    process::run(command)
}
