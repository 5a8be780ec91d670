//! Blanking a request's secrets in other people's text. Some servers and clients quote the request back.

use std::fmt;

use percent_encoding::percent_decode_str;

const EXCERPT_CHARS: usize = 300;
/// Shorter values are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 6;
const BLANK: &str = "[secret]";

/// Any other header may hold a credential.
const PUBLIC_HEADERS: [&str; 10] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "content-type",
    "last-event-id",
    "user-agent",
    // A webhook's signature is good for one body only, and does not reveal the secret.
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

/// `name` is in lower case.
pub(crate) fn may_hold_credential(name: &str) -> bool {
    !PUBLIC_HEADERS.contains(&name)
}

/// Blanks the secrets of one request, from six characters up, in text that is to be shown.
///
/// This crate's own errors are blanked already. It is for a request that something else sends, such
/// as a browser's `fetch`.
///
/// ```
/// let mut redactor = mapier_stream::Redactor::new(br#"{"text":"See you at 5"}"#);
/// redactor.add_header("authorization", "Bearer hunter2");
/// redactor.add_query("token=a%2Fsecret");
/// let reply = "hunter2 and a/secret may not send\n\"See you at 5\"";
/// assert_eq!(redactor.excerpt(reply), "[secret] and [secret] may not send \"[secret]\"");
/// ```
pub struct Redactor<'a> {
    /// Each secret as a server might spell it, longest first.
    spellings: Vec<String>,
    body: &'a [u8],
}

impl<'a> Redactor<'a> {
    /// For a request with this JSON or form body, which may be empty.
    pub fn new(body: &'a [u8]) -> Self {
        let spellings = Vec::new();
        Self { spellings, body }
    }

    /// Adds each word of a header, unless that is a public one such as `accept`. `name` must be in
    /// lower case.
    pub fn add_header(&mut self, name: &str, value: &str) {
        if may_hold_credential(name) {
            let words = value.split([' ', ';', ',', '=']);
            (words.filter(|&word| word != "Bearer")).for_each(|word| self.add_secret(word));
        }
    }

    /// Adds each value of a URL's query.
    pub fn add_query(&mut self, query: &str) {
        for pair in query.split('&') {
            self.add_secret(pair.split_once('=').map_or(pair, |(_, value)| value));
        }
    }

    /// Adds one secret, which may be percent-encoded.
    pub fn add_secret(&mut self, secret: &str) {
        for encoded in [secret, &secret.replace('+', " ")] {
            for plain in [encoded, &percent_decode_str(encoded).decode_utf8_lossy()] {
                if plain.len() >= SHORTEST_SECRET {
                    self.add_spelling(plain.replace('/', "\\/"));
                    self.add_spelling(plain.to_owned());
                }
            }
        }
    }

    fn add_spelling(&mut self, spelling: String) {
        if !self.spellings.contains(&spelling) {
            let place = (self.spellings).partition_point(|it| it.len() >= spelling.len());
            self.spellings.insert(place, spelling);
        }
    }

    /// The text with the added secrets blanked.
    pub fn redact(&self, text: &str) -> String {
        let blank = |text: String, secret: &String| text.replace(secret, BLANK);
        self.spellings.iter().fold(text.to_owned(), blank)
    }

    /// The first `limit` characters of the text, with the values of the body blanked too where they
    /// stand in double quotes.
    pub(crate) fn redact_with_body(&self, text: &str, limit: usize) -> String {
        let body = String::from_utf8_lossy(self.body);
        let text = self.redact(text);
        // Lazy, so that only the part that is shown is looked for in the body.
        let pieces = text.split_inclusive('"').flat_map(|piece| {
            let quoted = piece.trim_end_matches(['"', '\\']);
            let shown = if is_value_in(&body, quoted) {
                BLANK
            } else {
                quoted
            };
            [shown, &piece[quoted.len()..]]
        });
        pieces.flat_map(str::chars).take(limit).collect()
    }

    /// The start of a reply on one line, with no control character, and with the secrets and the
    /// values of the body blanked.
    pub fn excerpt(&self, reply: &str) -> String {
        let start = self.redact_with_body(reply, 4 * EXCERPT_CHARS);
        let words = start.split(|c: char| c.is_whitespace() || c.is_control());
        let spaced = (words.filter(|word| !word.is_empty())).flat_map(|word| [" ", word]);
        let characters = spaced.flat_map(str::chars).skip(1);
        characters.take(EXCERPT_CHARS).collect()
    }
}

impl fmt::Debug for Redactor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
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
