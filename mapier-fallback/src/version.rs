//! Versions: how they are read and how they compare.

mod convert;

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::sync::Arc;

pub use self::convert::IntoVersion;

/// The version of a resource, which rises with each change.
///
/// | Shape | Example | Order |
/// |---|---|---|
/// | Integer | `42` | Exact, at any length. It is a counter in epoch 0. |
/// | Epoch and counter | `1754838000000-7` | By counter within an epoch. Zero padding is ignored. |
/// | Anything else | `-1.5`, `2027-01-02T06:00:00Z` | As numbers if both sides are numbers, else as text. |
///
/// ```
/// use mapier_fallback::Version;
///
/// let pushed = Version::from_id("0010").unwrap();
/// assert!(pushed.compare(&Version::from(9)).is_gt());
/// assert_eq!(pushed.to_string(), "0010");
/// assert!(Version::from_id("7c9e6679-7425-40de").is_none());
/// ```
#[derive(Clone)]
pub struct Version(Repr);

#[derive(Clone)]
enum Repr {
    /// The usual case, which needs no allocation. The widths keep the padding, which a custom
    /// order may read; a bare integer has an `epoch_width` of zero.
    Short {
        epoch: u64,
        counter: u64,
        epoch_width: u8,
        counter_width: u8,
    },
    Text(Arc<str>),
}

/// The most digits that always fit in a `u64`.
const SHORT_DIGITS: u8 = 19;

/// How one version compares with another, when both have an epoch and a counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    /// The epochs differ, in this direction.
    Epoch(Ordering),
    /// The counter is higher by two or more.
    Leap,
    /// The counter is higher by one, equal or lower.
    Near,
}

impl Version {
    /// Reads an event id of the form `42` or `1754838000000-7`. Any other id is no version.
    #[inline]
    pub fn from_id(id: &str) -> Option<Self> {
        let (mut epoch, mut epoch_width, mut counter, mut counter_width) = (0, 0, 0, 0);
        for byte in id.bytes() {
            match byte {
                b'0'..=b'9' if counter_width == SHORT_DIGITS => return Self::from_long_id(id),
                b'0'..=b'9' => {
                    counter = counter * 10 + u64::from(byte - b'0');
                    counter_width += 1;
                }
                b'-' if epoch_width == 0 && counter_width > 0 => {
                    (epoch, epoch_width, counter, counter_width) = (counter, counter_width, 0, 0);
                }
                _ => return None,
            }
        }
        (counter_width > 0).then_some(Self(Repr::Short {
            epoch,
            counter,
            epoch_width,
            counter_width,
        }))
    }

    #[cold]
    fn from_long_id(id: &str) -> Option<Self> {
        split(id).map(|_| Self(Repr::Text(id.into())))
    }

    /// Reads a version of any shape.
    ///
    /// # Errors
    /// Fails if the text is empty.
    pub fn parse(text: &str) -> Result<Self, InvalidVersion> {
        if text.is_empty() {
            return Err(InvalidVersion("an empty string".into()));
        }
        Ok(Self::from_id(text).unwrap_or_else(|| Self(Repr::Text(text.into()))))
    }

    /// The built-in order. It sorts different epochs by their numbers. The version gate does not:
    /// it accepts a change of epoch in either direction.
    ///
    /// This is not [`Ord`], because a mixture of numbers and text has no total order.
    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self.short(), other.short()) {
            (Some(ours), Some(theirs)) => ours.cmp(&theirs),
            _ => compare_text(&self.text(), &other.text()),
        }
    }

    /// By how much this is ahead within the same epoch. `None` if it is not, or if either version
    /// is stored as text.
    #[inline]
    pub(crate) fn lead_over(&self, earlier: &Self) -> Option<u64> {
        let (to, from) = (self.short()?, earlier.short()?);
        (to.0 == from.0 && to.1 > from.1).then(|| to.1 - from.1)
    }

    /// `None` unless both versions are integers or have an epoch and a counter.
    #[inline]
    pub(crate) fn step_from(&self, earlier: &Self) -> Option<Step> {
        let (epochs, leaps) = match (self.short(), earlier.short()) {
            (Some(to), Some(from)) => (to.0.cmp(&from.0), to.1.saturating_sub(from.1) > 1),
            _ => step_in_text(&self.text(), &earlier.text())?,
        };
        Some(match epochs {
            Ordering::Equal if leaps => Step::Leap,
            Ordering::Equal => Step::Near,
            direction => Step::Epoch(direction),
        })
    }

    pub(crate) fn is_in_another_epoch_than(&self, other: &Self) -> bool {
        matches!(self.step_from(other), Some(Step::Epoch(_)))
    }

    pub(crate) fn names_an_epoch(&self) -> bool {
        split(&self.text()).is_some_and(|(epoch, _)| !epoch.is_empty())
    }

    fn text(&self) -> Cow<'_, str> {
        match &self.0 {
            Repr::Short { .. } => self.to_string().into(),
            Repr::Text(text) => Cow::Borrowed(text),
        }
    }

    #[inline]
    fn short(&self) -> Option<(u64, u64)> {
        match self.0 {
            Repr::Short { epoch, counter, .. } => Some((epoch, counter)),
            Repr::Text(_) => None,
        }
    }
}

