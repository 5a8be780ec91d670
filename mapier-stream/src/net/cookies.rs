//! Returning a server's cookies to it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cookie_store::Cookie;
use http::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use url::{Origin, Url};

/// The least that RFC 6265 asks a client to keep.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

/// The cookies that servers have set, such as a load balancer's choice of node. Clones share them.
///
/// Each [`EventSource`](crate::EventSource) has a jar of its own. To share one among several
/// requests, give it to each with [`Request::cookies`](crate::Request::cookies).
///
/// `Path`, `Secure` and expiry work as in a browser, but a cookie returns only to the origin that
/// set it. The jar keeps the latest 50 cookies of up to 4 KiB, and treats them as secrets.
#[derive(Clone, Default)]
pub struct CookieJar(Arc<Mutex<Vec<(Origin, Cookie<'static>)>>>);

impl CookieJar {
    /// An empty jar.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the cookies that a response from `url` sets.
    pub(super) fn store(&self, url: &Url, headers: &HeaderMap) {
        let texts = (headers.get_all(SET_COOKIE).into_iter())
            .filter(|value| value.len() <= MAX_COOKIE_BYTES)
            .filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        for cookie in texts.filter_map(|text| Cookie::parse(text.to_owned(), url).ok()) {
            let (mut all, origin) = (self.lock(), url.origin());
            // A replaced cookie is only expired, since the reply that replaces it may quote it.
            for (old_origin, old) in all.iter_mut() {
                if (&*old_origin, old.name(), &old.path) == (&origin, cookie.name(), &cookie.path) {
                    old.expire();
                }
            }
            if all.len() == MAX_COOKIES {
                let expired = all.iter().position(|(_, old)| old.is_expired());
                all.remove(expired.unwrap_or(0));
            }
            all.push((origin, cookie));
        }
    }

    /// Adds the cookies for `url` to a request's headers, in place of any of the same names.
    pub(super) fn add_to(&self, url: &Url, headers: &mut HeaderMap) {
        let all = self.lock();
        let mut due: Vec<_> = (all.iter())
            .filter(|(origin, it)| *origin == url.origin() && it.matches(url) && !it.is_expired())
            .map(|(_, cookie)| cookie)
            .collect();
        if due.is_empty() {
            return;
        }
        due.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        let is_replaced = |pair: &str| {
            due.iter()
                .any(|it| pair.split('=').next() == Some(it.name()))
        };
        let pairs: Vec<String> = (headers.get_all(COOKIE).into_iter())
            .filter_map(|value| str::from_utf8(value.as_bytes()).ok())
            .flat_map(|value| value.split(';').map(str::trim))
            .filter(|pair| !is_replaced(pair))
            .map(str::to_owned)
            .chain(due.iter().map(|it| format!("{}={}", it.name(), it.value())))
            .collect();
        if let Ok(mut value) = HeaderValue::try_from(pairs.join("; ")) {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }

    pub(super) fn values(&self) -> Vec<String> {
        let all = self.lock();
        all.iter().map(|(_, it)| it.value().to_owned()).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(Origin, Cookie<'static>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for CookieJar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CookieJar").finish_non_exhaustive()
    }
}
