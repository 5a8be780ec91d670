//! How fast a count has grown lately. It reads no clock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Long enough to smooth the bursts of a slow line, and short enough to follow a change of pace.
const WINDOW: Duration = Duration::from_secs(60);
const SAMPLE_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Rate {
    /// Oldest first, and never empty. Only the first is older than [`WINDOW`].
    samples: VecDeque<(Instant, u64)>,
    latest: (Instant, u64),
}

impl Rate {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            samples: [(now, 0)].into(),
            latest: (now, 0),
        }
    }

    /// Forgets the past, so that a pause does not lower the rate after it.
    pub(super) fn restart(&mut self, now: Instant, count: u64) {
        self.latest = (now, count);
        self.samples = [self.latest].into();
    }

    pub(super) fn record(&mut self, now: Instant, count: u64) {
        self.latest = (now, count);
        if (self.samples.back()).is_none_or(|(at, _)| now - *at >= SAMPLE_EVERY) {
            self.samples.push_back(self.latest);
        }
        while (self.samples.get(1)).is_some_and(|(at, _)| now - *at >= WINDOW) {
            self.samples.pop_front();
        }
    }

    /// `None` if the count has not grown within the window.
    pub(super) fn per_second(&self) -> Option<f64> {
        let (grown, took) = self.growth()?;
        Some(f64::from(u32::try_from(grown).ok()?) / took.as_secs_f64())
    }

    /// How long `more` would take at this rate, rounded up to whole seconds.
    pub(super) fn time_for(&self, more: u64) -> Option<Duration> {
        let (grown, took) = self.growth()?;
        let seconds = (took.as_millis() * u128::from(more)).div_ceil(u128::from(grown) * 1000);
        Some(Duration::from_secs(seconds.try_into().ok()?))
    }

    fn growth(&self) -> Option<(u64, Duration)> {
        let ((then, before), (now, count)) = (*self.samples.front()?, self.latest);
        (count > before && now > then).then(|| (count - before, now - then))
    }
}

#[cfg(test)]
mod tests;