/// The digits of the epoch, which are empty for a bare integer, and of the counter.
fn split(id: &str) -> Option<(&str, &str)> {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let (first, rest) = id.split_at(digits(id));
    if first.is_empty() {
        return None;
    }
    if rest.is_empty() {
        return Some(("", first));
    }
    let counter = rest.strip_prefix('-')?;
    (!counter.is_empty() && digits(counter) == counter.len()).then_some((first, counter))
}

/// A key that orders digits of any length as integers.
fn magnitude(digits: &str) -> (usize, &str) {
    let digits = digits.trim_start_matches('0');
    (digits.len(), digits)
}

fn compare_text(ours: &str, theirs: &str) -> Ordering {
    let sequence = |id| split(id).map(|(epoch, counter)| (magnitude(epoch), magnitude(counter)));
    // `str::parse::<f64>` would add a tenth to a page's download, for its tables.
    let float = |text| serde_json::from_str::<f64>(text).ok();
    let as_sequences = || Some(sequence(ours)?.cmp(&sequence(theirs)?));
    let as_decimals = || Some(decimal(ours)?.cmp(&decimal(theirs)?));
    let as_floats = || float(ours)?.partial_cmp(&float(theirs)?);
    as_sequences()
        .or_else(as_decimals)
        .or_else(as_floats)
        .unwrap_or_else(|| ours.cmp(theirs))
}

/// A number such as `-12.50`, in a form that orders exactly at any length.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Decimal<'a> {
    Negative(Reverse<((usize, &'a str), &'a str)>),
    NotNegative(((usize, &'a str), &'a str)),
}

fn decimal(text: &str) -> Option<Decimal<'_>> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    if digits.peek().is_none() || !digits.all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let size = (magnitude(whole), fraction.trim_end_matches('0'));
    let is_negative = text.starts_with('-') && size != ((0, ""), "");
    Some(if is_negative {
        Decimal::Negative(Reverse(size))
    } else {
        Decimal::NotNegative(size)
    })
}

fn step_in_text(to: &str, from: &str) -> Option<(Ordering, bool)> {
    let (to, from) = (split(to)?, split(from)?);
    let leaps = magnitude(to.1) > magnitude(&successor(from.1));
    Some((magnitude(to.0).cmp(&magnitude(from.0)), leaps))
}

fn successor(digits: &str) -> String {
    let kept = digits.trim_end_matches('9');
    let zeros = "0".repeat(digits.len() - kept.len());
    match kept.bytes().last() {
        Some(last) => format!("{}{}{zeros}", &kept[..kept.len() - 1], last - b'0' + 1),
        None => format!("1{zeros}"),
    }
}

impl From<u64> for Version {
    #[inline]
    fn from(counter: u64) -> Self {
        Self(Repr::Short {
            epoch: 0,
            counter,
            epoch_width: 0,
            counter_width: 0,
        })
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.compare(other).is_eq()
    }
}

/// Writes the version as it was read.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Text(ref text) => f.write_str(text),
            Repr::Short {
                epoch,
                counter,
                epoch_width,
                counter_width,
            } => {
                if epoch_width > 0 {
                    write!(f, "{epoch:0width$}-", width = epoch_width.into())?;
                }
                write!(f, "{counter:0width$}", width = counter_width.into())
            }
        }
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{self}")
    }
}

/// A value that cannot serve as a version.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the version is {0}; it must be a finite number or a string that is not empty")]
pub struct InvalidVersion(Box<str>);

impl InvalidVersion {
    pub(crate) fn missing() -> Self {
        Self("missing".into())
    }
}

#[cfg(test)]
mod tests;
