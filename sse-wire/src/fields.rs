//! What a line means.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Data,
    Name,
    Id,
    Retry,
    Comment,
    Unknown,
}

/// Splits a line that is not blank into its field and its value.
pub(crate) fn split(line: &str) -> (Field, &str) {
    let (name, value) = line.split_once(':').unwrap_or((line, ""));
    let field = match name {
        "data" => Field::Data,
        "event" => Field::Name,
        "id" => Field::Id,
        "retry" => Field::Retry,
        "" => Field::Comment,
        _ => Field::Unknown,
    };
    (field, value.strip_prefix(' ').unwrap_or(value))
}

/// The delay in a `retry` field, which counts only if it is all digits.
pub(crate) fn retry(value: &str) -> Option<core::time::Duration> {
    let is_number = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| core::time::Duration::from_millis(value.parse().unwrap_or(u64::MAX)))
}
