//! Rust toolchains beside the default one. A variable can name each one's `bin` directory, for a
//! machine where rustup cannot install it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::process::{cargo, in_root};

pub(crate) const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// `cargo` of a toolchain that has the browser's target.
pub(crate) fn wasm_cargo(args: &str) -> Command {
    cargo_in("WASM_RUST_BIN", args).unwrap_or_else(|| cargo(args))
}

/// `cargo` of the oldest Rust that the crates declare.
pub(crate) fn oldest_cargo(args: &str) -> Command {
    let version = env!("CARGO_PKG_RUST_VERSION");
    cargo_in("OLDEST_RUST_BIN", args).unwrap_or_else(|| cargo(&format!("+{version}.0 {args}")))
}

fn cargo_in(variable: &str, args: &str) -> Option<Command> {
    let directory = PathBuf::from(env::var_os(variable)?);
    // Cargo finds rustc and Clippy on the path.
    let mut path = directory.clone().into_os_string();
    path.push(":");
    path.push(env::var_os("PATH").unwrap_or_default());
    let mut command = in_root(&directory.join("cargo").to_string_lossy());
    command.args(args.split_whitespace()).env("PATH", path);
    Some(command)
}
