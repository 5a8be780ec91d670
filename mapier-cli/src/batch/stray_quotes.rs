//! Finds rows that two stray quotes have joined into one cell.
//!
//! Many programs write tab-separated text without quoting. If one cell there begins with `"` and a
//! later one ends with `12"`, the result is valid CSV, and the rows between would be sent to the
//! first recipient as one text.

use super::columns::Column;
use super::records::Record;
use super::{Cause, identifier};

/// Refuses a record if a line within one of its cells has an id in the conversation's column.
pub(super) fn check(record: &Record, indexes: [usize; 3], separator: char) -> Result<(), Cause> {
    let id_index = indexes[Column::Conversation as usize];
    let last_index = indexes.into_iter().max().unwrap_or_default();
    let own_id = record.cells.get(id_index).map_or("", |id| id.trim());
    let mut opens = record.line;
    for (index, cell) in record.cells.iter().enumerate() {
        if !cell.contains('\n') {
            continue;
        }
        let reads_as_row = |(text, line): &(&str, u64)| {
            let mut cells = text.split(separator);
            let id = if *line == opens {
                // The first line holds only the cells from this one on.
                (id_index > index).then(|| cells.nth(id_index - index))
            } else {
                // The last line holds only the cells up to this one.
                (cells.clone().count() > last_index.min(index)).then(|| cells.nth(id_index))
            };
            (id.flatten()).is_some_and(|id| is_conversation(id.trim(), own_id, separator))
        };
        let closes = opens + cell.matches('\n').count() as u64;
        if let Some((_, line)) = cell.split('\n').zip(opens..).find(reads_as_row) {
            return Err(Cause::StrayQuotes {
                cell: index + 1,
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
    // The sandbox takes any word as an id. After a tab, any word counts. Other separators also occur
    // in prose, so there it must equal the row's own id, apart from trailing digits.
    let is_digit = |c: char| c.is_ascii_digit();
    separator == '\t' || id.trim_end_matches(is_digit) == own_id.trim_end_matches(is_digit)
}
