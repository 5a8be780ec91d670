//! A throwaway PostgreSQL server on loopback, made from the installed binaries.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::output;

/// The variable in which tests find the server.
pub(crate) const URL_VARIABLE: &str = "MAPIER_TEST_POSTGRES_URL";

/// Who runs the server when we are root, since PostgreSQL refuses to run as root.
pub(crate) const UNPRIVILEGED_USER: &str = "nobody";

/// A running server. Dropping it stops the server and deletes its data.
pub(crate) struct Postgres {
    binaries: PathBuf,
    directory: TempDir,
    port: u16,
    as_root: bool,
}

impl Postgres {
    pub(crate) fn is_installed() -> bool {
        find_binaries().is_some()
    }

    pub(crate) fn start() -> Result<Self> {
        let server = Self {
            binaries: find_binaries()
                .context("PostgreSQL's `initdb` was not found; install the `postgresql` package")?,
            directory: tempfile::Builder::new()
                .prefix("mapier-postgres")
                .tempdir()?,
            port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
            as_root: cfg!(unix) && output(Command::new("id").arg("-u"))?.trim() == "0",
        };
        server.chown_if_root(server.directory.path())?;
        let settings = [
            "--username=mapier",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ];
        output(server.command("initdb").args(settings))?;
        server.pg_ctl("start")?;
        Ok(server)
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://mapier@127.0.0.1:{}/postgres", self.port)
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// When we are root, gives a directory to the unprivileged user. Returns whether it did.
    pub(crate) fn chown_if_root(&self, directory: &Path) -> Result<bool> {
        if self.as_root {
            output(
                Command::new("chown")
                    .args(["-R", UNPRIVILEGED_USER])
                    .arg(directory),
            )?;
        }
        Ok(self.as_root)
    }

    /// Stops the server as a crash would, and starts it again on the same port.
    pub(crate) fn restart(&self) -> Result<()> {
        self.pg_ctl("restart")
    }

    fn pg_ctl(&self, action: &str) -> Result<()> {
        let options = format!(
            "-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300",
            self.port
        );
        let mut pg_ctl = self.command("pg_ctl");
        pg_ctl.args([
            action,
            "--wait",
            "--mode=immediate",
            "--log=server.log",
            "-o",
            &options,
        ]);
        output(&mut pg_ctl).map(drop)
    }

    fn command(&self, program: &str) -> Command {
        let program = self.binaries.join(program);
        let mut command = Command::new(if self.as_root {
            Path::new("runuser")
        } else {
            &program
        });
        if self.as_root {
            command.args(["-u", UNPRIVILEGED_USER, "--"]).arg(&program);
        }
        command
            .current_dir(self.directory.path())
            .arg("-D")
            .arg(self.directory.path().join("data"));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Err(error) = self.pg_ctl("stop") {
            eprintln!("warning: {error}");
        }
    }
}

/// Looks on `PATH`, then where Debian keeps each version's server programs.
fn find_binaries() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let debian = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let initdb = format!("initdb{}", std::env::consts::EXE_SUFFIX);
    std::env::split_paths(&path)
        .chain(debian.map(|version| version.path().join("bin")))
        .find(|directory| directory.join(&initdb).is_file())
}
