//! One batch file, with a sandbox of its own, and the `mapier` processes that send it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use mapier_commands::Verdict;
use mapier_sandbox::{API_KEY, Sandbox};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{check_verdict, until};

pub(crate) const ROWS: usize = 2000;
pub(crate) const SEND: [&str; 5] = ["send", "--batch", "batch.jsonl", "--timeout", "5s"];
const CONVERSATIONS: usize = 200;

pub(crate) struct Batch {
    pub(crate) sandbox: Sandbox,
    pub(crate) ledger: String,
    home: TempDir,
    /// Sets this batch's keys apart from those of one whose sandbox had the same port.
    name: String,
}

#[derive(Deserialize)]
struct Line {
    key: String,
    verdict: Verdict,
}

impl Batch {
    pub(crate) async fn new(ledger: &str) -> Result<Self> {
        let batch = Self {
            sandbox: Sandbox::start().await?,
            ledger: ledger.to_owned(),
            home: TempDir::new()?,
            name: mapier_commands::fresh_key(),
        };
        let rows = batch.keys().enumerate().map(|(row, key)| {
            json!({"key": key, "conversation": format!("conversation-{}", row % CONVERSATIONS), "text": key}).to_string() + "\n"
        });
        fs::write(batch.home.path().join(SEND[2]), rows.collect::<String>())?;
        Ok(batch)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = String> {
        (0..ROWS).map(|row| format!("{}-{row}", self.name))
    }

    pub(crate) fn owns(&self, key: &str) -> bool {
        key.starts_with(&self.name)
    }

    pub(crate) fn mapier(&self, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mapier"));
        command
            .args(args)
            .env_clear()
            .env("MAPIER_BASE_URL", self.sandbox.url())
            .env("MAPIER_API_KEY", API_KEY)
            .env("MAPIER_LEDGER", &self.ledger)
            .current_dir(self.home.path())
            .stdin(Stdio::null())
            .stdout(File::create(self.home.path().join("stdout"))?)
            .stderr(File::create(self.home.path().join("stderr"))?)
            .kill_on_drop(true);
        Ok(command)
    }

    /// Runs a command to its end, and returns how many verdicts it printed.
    pub(crate) async fn finish(&self, args: &[&str]) -> Result<usize> {
        let status = self.mapier(args)?.status().await?;
        ensure!(
            matches!(status.code(), Some(0 | 3 | 4)),
            "`mapier {}` ended with {status}: {}",
            args.join(" "),
            self.notes()?
        );
        self.check_output()
    }

    /// Kills the sender after `posts` more POSTs and a further `delay`. Returns `false` if it had ended.
    pub(crate) async fn send_and_kill(&self, posts: usize, delay: Duration) -> Result<bool> {
        let target = self.sandbox.stats().posts + posts;
        let mut sender = self.mapier(&SEND)?.spawn()?;
        let pause = Duration::from_millis(1);
        until("POSTs", pause, async || {
            Ok(self.sandbox.stats().posts >= target || sender.try_wait()?.is_some())
        })
        .await?;
        tokio::time::sleep(delay).await;
        // Fails only if it has ended, which the status shows.
        sender.start_kill().ok();
        let code = sender.wait().await?.code();
        ensure!(
            matches!(code, None | Some(0 | 3 | 4)),
            "the sender failed: {}",
            self.notes()?
        );
        self.check_output()?;
        Ok(code.is_none())
    }

    /// Fails if a text went out twice, under any key.
    pub(crate) fn check_nothing_is_doubled(&self) -> Result<()> {
        let mut texts = HashSet::new();
        for command in self.sandbox.commands() {
            ensure!(
                texts.insert(command.text),
                "{} was queued twice",
                command.key
            );
        }
        Ok(())
    }

    pub(crate) fn notes(&self) -> Result<String> {
        Ok(fs::read_to_string(self.home.path().join("stderr"))?)
    }

    /// Every verdict that the last process printed must be true, also if it was then killed.
    fn check_output(&self) -> Result<usize> {
        let output = fs::read_to_string(self.home.path().join("stdout"))?;
        let lines: Vec<_> = output
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .collect();
        for line in &lines {
            let Line { key, verdict } = serde_json::from_str(line)?;
            check_verdict(&self.sandbox, &key, Some(verdict))?;
        }
        Ok(lines.len())
    }
}
