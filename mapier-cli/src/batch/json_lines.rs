//! JSON Lines: one object on each line.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::columns::Column;
use super::lines::MAX_ROW_BYTES;
use super::{Cause, FoundNames, Options, Problem, Row};

/// The most field names that are kept as columns. Each row could bring new ones.
pub(super) const MAX_FIELDS: usize = 1000;

/// Parses each line into a row. Where cells are kept, each new field name is added to `columns`.
pub(super) fn rows(
    lines: impl Iterator<Item = String>,
    options: &Options,
    columns: &mut Vec<String>,
) -> impl Iterator<Item = Result<Row, Problem>> {
    (1..)
        .zip(lines)
        .filter(|(_, line)| !line.trim().is_empty())
        .map(|(number, line)| {
            row(number, &line, options, columns).map_err(|cause| cause.in_row(number))
        })
}

fn row(
    number: u64,
    line: &str,
    options: &Options,
    columns: &mut Vec<String>,
) -> Result<Row, Cause> {
    if line.trim_start().starts_with('[') {
        return Err(Cause::JsonArray);
    }
    let mut parser = serde_json::Deserializer::from_str(line);
    let fields = parser
        .deserialize_map(FieldsVisitor)
        .and_then(|fields| parser.end().map(|()| fields))
        .map_err(|error| Cause::NotJsonObject(error.column().max(1)))?;
    let values = options
        .names
        .pick(fields.iter().map(|(name, value)| (name, *value)))?;
    let [key, conversation, text] = Column::ALL.map(|column| match values[column as usize] {
        None => Err(Cause::MissingField {
            column: column.name(),
            name: options.names.name_of(column).to_owned(),
            found: FoundNames::new(fields.iter().map(|(name, _)| name)),
        }),
        // A whole number, such as an order's, is taken as it is written.
        Some(value) if value.get().bytes().all(|byte| byte.is_ascii_digit()) => {
            Ok(Some(value.get().to_owned()))
        }
        Some(value) => serde_json::from_str(value.get()).or(Err(Cause::NotString(column.name()))),
    });
    let values = [key?, conversation?, text?];
    let mut row = Row::new(number, values.each_ref().map(Option::as_deref))?;
    if options.keep_cells {
        row.cells = cells(fields, columns)?;
    }
    Ok(row)
}

/// Each value under its column: a string as its text, null as nothing, and the rest as JSON.
fn cells(
    fields: Vec<(String, &RawValue)>,
    columns: &mut Vec<String>,
) -> Result<Vec<String>, Cause> {
    let mut cells = Vec::new();
    for (name, value) in fields {
        let known = columns.iter().position(|column| *column == name);
        let index = known.unwrap_or(columns.len());
        if known.is_none() {
            columns.push(name);
            let bytes: usize = columns.iter().map(String::len).sum();
            if columns.len() > MAX_FIELDS || bytes > MAX_ROW_BYTES {
                return Err(Cause::TooManyFields);
            }
        }
        cells.resize(cells.len().max(index + 1), String::new());
        cells[index] = serde_json::from_str(value.get())
            .map_or_else(|_| value.get().to_owned(), Option::unwrap_or_default);
    }
    Ok(cells)
}

/// Reads an object's fields into a list, because a map would hide a name that is used twice.
struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
