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
    let text = |name| headers.get(name)?.to_str().ok();
    crate::parse_retry_after(text(RETRY_AFTER)?, text(DATE), SystemTime::now())
}
