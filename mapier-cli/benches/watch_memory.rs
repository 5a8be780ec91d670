//! The peak memory of `mapier watch` under a flood of 1,000 events of 1 MiB. It needs Linux.
//!
//! The sandbox's dual-mode route sends the events as fast as they are read. The first poll may be
//! slow, and standard output may stay unread for a while. Every event must come out. Memory is the
//! process's peak resident set (`VmHWM`) after the last line.

use std::error::Error;
use std::process::Stdio;
use std::time::Duration;

use mapier_sandbox::Listen;
use mapier_sandbox::dual::DualSandbox;
use procfs_core::FromRead;
use procfs_core::process::Status;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const EVENTS: u32 = 1000;
const EVENT_SIZE: usize = 1 << 20;
const LIMIT: Duration = Duration::from_secs(300);

#[tokio::main]
async fn main() -> Result<()> {
    for (name, first_poll_ms, unread_ms) in [
        ("a flood", 0, 0),
        ("during a first poll of 8 s", 8000, 0),
        ("with standard output unread for 8 s", 0, 8000),
        ("with both, one after the other", 8000, 16_000),
    ] {
        let run = peak_kib(first_poll_ms, Duration::from_millis(unread_ms));
        let peak = timeout(LIMIT, run).await??.div_ceil(1024);
        println!("{name:40}{peak:5} MiB (goal: under 128)");
    }
    Ok(())
}

async fn peak_kib(first_poll_ms: u64, unread: Duration) -> Result<u64> {
    let sandbox = DualSandbox::start(Listen::default()).await?;
    sandbox.set_faults(|faults| faults.poll_delay_ms = first_poll_ms);
    let mut watch = Command::new(env!("CARGO_BIN_EXE_mapier"))
        .args(["watch", &sandbox.url(), "--version", "/version"])
        .env_clear()
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().ok_or("no pipe")?).split(b'\n');
    let read_all = async {
        sleep(unread).await;
        // The first line is the snapshot.
        for version in 0..=EVENTS {
            let line = lines.next_segment().await?.ok_or("watch ended early")?;
            let expected = format!("\"version\":{version}");
            assert!(memchr::memmem::find(&line, expected.as_bytes()).is_some());
        }
        Result::Ok(())
    };
    tokio::join!(read_all, flood(&sandbox)).0?;

    let process = watch.id().ok_or("watch has ended")?;
    let status = Status::from_file(format!("/proc/{process}/status"))?;
    Ok(status.vmhwm.ok_or("watch has ended")?)
}

async fn flood(sandbox: &DualSandbox) {
    while sandbox.streams().is_empty() {
        sleep(Duration::from_millis(10)).await;
    }
    let (stream, text) = (sandbox.streams().remove(0), "x".repeat(EVENT_SIZE));
    for version in 1..=EVENTS {
        stream.ready().await;
        stream.send_raw(format!(
            "id: {version}\ndata: {{\"version\":{version},\"text\":\"{text}\"}}\n\n"
        ));
    }
}
