use std::time::{Duration, SystemTime};

use http::header::{DATE, HeaderMap, RETRY_AFTER};

/// How long a reply's `Retry-After` asks to wait. `None` if it is absent or unreadable.
///
/// A date is measured from the reply's own `Date`, so that a wrong local clock does not matter.
///
/// ```
/// # use {mapier_stream::{http::HeaderMap, retry_after}, std::time::Duration};
/// let mut headers = HeaderMap::new();
/// headers.insert("retry-after", "120".parse().unwrap());
/// assert_eq!(retry_after(&headers), Some(Duration::from_secs(120)));
/// ```
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    // Some servers send a fraction, which the standard does not allow but whose meaning is plain.
    if let Ok(seconds) = text(RETRY_AFTER)?.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let now = date(DATE).unwrap_or_else(SystemTime::now);
    Some(date(RETRY_AFTER)?.duration_since(now).unwrap_or_default())
}
