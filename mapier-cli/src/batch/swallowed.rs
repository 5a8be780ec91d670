//! Finds rows that two stray quotes have joined into one cell.
//!
//! Many programs write tab-separated text without quoting. If one cell there begins with `"` and a
//! later one ends with `12"`, the result is valid CSV, and the rows between would be sent to the
//! first recipient as one text.

use super::columns::Column;
use super::records::Record;
use super::{Cause, identifier};

/// Refuses a record in which a cell of several lines has a conversation's id where a row has it.
pub(super) fn check(record: &Record, places: [usize; 3], separator: char) -> Result<(), Cause> {
    let id_place = places[Column::Conversation as usize];
    let last_place = places.into_iter().max().unwrap_or_default();
    let own_id = record.cells.get(id_place).map_or("", |id| id.trim());
    let mut opens = record.line;
    for (place, cell) in record.cells.iter().enumerate() {
        if !cell.contains('\n') {
            continue;
        }
        let reads_as_row = |(text, line): &(&str, u64)| {
            let mut cells = text.split(separator);
            let id = if *line == opens {
                // The first line holds only the cells from this one on.
                (id_place > place).then(|| cells.nth(id_place - place))
            } else {
                // The last line holds only the cells up to this one.
                (cells.clone().count() > last_place.min(place)).then(|| cells.nth(id_place))
            };
            (id.flatten()).is_some_and(|id| is_conversation(id.trim(), own_id, separator))
        };
        let closes = opens + cell.matches('\n').count() as u64;
        if let Some((_, line)) = cell.split('\n').zip(opens..).find(reads_as_row) {
            return Err(Cause::SwallowedRow {
                cell: place + 1,
                opens,
                closes,
                line,
            });
        }
        opens = closes;
    }
    Ok(())
}

fn is_conversation(id: &str, own_id: &str, separator: char) -> bool {
    if identifier::is_uuid(id) {
        return true;
    }
    if id.is_empty() || identifier::is_uuid(own_id) {
        return false;
    }
    // Any word can be an id on the sandbox. Prose has commas, so there it must be like the row's own.
    let is_digit = |c: char| c.is_ascii_digit();
    separator == '\t' || id.trim_end_matches(is_digit) == own_id.trim_end_matches(is_digit)
}
