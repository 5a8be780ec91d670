//! A batch file, and the `mapier` processes that send it.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::audit::{self, ANY_VERDICT};
use crate::process::Process;
use crate::site::Site;

/// Each row's text is its key.
pub(crate) struct Batch<'a> {
    pub(crate) site: &'a Site,
    pub(crate) keys: Vec<String>,
    file: NamedTempFile,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(site: &'a Site, rows: usize, conversations: usize) -> Result<Self> {
        let name = format!("batch-{:x}", fastrand::u32(..));
        let keys: Vec<_> = (0..rows).map(|row| format!("{name}-{row}")).collect();
        let lines = keys.iter().enumerate().map(|(row, key)| {
            let conversation = format!("conversation-{}", row % conversations);
            json!({"key": key, "conversation": conversation, "text": key}).to_string() + "\n"
        });
        let file = NamedTempFile::with_suffix(".jsonl")?;
        fs::write(&file, lines.collect::<String>())?;
        Ok(Self { site, keys, file })
    }

    pub(crate) fn command(&self, options: &[&str]) -> Command {
        let mut send = self.site.mapier(&["send", "--batch"]);
        send.arg(self.file.path()).args(options);
        send
    }

    pub(crate) fn start(&self, options: &[&str]) -> Result<Process> {
        Process::start(&mut self.command(options))
    }

    /// Sends it to its end. Each row must get a true verdict.
    pub(crate) async fn send(&self, options: &[&str]) -> Result<()> {
        let mut sender = self.start(options)?;
        sender.finish(ANY_VERDICT).await?;
        let verdicts = audit::output(&self.site.sandbox, &sender)?;
        ensure!(verdicts == self.keys.len(), "a row got no verdict");
        Ok(())
    }
}
