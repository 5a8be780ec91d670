use std::time::{Duration, SystemTime};

use httpdate::parse_http_date;

/// How long the value of a `Retry-After` header asks to wait. `None` if it is unreadable.
///
/// A date is measured from `date`, the reply's own `Date` header, so that a wrong local clock does
/// not matter. Without that header it is measured from `now`.
///
/// ```
/// # use {mapier_stream::parse_retry_after, std::time::{Duration, SystemTime}};
/// let (until, sent) = ("Fri, 01 Jan 2027 12:02:00 GMT", "Fri, 01 Jan 2027 12:00:00 GMT");
/// let wait = parse_retry_after(until, Some(sent), SystemTime::now());
/// assert_eq!(wait, Some(Duration::from_secs(120)));
/// assert_eq!(parse_retry_after("1.5", None, SystemTime::now()), Some(Duration::from_millis(1500)));
/// ```
pub fn parse_retry_after(value: &str, date: Option<&str>, now: SystemTime) -> Option<Duration> {
    let parse_date = |text: &str| parse_http_date(text.trim()).ok();
    if let Some(wait) = parse_seconds(value.trim()) {
        return Some(wait);
    }
    let now = date.and_then(parse_date).unwrap_or(now);
    Some(parse_date(value)?.duration_since(now).unwrap_or_default())
}

/// Some servers send a fraction, which the standard does not allow but whose meaning is plain.
/// Parsing it as `f64` would add that parser's tables to a page's download.
fn parse_seconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanos = format!("{fraction:0<9.9}").parse().ok()?;
    Some(Duration::new(whole.parse().ok()?, nanos))
}
