//! `cargo xtask web`: the status page in a browser, and the examples in other languages.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{self, cargo, in_root, root};
use crate::workspace;

pub(crate) const TESTS: &str = "mapier-gateway/tests/web";
const MCP: &str = "mapier-stream/tests/mcp";
const TYPESCRIPT: &str = "examples/typescript";
const PYTHON: &str = "examples/python";
const MYPY: &str = "mypy==2.5.0";

/// Installs the packages that they use, checks their types, and runs them against a sandbox.
pub(crate) fn run() -> Result<()> {
    let target = workspace::target_directory()?;
    for directory in [TESTS, TYPESCRIPT] {
        install_packages(directory)?;
        process::run(&mut command(directory, "npm exec --no -- tsc"))?;
    }
    process::run(&mut command(
        TESTS,
        "npm exec --no -- tsc -p tsconfig.page.json",
    ))?;

    let python = python_with_packages(&target.join("python"))?;
    let mut mypy = Command::new(&python);
    mypy.args(["-m", "mypy", "--strict", "--cache-dir"]);
    process::run(mypy.arg(target.join("mypy")).arg(root().join(PYTHON)))?;

    mcp_example(&target)?;
    process::run(&mut cargo("build -p mapier-cli"))?;
    process::run(
        command(
            TESTS,
            "node --test --test-reporter=spec page.test.js examples.test.js",
        )
        .env("MAPIER_BIN", target.join("debug/mapier"))
        .env("MAPIER_PYTHON", python),
    )
}

pub(crate) fn install_packages(directory: &str) -> Result<()> {
    let install = "npm ci --no-audit --no-fund --ignore-scripts";
    process::run(&mut command(directory, install))
        .context("this task needs Node.js 20 or later, with npm")
}

/// Runs the `mcp` example against a server that is built on the protocol's official SDK.
fn mcp_example(target: &Path) -> Result<()> {
    install_packages(MCP)?;
    // With the features of the tests, whose build this then reuses.
    process::run(&mut cargo("build --workspace --all-features --example mcp"))?;
    let mut node = command(MCP, "node --test --test-reporter=spec mcp.test.js");
    process::run(node.env("MCP_EXAMPLE", target.join("debug/examples/mcp")))
}

/// Makes a virtual environment, and returns its interpreter.
fn python_with_packages(environment: &Path) -> Result<PathBuf> {
    process::run(in_root("python3").args(["-m", "venv"]).arg(environment))
        .context("this task needs Python 3 with its venv module")?;
    let python = environment.join("bin/python");
    let mut pip = Command::new(&python);
    pip.args([
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        MYPY,
        "-r",
    ]);
    process::run(pip.arg(root().join(PYTHON).join("requirements.txt")))?;
    Ok(python)
}

/// A command of space-separated words, in a directory of the workspace.
pub(crate) fn command(directory: &str, words: &str) -> Command {
    let (program, args) = words.split_once(' ').unwrap_or((words, ""));
    let mut command = Command::new(program);
    command
        .args(args.split_whitespace())
        .current_dir(root().join(directory));
    command
}
