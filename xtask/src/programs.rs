//! The external programs that some tests run.

use std::path::PathBuf;

use anyhow::{Result, ensure};

/// Each program, and its Debian package. A test that needs it has that package's name in its path.
const NEEDED: [(&str, &str); 3] = [
    ("script", "bsdutils"),
    ("nginx", "nginx"),
    ("systemd-analyze", "systemd"),
];

/// The packages that are not installed. Under CI, all must be.
pub(crate) fn missing_packages() -> Result<Vec<&'static str>> {
    let missing = NEEDED
        .into_iter()
        .filter(|(program, _)| find(program).is_none());
    let packages: Vec<_> = missing.map(|(_, package)| package).collect();
    ensure!(
        packages.is_empty() || std::env::var_os("CI").is_none(),
        "some tests cannot run; install these packages: {}",
        packages.join(", ")
    );
    Ok(packages)
}

/// Also looks where Debian puts servers, which only root's `PATH` includes.
pub(crate) fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    (std::env::split_paths(&path).chain(["/usr/sbin".into()]))
        .map(|directory| directory.join(format!("{program}{}", std::env::consts::EXE_SUFFIX)))
        .find(|file| file.is_file())
}
