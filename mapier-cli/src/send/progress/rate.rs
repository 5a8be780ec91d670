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
mod tests {
    use super::*;

    /// Lets the count grow by `per_second` for that many seconds, with five records in each.
    fn run(rate: &mut Rate, seconds: u64, per_second: u64) {
        let (start, count) = rate.latest;
        for step in 1..=seconds * 5 {
            let now = start + Duration::from_millis(step * 200);
            rate.record(now, count + step * per_second / 5);
        }
    }

    #[test]
    fn the_rate_follows_a_line_that_slows_down() {
        let mut rate = Rate::new(Instant::now());
        run(&mut rate, 3600, 20);
        assert_eq!(rate.time_for(600), Some(Duration::from_secs(30)));
        run(&mut rate, 60, 2);
        assert_eq!(rate.per_second(), Some(2.0));
        assert_eq!(rate.time_for(600), Some(Duration::from_secs(300)));
        assert!(rate.samples.len() <= 61);
    }

    #[test]
    fn there_is_no_rate_before_the_first_row_or_after_a_minute_without_one() {
        let mut rate = Rate::new(Instant::now());
        assert_eq!((rate.per_second(), rate.time_for(1)), (None, None));
        run(&mut rate, 10, 5);
        run(&mut rate, 60, 0);
        assert_eq!((rate.per_second(), rate.time_for(1)), (None, None));
    }

    #[test]
    fn a_pause_does_not_lower_the_rate_after_it() {
        let mut rate = Rate::new(Instant::now());
        run(&mut rate, 10, 5);
        rate.restart(rate.latest.0 + Duration::from_secs(30), 50);
        run(&mut rate, 2, 5);
        assert_eq!(rate.per_second(), Some(5.0));
    }
}
