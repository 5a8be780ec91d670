//! A Bash on a pseudo-terminal, so that commands print what a reader sees, and not JSON.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

#[cfg(test)]
mod tests;

const FINISHED: &str = "[the step has finished]";
/// Ends the shell when a command fails. The statuses 3 and 4 are verdicts, which the pages show.
const EXIT_ON_FAILURE: &str =
    r#"trap 'case $? in 3|4) ;; *) echo "failed: $BASH_COMMAND"; exit 1; esac' ERR"#;

/// Dropping it hangs up, which ends the shell and its background jobs.
pub(super) struct Terminal {
    process: Child,
    input: ChildStdin,
    lines: Receiver<String>,
    /// Holds the commands that are running. Typing them would echo them into the output.
    script_file: PathBuf,
}

impl Terminal {
    /// `script` is util-linux's program of that name, with the shell's directory and environment.
    pub(super) fn open(mut script: Command, script_file: PathBuf) -> Result<Self> {
        // Reading a script, Bash is not interactive, so its jobs stay in the group that a hang-up ends.
        let mut process = script
            .args([
                "--quiet",
                "--flush",
                "--command",
                "exec bash /dev/stdin",
                "/dev/null",
            ])
            .envs([("SHELL", "/bin/sh"), ("TERM", "dumb"), ("NO_COLOR", "1")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start `script`; install util-linux (on Debian, bsdutils)")?;
        let mut input = process.stdin.take().expect("it is piped");
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            (output.lines().map_while(Result::ok)).try_for_each(|line| sender.send(line))
        });
        writeln!(input, "{EXIT_ON_FAILURE}")?;
        Ok(Self {
            process,
            input,
            lines,
            script_file,
        })
    }

    /// Runs the commands, and returns all that the terminal shows until they have finished.
    pub(super) fn run(&mut self, commands: &str, timeout: Duration) -> Result<String> {
        std::fs::write(&self.script_file, commands)?;
        let file = self.script_file.display();
        writeln!(self.input, ". '{file}' </dev/null; echo; echo '{FINISHED}'")?;
        let deadline = Instant::now() + timeout;
        let mut output = String::new();
        loop {
            let line = (self.next_line(deadline))
                .with_context(|| format!("these commands:\n{commands}\nprinted:\n{output}"))?;
            if line.trim_end() == FINISHED {
                return Ok(output);
            }
            output.push_str(&line);
        }
    }

    /// The next line that the terminal shows, with its line end.
    pub(super) fn next_line(&mut self, deadline: Instant) -> Result<String> {
        let wait = deadline.saturating_duration_since(Instant::now());
        match self.lines.recv_timeout(wait) {
            Ok(line) => Ok(line + "\n"),
            Err(RecvTimeoutError::Timeout) => bail!("nothing more was printed in time"),
            Err(RecvTimeoutError::Disconnected) => bail!("the shell has ended"),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
