//! `cargo xtask browser`: builds the fallback's example page, and tests it in headless Chromium.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::process::{self, cargo, root};
use crate::toolchain::{self, WASM_TARGET};
use crate::{web, workspace};

const EXAMPLE: &str = "examples/browser";
/// The example's packages that become WebAssembly.
const PACKAGES: &str = "-p browser-example -p library-tests";
const MODULES: [&str; 2] = ["browser_example.wasm", "library_tests.wasm"];

pub(crate) fn run(args: &[String]) -> Result<()> {
    match args {
        [] => test(),
        [only] if only == "--build" => {
            println!("{}", build()?.display());
            Ok(())
        }
        _ => bail!("usage: cargo xtask browser [--build]"),
    }
}

/// Checks the crates that must build for a browser, and lints the code that only builds there.
fn check() -> Result<()> {
    let target = format!("--target {WASM_TARGET}");
    let lint = "--no-deps -- -D warnings";
    for args in [
        format!("check -p sse-wire -p mapier-types --all-features {target}"),
        format!("clippy -p mapier-fallback --no-default-features --features web {target} {lint}"),
        format!("clippy {} {PACKAGES} {target} {lint}", example_options()),
    ] {
        process::run(&mut toolchain::wasm_cargo(&args))?;
    }
    process::run(&mut cargo(&format!(
        "fmt --all --check {}",
        example_options()
    )))
}

fn test() -> Result<()> {
    check()?;
    let site = build()?;
    process::run(&mut cargo("build -p mapier-cli"))?;
    web::install_packages(web::TESTS)?;
    let tests = "node --test --test-reporter=spec page.test.js library.test.js";
    process::run(
        web::command(&format!("{EXAMPLE}/tests"), tests)
            .env(
                "MAPIER_BIN",
                workspace::target_directory()?.join("debug/mapier"),
            )
            .env("SITE", site),
    )
}

/// Returns the directory that holds the page, ready to be served.
fn build() -> Result<PathBuf> {
    let target = workspace::target_directory()?;
    let options = example_options();
    let build = format!("build --release {options} {PACKAGES} --target {WASM_TARGET}");
    process::run(
        toolchain::wasm_cargo(&build)
            .arg("--target-dir")
            .arg(&target),
    )
    .with_context(|| format!("this task needs `rustup target add {WASM_TARGET}`"))?;
    let site = target.join("site");
    for module in MODULES {
        let mut bindgen = cargo(&format!("run --quiet {options} -p bindgen --target-dir"));
        let wasm = target.join(WASM_TARGET).join("release").join(module);
        process::run(bindgen.arg(&target).arg(wasm).arg(&site))?;
    }
    fs::copy(
        root().join(EXAMPLE).join("index.html"),
        site.join("index.html"),
    )?;
    Ok(site)
}

fn example_options() -> String {
    format!("--manifest-path {EXAMPLE}/Cargo.toml")
}
