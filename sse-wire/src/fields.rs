//! Splits a line into its field and value.

use core::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Data,
    Name,
    Id,
    Retry,
    Comment,
    Unknown,
}

impl Field {
    /// Whether the field is part of its event, and so adds to the event's size.
    #[inline]
    pub(crate) fn is_part_of_event(self) -> bool {
        matches!(self, Self::Data | Self::Name | Self::Id)
    }
}

/// Calls `then` with the field of a line that is not blank, and where in the line its value starts.
///
/// The common fields are matched by prefix, with no search for the colon. `then` is a closure so
/// that it is inlined into each arm, where its field is a constant.
#[inline(always)]
pub(crate) fn split<T>(line: &[u8], mut then: impl FnMut(Field, usize) -> T) -> T {
    let after = |len| len + usize::from(line.get(len) == Some(&b' '));
    if line.starts_with(b"data: ") {
        then(Field::Data, 6)
    } else if line.starts_with(b"event:") {
        then(Field::Name, after(6))
    } else if line.starts_with(b"id:") {
        then(Field::Id, after(3))
    } else if line.starts_with(b"data:") {
        then(Field::Data, 5)
    } else {
        let (field, offset) = split_at_colon(line);
        then(field, offset)
    }
}

/// Whether more bytes could make this unfinished line a field or a comment.
pub(crate) fn may_be_field(start: &[u8]) -> bool {
    let names: [&[u8]; 4] = [b"data", b"event", b"id", b"retry"];
    split_at_colon(start).0 != Field::Unknown || names.iter().any(|name| name.starts_with(start))
}

/// The value of an unknown field is its whole line.
pub(crate) fn split_at_colon(line: &[u8]) -> (Field, usize) {
    let colon = line.iter().position(|&byte| byte == b':');
    let (name, rest) = line.split_at(colon.unwrap_or(line.len()));
    let field = match name {
        b"data" => Field::Data,
        b"event" => Field::Name,
        b"id" => Field::Id,
        b"retry" => Field::Retry,
        b"" => Field::Comment,
        _ => return (Field::Unknown, 0),
    };
    (field, name.len() + separator_len(rest))
}

/// The length of the colon that starts `rest`, if any, with one space after it.
#[inline(always)]
pub(crate) fn separator_len(rest: &[u8]) -> usize {
    match rest {
        [] => 0,
        [_, b' ', ..] => 2,
        _ => 1,
    }
}

/// The delay in a `retry` field, which counts only if it is all digits.
pub(crate) fn retry(value: &str) -> Option<Duration> {
    let is_number = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| Duration::from_millis(value.parse().unwrap_or(u64::MAX)))
}
