//! What the two processes tell each other.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use mapier_commands::Verdict;
use serde::{Deserialize, Serialize};

/// The one Metasys object that changes.
pub(crate) const OBJECT: &str = "zone-1";

#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Of Mapier, the dual-mode route and Metasys.
    pub(crate) urls: [String; 3],
    pub(crate) certificate: Option<String>,
    pub(crate) ledger: PathBuf,
    pub(crate) fault_time: Duration,
    pub(crate) recovery_time: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// A sender has submitted this key, which is also the message's text.
    Submitted(String),
    /// A key, its verdict, and when the ledger closed it.
    Verdict(String, Verdict, Option<Timestamp>),
    Inbound(String),
    Gap(Timestamp, Timestamp),
    /// A version of the dual-mode resource, and whether it came as a repair.
    Version(u64, bool),
    MetasysValue(u64),
    MetasysGap,
    ResourceUsage(ResourceUsage),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ResourceUsage {
    pub(crate) memory_kib: usize,
    pub(crate) tasks: usize,
    pub(crate) files: usize,
}

impl Report {
    pub(crate) fn send(&self) {
        println!(
            "{}",
            serde_json::to_string(self).expect("a report is plain data")
        );
    }
}
