//! The limit on how many streams may be opened in a minute.

use std::collections::VecDeque;
use std::time::Duration;

use super::Refusal;

const WINDOW: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct StreamBudget {
    /// When each opening of the last minute stops counting, earliest first.
    counted_until: VecDeque<Duration>,
}

impl StreamBudget {
    /// Counts an opening, or refuses it with the time until there is room.
    pub(super) fn spend(&mut self, now: Duration, limit: Option<u32>) -> Result<(), Refusal> {
        let past = self.counted_until.partition_point(|until| *until <= now);
        self.counted_until.drain(..past);
        let excess = limit.and_then(|limit| self.counted_until.len().checked_sub(limit as usize));
        let Some(excess) = excess else {
            self.counted_until.push_back(now + WINDOW);
            return Ok(());
        };
        let room_at = self.counted_until.get(excess);
        let wait = room_at.map_or(WINDOW, |at| at.saturating_sub(now));
        Err(Refusal::new(429).retry_after(wait.as_secs() + u64::from(wait.subsec_nanos() > 0)))
    }
}
