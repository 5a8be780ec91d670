//! What a line means.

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

/// The field of a line that is not blank, and where in the line its value starts.
#[inline(always)]
pub(crate) fn split(line: &[u8]) -> (Field, usize) {
    // The usual spellings need no search for the colon.
    if line.starts_with(b"data: ") {
        (Field::Data, 6)
    } else if line.starts_with(b": ") {
        (Field::Comment, 2)
    } else if line.starts_with(b"event: ") {
        (Field::Name, 7)
    } else if line.starts_with(b"id: ") {
        (Field::Id, 4)
    } else {
        split_at_colon(line)
    }
}

fn split_at_colon(line: &[u8]) -> (Field, usize) {
    let colon = line.iter().position(|&byte| byte == b':');
    let (name, rest) = line.split_at(colon.unwrap_or(line.len()));
    let field = match name {
        b"data" => Field::Data,
        b"event" => Field::Name,
        b"id" => Field::Id,
        b"retry" => Field::Retry,
        b"" => Field::Comment,
        _ => Field::Unknown,
    };
    let separator = match rest {
        [] => 0,
        [_, b' ', ..] => 2,
        _ => 1,
    };
    (field, name.len() + separator)
}

/// The delay in a `retry` field, which counts only if it is all digits.
pub(crate) fn retry(value: &str) -> Option<Duration> {
    let is_number = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| Duration::from_millis(value.parse().unwrap_or(u64::MAX)))
}
