//! The `mapier` binary as a gateway, with default settings and a SQLite ledger. It needs Linux.
//! Each part states its method in its own file, and an argument runs one part alone: `fan-out`,
//! `idle` or `large`.

mod fan_out;
mod large_events;
mod mapier;
mod nchan;
mod process;
mod reader;

use anyhow::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let wanted = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let is_wanted = |name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
    rlimit::increase_nofile_limit(u64::MAX)?;
    if !nchan::is_installed() {
        println!("nchan is left out: install nginx and libnginx-mod-nchan to compare with it");
    }
    if is_wanted("fan-out") {
        fan_out::measure_cpu().await?;
    }
    if is_wanted("idle") {
        fan_out::measure_idle_memory().await?;
    }
    if is_wanted("large") {
        large_events::measure().await?;
    }
    Ok(())
}
