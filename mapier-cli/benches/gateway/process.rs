//! What a process has used, from `/proc`.

use anyhow::{Context, Result};
use procfs_core::FromRead;
use procfs_core::process::{Stat, Status};

/// The kernel reports CPU time in hundredths of a second on every common architecture.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// User and system time of all its threads.
    pub(crate) fn cpu_seconds(self) -> Result<f64> {
        let stat = Stat::from_file(format!("/proc/{}/stat", self.0))?;
        Ok(f64::from(u32::try_from(stat.utime + stat.stime)?) / TICKS_PER_SECOND)
    }

    pub(crate) fn resident_mib(self) -> Result<f64> {
        self.status_mib(|status| status.vmrss)
    }

    pub(crate) fn peak_mib(self) -> Result<f64> {
        self.status_mib(|status| status.vmhwm)
    }

    fn status_mib(self, field: fn(Status) -> Option<u64>) -> Result<f64> {
        let status = Status::from_file(format!("/proc/{}/status", self.0))?;
        let kibibytes = field(status).context("the process has ended")?;
        Ok(f64::from(u32::try_from(kibibytes)?) / 1024.0)
    }
}
