//! The `mapier` binary, on a sandbox and a ledger of its own.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use mapier_sandbox::{API_KEY, Sandbox};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::process::Process;

pub(crate) const TOKEN: &str = "the-token-of-the-benchmark";

/// What outlasts a restart of the binary.
pub(crate) struct Site {
    pub(crate) sandbox: Sandbox,
    directory: TempDir,
}

pub(crate) struct Mapier {
    pub(crate) process: Process,
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Site {
    pub(crate) async fn new() -> Result<Self> {
        Ok(Self {
            sandbox: Sandbox::start().await?,
            directory: tempfile::tempdir()?,
        })
    }

    /// Returns once the command hears the sandbox on both its lanes.
    pub(crate) async fn start(&self, args: &[&str]) -> Result<Mapier> {
        let mut child = Command::new(env!("CARGO_BIN_EXE_mapier"))
            .args(args)
            .env_clear()
            .env("MAPIER_BASE_URL", self.sandbox.url())
            .env("MAPIER_API_KEY", API_KEY)
            .env("MAPIER_LEDGER", self.directory.path().join("ledger.sqlite"))
            .env("MAPIER_SERVE_LISTEN", "127.0.0.1:0")
            .env("MAPIER_SERVE_TOKEN", TOKEN)
            .env("MAPIER_WEBHOOK_SECRET", "A".repeat(32))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let opened = self.sandbox.stream_requests().len();
        while self.sandbox.stream_requests().len() < opened + 2 {
            if let Some(status) = child.try_wait()? {
                bail!("mapier {args:?} ended with {status}");
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        Ok(Mapier {
            process: Process(child.id().context("mapier has ended")?),
            stdout: BufReader::new(child.stdout.take().context("no pipe")?).lines(),
            child,
        })
    }
}

impl Mapier {
    pub(crate) async fn next_line(&mut self) -> Result<String> {
        self.stdout.next_line().await?.context("mapier has ended")
    }

    /// The URL of the event stream, from the first line of `serve`.
    pub(crate) async fn events_url(&mut self) -> Result<String> {
        let line: serde_json::Value = serde_json::from_str(&self.next_line().await?)?;
        Ok(format!(
            "{}/v1/events",
            line["url"].as_str().context("no URL")?
        ))
    }

    /// Kills it, and returns its peak memory in MiB.
    pub(crate) async fn kill(mut self) -> Result<f64> {
        let peak = self.process.peak_mib()?;
        self.child.kill().await?;
        Ok(peak)
    }
}
