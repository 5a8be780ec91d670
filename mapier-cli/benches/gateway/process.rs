//! What a process has used, from `/proc`.

use anyhow::{Context, Result};

/// The kernel reports CPU time in hundredths of a second on every common architecture.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// User and system time of all its threads.
    pub(crate) fn cpu_seconds(self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        let (_, after_name) = stat.rsplit_once(')').context("no process name")?;
        let ticks = after_name.split_whitespace().skip(11).take(2);
        Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    pub(crate) fn resident_mib(self) -> Result<f64> {
        self.status_mib("VmRSS:")
    }

    pub(crate) fn peak_mib(self) -> Result<f64> {
        self.status_mib("VmHWM:")
    }

    fn status_mib(self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let value = (status.split_once(field)).and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(value.context("the process has ended")?.parse::<f64>()? / 1024.0)
    }
}
