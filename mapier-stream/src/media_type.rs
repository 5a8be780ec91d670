//! The media types in `Content-Type` and `Accept`.

/// The media type that a `Content-Type` header gives, in lower case and without parameters.
///
/// Join several such headers with commas. As in a browser, the last valid type counts.
///
/// ```
/// let found = mapier_stream::media_type("application/json, Text/Event-Stream; charset=utf-8");
/// assert_eq!(found.as_deref(), Some("text/event-stream"));
/// ```
pub fn media_type(content_type: &str) -> Option<String> {
    media_types(content_type).last()
}

/// The valid types of a comma-separated list, except `*/*`.
pub(crate) fn media_types(list: &str) -> impl Iterator<Item = String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_separator = move |character| {
        let was_escaped = is_escaped;
        is_escaped = is_quoted && !was_escaped && character == '\\';
        is_quoted ^= !was_escaped && character == '"';
        !is_quoted && character == ','
    };
    list.split(is_separator).filter_map(|item| {
        let essence = item.split(';').next()?.trim();
        let (kind, subtype) = essence.split_once('/')?;
        (is_token(kind) && is_token(subtype) && essence != "*/*")
            .then(|| essence.to_ascii_lowercase())
    })
}

fn is_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(is_allowed)
}
