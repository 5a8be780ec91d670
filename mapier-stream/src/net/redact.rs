//! Applies a [`Redactor`] to what is said about a [`Request`].

use std::error::Error as StdError;

use super::{BoxError, CookieJar, Request};
use crate::Redactor;

/// A copy of an error that showed a secret.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
struct RedactedError {
    text: String,
    source: Option<BoxError>,
}

impl Request {
    /// The text with this request's credentials, query values and cookies blanked, from six
    /// characters up.
    ///
    /// ```
    /// let request = mapier_stream::Request::get("https://example.com/?key=hunter2")?;
    /// assert_eq!(request.redact("no such key: hunter2"), "no such key: [secret]");
    /// # Ok::<(), mapier_stream::ConfigError>(())
    /// ```
    pub fn redact(&self, text: &str) -> String {
        self.redactor().redact(text)
    }

    /// The error itself or, if it or a cause shows a secret, a blanked copy of the chain.
    pub(crate) fn redact_error(&self, error: BoxError) -> BoxError {
        let redactor = self.redactor();
        let blank = |text: &str| redactor.redact_with_body(text, usize::MAX);
        let first: &dyn StdError = &*error;
        let chain: Vec<_> = std::iter::successors(Some(first), |&it| it.source()).collect();
        let shown: Vec<_> = chain.iter().map(|it| format!("{it} {it:?}")).collect();
        if shown.iter().all(|text| blank(text) == *text) {
            return error;
        }
        let copy = chain.iter().rev().fold(None, |source, it| {
            let text = blank(&it.to_string());
            Some(RedactedError { text, source }.into())
        });
        copy.unwrap_or(error)
    }

    /// The start of a reply on one line, with no control character, and with this request's secrets
    /// and the values of its body blanked.
    pub fn excerpt(&self, reply: &str) -> String {
        self.redactor().excerpt(reply)
    }

    fn redactor(&self) -> Redactor<'_> {
        let (mut redactor, url) = (Redactor::new(&self.body), self.endpoint.url());
        for (name, value) in &self.headers {
            redactor.add_header(name.as_str(), value.to_str().unwrap_or_default());
        }
        redactor.add_query(url.query().unwrap_or_default());
        redactor.add_secret(url.username());
        redactor.add_secret(url.password().unwrap_or_default());
        for cookie in self.cookies.iter().flat_map(CookieJar::values) {
            redactor.add_secret(&cookie);
        }
        redactor
    }
}
