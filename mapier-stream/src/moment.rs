use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A point on a monotonic clock: the time since an origin that the driver chooses.
///
/// The state machines take this instead of [`std::time::Instant`], which panics in a browser.
/// Arithmetic saturates, so no duration from a server can overflow it.
///
/// ```
/// # use {mapier_stream::Moment, std::time::Duration};
/// let later = Moment::ZERO + Duration::from_secs(5);
/// assert_eq!(later - Moment::ZERO, Duration::from_secs(5));
/// assert_eq!(Moment::ZERO - later, Duration::ZERO);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(Duration);

impl Moment {
    /// The clock's origin.
    pub const ZERO: Self = Self(Duration::ZERO);

    /// The moment that lies `elapsed` after the origin.
    pub const fn new(elapsed: Duration) -> Self {
        Self(elapsed)
    }

    /// The time since the origin.
    pub const fn since_origin(self) -> Duration {
        self.0
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

impl AddAssign<Duration> for Moment {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration))
    }
}

impl Sub for Moment {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}
