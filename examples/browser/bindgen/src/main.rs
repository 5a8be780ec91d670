//! `bindgen WASM DIRECTORY` writes the module and the JavaScript that loads it into the directory.
//!
//! It stands in for the `wasm-bindgen` command, which takes far longer to build and must be
//! installed again whenever the library's version changes.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [wasm, directory] = &args[..] else {
        bail!("usage: bindgen WASM DIRECTORY");
    };
    Bindgen::new()
        .input_path(wasm)
        .web(true)?
        .remove_name_section(true)
        .omit_default_module_path(false)
        .generate(directory)
}
