//! The columns that a results file adds, by which it is also recognised.

use std::ops::Range;

use super::columns::is_same_name;

const NAMES: [&str; 5] = ["verdict", "status", "error_code", "reason", "command_id"];
const PREFIX: &str = "mapier_";

/// Their names beside a file's own columns. If one is taken, all five get a prefix.
pub(crate) fn names(own: &[&str]) -> [String; 5] {
    let mut names = NAMES.map(str::to_owned);
    while (names.iter()).any(|name| own.iter().any(|own| is_same_name(own, name))) {
        names = names.map(|name| format!("{PREFIX}{name}"));
    }
    names
}

/// Where a header has them, if it is a results file's.
pub(crate) fn find(header: &[String]) -> Option<Range<usize>> {
    let start = header.windows(NAMES.len()).rposition(|cells| {
        (cells.iter().zip(NAMES))
            .all(|(cell, name)| is_same_name(cell.trim().trim_start_matches(PREFIX), name))
    })?;
    Some(start..start + NAMES.len())
}
