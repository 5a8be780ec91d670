//! A response's status and headers, as `tail -i` prints them.

use std::collections::BTreeMap;

use mapier_stream::Request;
use mapier_stream::http::header::SET_COOKIE;
use mapier_stream::http::{HeaderMap, HeaderName, StatusCode};

use crate::output::text::{BOLD, DIM};
use crate::output::{Line, Object, Text};

const REDACTED: &str = "[secret]";
/// A header whose name ends with one of these holds a credential.
const SECRET_ENDINGS: [&str; 7] = [
    "authentication-info",
    "authorization",
    "cookie",
    "key",
    "password",
    "secret",
    "token",
];

/// The head of one response, without its secrets: standard output often ends up in a log.
pub(super) struct Head<'a> {
    status: StatusCode,
    /// The values of each name, in the order in which they came.
    headers: BTreeMap<&'a str, Vec<String>>,
}

impl<'a> Head<'a> {
    pub(super) fn new(request: &Request, status: StatusCode, headers: &'a HeaderMap) -> Self {
        let mut shown = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in headers {
            let value = redact(name, &String::from_utf8_lossy(value.as_bytes()));
            // Some servers repeat the request's own secrets, under any name.
            shown
                .entry(name.as_str())
                .or_default()
                .push(request.redact(&value));
        }
        Self {
            status,
            headers: shown,
        }
    }
}

/// The value without its credential. A cookie keeps its name and attributes.
fn redact(name: &HeaderName, value: &str) -> String {
    let (pair, attributes) = value.split_at(value.find(';').unwrap_or(value.len()));
    if name == SET_COOKIE
        && let Some((cookie, _)) = pair.split_once('=')
    {
        format!("{cookie}={REDACTED}{attributes}")
    } else if SECRET_ENDINGS
        .iter()
        .any(|end| name.as_str().ends_with(end))
    {
        REDACTED.to_owned()
    } else {
        value.to_owned()
    }
}

impl Line for Head<'_> {
    fn json(&self, object: &mut Object<'_>) {
        let headers = self.headers.iter();
        let joined: BTreeMap<_, _> = headers
            .map(|(name, values)| (name, values.join(", ")))
            .collect();
        object
            .value("status", &self.status.as_u16())
            .value("headers", &joined);
    }

    fn text(&self, text: &mut Text<'_>) {
        text.styled(BOLD, format_args!("HTTP {}", self.status));
        for (name, values) in &self.headers {
            for value in values {
                text.newline()
                    .styled(DIM, format_args!("  {name}: "))
                    .plain(value);
            }
        }
    }
}
