//! A throwaway PgBouncer in transaction mode, on loopback, in front of the throwaway PostgreSQL.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::postgres::{Postgres, UNPRIVILEGED_USER};
use crate::programs;

/// The variable in which tests find the pooler.
pub(crate) const URL_VARIABLE: &str = "MAPIER_TEST_PGBOUNCER_URL";

/// What to say when PgBouncer's tests are left out.
pub(crate) const NOT_RUN: &str = "The tests through PgBouncer did not run: install the `pgbouncer` package, then run this again.";

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A running pooler. Dropping it stops the process.
pub(crate) struct PgBouncer {
    process: Child,
    directory: TempDir,
    port: u16,
}

impl PgBouncer {
    /// Starts one if it is installed. Under CI it must be.
    pub(crate) fn start_if_installed(postgres: &Postgres) -> Result<Option<Self>> {
        let program = programs::find("pgbouncer");
        ensure!(
            program.is_some() || std::env::var_os("CI").is_none(),
            "PgBouncer was not found; install the `pgbouncer` package"
        );
        program
            .map(|program| Self::start(Command::new(program), postgres))
            .transpose()
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://mapier@127.0.0.1:{}/postgres", self.port)
    }

    fn start(mut command: Command, postgres: &Postgres) -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("mapier-pgbouncer")
            .tempdir()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        fs::write(directory.path().join("users.txt"), "\"mapier\" \"\"\n")?;
        fs::write(
            directory.path().join("pgbouncer.ini"),
            settings(port, postgres.port()),
        )?;
        if postgres.chown_if_root(directory.path())? {
            command.args(["-u", UNPRIVILEGED_USER]);
        }
        let process = command
            .arg("pgbouncer.ini")
            .current_dir(directory.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(directory.path().join("log"))?)
            .spawn()
            .context("cannot start PgBouncer")?;
        let mut pooler = Self {
            process,
            directory,
            port,
        };
        pooler.wait_until_listening()?;
        Ok(pooler)
    }

    /// Reads the log, since another program may have taken the port and would accept a connection.
    fn wait_until_listening(&mut self) -> Result<()> {
        let started = Instant::now();
        loop {
            let log = fs::read_to_string(self.directory.path().join("log"))?;
            if log.contains(&format!("listening on 127.0.0.1:{}", self.port)) {
                return Ok(());
            }
            ensure!(
                self.process.try_wait()?.is_none() && started.elapsed() < START_TIMEOUT,
                "PgBouncer did not start:\n{log}"
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("warning: cannot stop PgBouncer: {error}");
        }
    }
}

/// A small pool that is used in rotation gives a client another server connection for nearly every
/// transaction, which exposes any reliance on session state. The short retry is for restarts.
fn settings(port: u16, server_port: u16) -> String {
    format!(
        "[databases]
* = host=127.0.0.1 port={server_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
default_pool_size = 8
max_client_conn = 500
server_round_robin = 1
server_login_retry = 1
log_connections = 0
log_disconnections = 0
"
    )
}
