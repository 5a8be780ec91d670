//! Blanking a request's secrets in other people's text. Some servers and clients quote the request back.

use std::error::Error as StdError;

use percent_encoding::percent_decode_str;

use super::{BoxError, CookieJar, Request};

const EXCERPT_CHARS: usize = 300;
/// Shorter values are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 6;
const BLANK: &str = "[secret]";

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
        let blank = |text: String, secret: String| text.replace(&secret, BLANK);
        credentials(self).into_iter().fold(text.to_owned(), blank)
    }

    /// The error itself or, if it or a cause shows a secret, a blanked copy of the chain.
    pub(crate) fn redact_error(&self, error: BoxError) -> BoxError {
        let body = String::from_utf8_lossy(&self.body);
        let blank = |text: &str| -> String { blank_values(&body, &self.redact(text)).collect() };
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
    pub(crate) fn excerpt(&self, reply: &str) -> String {
        excerpt(self, &self.redact(reply))
    }
}

/// The pieces of `text`, with each value of `body` that stands in double quotes blanked.
fn blank_values<'a>(body: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.split_inclusive('"').flat_map(|piece| {
        let quoted = piece.trim_end_matches(['"', '\\']);
        let shown = if is_value_in(body, quoted) {
            BLANK
        } else {
            quoted
        };
        [shown, &piece[quoted.len()..]]
    })
}

fn excerpt(request: &Request, reply: &str) -> String {
    let body = String::from_utf8_lossy(&request.body);
    // Lazy, so that only the part that is shown is looked for in the body.
    let start: String = blank_values(&body, reply)
        .flat_map(str::chars)
        .take(4 * EXCERPT_CHARS)
        .collect();
    let words = start
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty());
    words
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(EXCERPT_CHARS)
        .collect()
}

/// The secrets in the headers, the URL and the cookies, as a server might spell them, longest first.
fn credentials(request: &Request) -> Vec<String> {
    let url = request.endpoint.url();
    let headers = request
        .credentials()
        .filter_map(|value| value.to_str().ok());
    let query = url.query().unwrap_or_default().split('&');
    let cookies = request.cookies.as_ref().map(CookieJar::values);
    let mut spellings: Vec<String> = headers
        .flat_map(|value| value.split([' ', ';', ',', '=']))
        .filter(|&word| word != "Bearer")
        .chain(query.filter_map(|pair| pair.splitn(2, '=').last()))
        .chain(cookies.iter().flatten().map(String::as_str))
        .chain([url.username(), url.password().unwrap_or_default()])
        .flat_map(|secret| [secret.to_owned(), secret.replace('+', " ")])
        .flat_map(|secret| {
            [
                percent_decode_str(&secret).decode_utf8_lossy().into_owned(),
                secret,
            ]
        })
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .flat_map(|secret| [secret.replace('/', "\\/"), secret])
        .collect();
    spellings.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    spellings
}

/// Whether `text` is a whole value, and not a field's name, in a JSON or form body.
fn is_value_in(body: &str, text: &str) -> bool {
    text.len() >= SHORTEST_SECRET
        && body.match_indices(text).any(|(start, _)| {
            let (before, after) = (&body[..start], &body[start + text.len()..]);
            match after.trim_start_matches('\\').strip_prefix('"') {
                Some(rest) => before.ends_with('"') && !rest.trim_start().starts_with(':'),
                None => {
                    (before.is_empty() || before.ends_with('='))
                        && (after.is_empty() || after.starts_with('&'))
                }
            }
        })
}
