use std::fmt::Debug;
use std::time::Duration;

/// How long to wait before trying again.
///
/// ```
/// # use {mapier_stream::Backoff, std::time::Duration};
/// #[derive(Debug)]
/// struct Linear;
///
/// impl Backoff for Linear {
///     fn delay(&self, step: u32, _random: f64) -> Duration {
///         Duration::from_secs(u64::from(step.min(9)) + 1)
///     }
/// }
/// ```
pub trait Backoff: Debug + Send + Sync {
    /// The wait at `step`, which is 0 for the first wait in a row.
    ///
    /// `random` lies in `0.0..1.0`. The caller draws it, so that a seeded machine is repeatable.
    fn delay(&self, step: u32, random: f64) -> Duration;
}

/// A delay that grows by a factor up to a cap, with jitter.
///
/// The default doubles from 1 s to 30 s, and takes up to half off at random: clients that failed
/// together spread out, yet none retries in a tight loop.
///
/// ```
/// # use {mapier_stream::{Backoff, Exponential}, std::time::Duration};
/// let backoff = Exponential::new(Duration::from_secs(1), Duration::from_secs(30)).jitter(0.0);
/// assert_eq!(backoff.delay(2, 0.5), Duration::from_secs(4));
/// assert_eq!(backoff.delay(u32::MAX, 0.5), Duration::from_secs(30));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exponential {
    base: Duration,
    cap: Duration,
    factor: f64,
    jitter: f64,
}

impl Exponential {
    /// Doubles from `base` to `cap`, with a jitter of one half.
    pub const fn new(base: Duration, cap: Duration) -> Self {
        Self {
            base,
            cap,
            factor: 2.0,
            jitter: 0.5,
        }
    }

    /// Sets the growth per step. A factor below 1 counts as 1.
    #[must_use]
    pub const fn factor(mut self, factor: f64) -> Self {
        self.factor = factor.max(1.0);
        self
    }

    /// Sets the share of each delay that chance may take off: 0 for none, 1 for full jitter.
    #[must_use]
    pub const fn jitter(mut self, share: f64) -> Self {
        self.jitter = share.max(0.0).min(1.0);
        self
    }

    /// Sets the longest delay.
    #[must_use]
    pub const fn cap(mut self, cap: Duration) -> Self {
        self.cap = cap;
        self
    }
}

impl Default for Exponential {
    fn default() -> Self {
        Self::new(Duration::from_secs(1), Duration::from_secs(30))
    }
}

impl Backoff for Exponential {
    fn delay(&self, step: u32, random: f64) -> Duration {
        let seconds = self.base.as_secs_f64() * self.factor.powf(f64::from(step));
        let full =
            Duration::try_from_secs_f64(seconds).map_or(self.cap, |grown| grown.min(self.cap));
        let taken_off = Duration::try_from_secs_f64(full.as_secs_f64() * self.jitter * random);
        full.saturating_sub(taken_off.unwrap_or_default())
    }
}
