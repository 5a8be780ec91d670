//! A child process, with its output in files. Dropping it kills it.

use std::fs;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

pub(crate) struct Process {
    child: Child,
    pub(crate) id: u32,
    output: NamedTempFile,
    notes: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let (output, notes) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let child = command
            .stdin(Stdio::null())
            .stdout(output.reopen()?)
            .stderr(notes.reopen()?)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self {
            id: child.id().context("the process has no id")?,
            child,
            output,
            notes,
        })
    }

    pub(crate) fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub(crate) fn check_is_running(&mut self) -> Result<()> {
        ensure!(!self.has_ended()?, "a process has ended: {}", self.notes()?);
        Ok(())
    }

    /// Sends a signal by its name, such as `STOP`.
    pub(crate) async fn signal(&mut self, name: &str) -> Result<()> {
        self.check_is_running()?;
        let kill = format!("kill -s {name} {}", self.id);
        let status = Command::new("sh").args(["-c", &kill]).status().await?;
        ensure!(status.success(), "`{kill}` failed");
        Ok(())
    }

    /// Returns `false` if it had ended.
    pub(crate) async fn kill(&mut self) -> Result<bool> {
        // Fails only if it has ended, which the status shows.
        self.child.start_kill().ok();
        Ok(self.child.wait().await?.code().is_none())
    }

    /// Waits for its end, and fails unless that is with one of these exit statuses.
    pub(crate) async fn finish(&mut self, statuses: &[i32]) -> Result<()> {
        let status = self.child.wait().await?;
        ensure!(
            status.code().is_some_and(|code| statuses.contains(&code)),
            "a process ended with {status}: {}",
            self.notes()?
        );
        Ok(())
    }

    /// Its standard output, without a last line that a kill cut short.
    pub(crate) fn lines(&self) -> Result<Vec<String>> {
        let output = fs::read_to_string(&self.output)?;
        let lines = output.split_inclusive('\n');
        let whole = lines.filter(|line| line.ends_with('\n'));
        Ok(whole.map(str::to_owned).collect())
    }

    /// Its standard error.
    pub(crate) fn notes(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.notes)?)
    }
}
