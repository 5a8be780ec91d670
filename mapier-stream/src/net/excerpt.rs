//! The start of a server's reply, fit to be shown. Some servers quote the request back.

use percent_encoding::percent_decode_str;

use super::Request;

const EXCERPT_CHARS: usize = 300;
/// Shorter values are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 6;
const BLANK: &str = "[secret]";

/// One line, with no control character, and with the request's secrets blanked.
pub(super) fn excerpt(request: &Request, reply: &str) -> String {
    let reply = credentials(request)
        .iter()
        .fold(reply.to_owned(), |text, secret| text.replace(secret, BLANK));
    let body = String::from_utf8_lossy(&request.body);
    let pieces = reply.split_inclusive('"').flat_map(|piece| {
        let quoted = piece.trim_end_matches(['"', '\\']);
        [
            if is_value_in(&body, quoted) {
                BLANK
            } else {
                quoted
            },
            &piece[quoted.len()..],
        ]
    });
    // Lazy, so that only the part that is shown is looked for in the body.
    let start: String = pieces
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

/// The secrets in the headers and the URL, as a server might spell them, longest first.
fn credentials(request: &Request) -> Vec<String> {
    let url = request.endpoint.url();
    let headers = request
        .credentials()
        .filter_map(|value| value.to_str().ok());
    let query = url.query().unwrap_or_default().split('&');
    let mut spellings: Vec<String> = headers
        .flat_map(|value| value.split([' ', ';', ',', '=']))
        .filter(|&word| word != "Bearer")
        .chain(query.filter_map(|pair| pair.splitn(2, '=').last()))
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
