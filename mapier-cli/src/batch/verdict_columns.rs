//! The columns that a results file adds, by which it is also recognised.

use std::ops::Range;

use super::columns::is_same_name;

const NAMES: [&str; 5] = ["verdict", "status", "error_code", "reason", "command_id"];
const PREFIX: &str = "mapier_";

/// The names of the five columns. If the file already has one of them, all five get a prefix.
pub(crate) fn names(own: &[&str]) -> [String; 5] {
    let mut names = NAMES.map(str::to_owned);
    while (names.iter()).any(|name| own.iter().any(|own| is_same_name(own, name))) {
        names = names.map(|name| format!("{PREFIX}{name}"));
    }
    names
}

/// The indexes of the five columns, if this is the header of a results file.
pub(crate) fn find(header: &[String]) -> Option<Range<usize>> {
    let start = header.windows(NAMES.len()).rposition(|cells| {
        (cells.iter().zip(NAMES))
            .all(|(cell, name)| is_same_name(cell.trim().trim_start_matches(PREFIX), name))
    })?;
    Some(start..start + NAMES.len())
}
