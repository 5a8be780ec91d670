//! Waiting for a condition.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep};

/// Looks often at first, and less often as the wait goes on.
pub(crate) async fn until(
    what: &str,
    mut condition: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let began = Instant::now();
    while !condition().await? {
        let waited = began.elapsed();
        ensure!(waited.as_secs() < 600, "waited in vain for {what}");
        sleep((waited / 100).max(Duration::from_millis(1))).await;
    }
    Ok(())
}
