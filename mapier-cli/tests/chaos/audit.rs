//! Compares verdicts with what the sandbox really did.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Result, ensure};
use mapier_commands::{Entry, Verdict};
use mapier_sandbox::Sandbox;
use serde::Deserialize;

use crate::process::Process;
use crate::site::Site;

/// The exit statuses of `mapier` for done, not done and unknown.
pub(crate) const ANY_VERDICT: &[i32] = &[0, 3, 4];

/// How many entries have each verdict.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) done: usize,
    pub(crate) not_done: usize,
    pub(crate) unknown: usize,
}

impl Counts {
    pub(crate) fn add(&mut self, other: Self) {
        self.done += other.done;
        self.not_done += other.not_done;
        self.unknown += other.unknown;
    }

    pub(crate) fn check_all_are_done(self) -> Result<()> {
        ensure!(self.not_done + self.unknown == 0, "{self}");
        Ok(())
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            done,
            not_done,
            unknown,
        } = self;
        write!(f, "{done} done, {not_done} not done, {unknown} unknown")
    }
}

/// Fails if an entry is open or has a false verdict, or a command was queued twice or without an entry.
pub(crate) async fn ledger(site: &Site) -> Result<Counts> {
    entries(&site.sandbox, &site.entries().await?)
}

/// The same check for these entries. It assumes that none was retried.
pub(crate) fn entries(sandbox: &Sandbox, entries: &[Entry]) -> Result<Counts> {
    for entry in entries {
        check_verdict(sandbox, entry.key(), entry.verdict())?;
    }
    let recorded: HashSet<_> = entries.iter().map(Entry::key).collect();
    let mut texts = HashSet::new();
    for command in sandbox.commands() {
        let key = &*command.key;
        ensure!(recorded.contains(key), "{key} was sent unrecorded");
        ensure!(texts.insert(command.text), "{key} was queued twice");
    }
    let count = |verdict| {
        let verdicts = entries.iter().map(Entry::verdict);
        verdicts.filter(|it| *it == Some(verdict)).count()
    };
    Ok(Counts {
        done: count(Verdict::Done),
        not_done: count(Verdict::NotDone),
        unknown: count(Verdict::Unknown),
    })
}

/// Every verdict that a process printed must be true, also if it was then killed. Returns how many.
pub(crate) fn output(sandbox: &Sandbox, process: &Process) -> Result<usize> {
    #[derive(Deserialize)]
    struct Line {
        key: String,
        verdict: Verdict,
    }

    let lines = process.lines()?;
    for line in &lines {
        let Line { key, verdict } = serde_json::from_str(line)?;
        check_verdict(sandbox, &key, Some(verdict))?;
    }
    Ok(lines.len())
}

fn check_verdict(sandbox: &Sandbox, key: &str, verdict: Option<Verdict>) -> Result<()> {
    let sent = sandbox.sent_with_key(key);
    let is_true = matches!(
        (verdict, sent),
        (Some(Verdict::Done), 1) | (Some(Verdict::NotDone), 0) | (Some(Verdict::Unknown), 0 | 1)
    );
    ensure!(
        is_true,
        "{key} has the verdict {verdict:?}, and was sent {sent} times"
    );
    Ok(())
}
