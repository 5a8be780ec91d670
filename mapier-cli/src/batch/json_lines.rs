//! JSON Lines: one object on each line.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::columns::Column;
use super::{Cause, Problem, Row};

pub(super) fn rows(
    lines: impl Iterator<Item = String>,
) -> impl Iterator<Item = Result<Row, Problem>> {
    (1..)
        .zip(lines)
        .filter(|(_, line)| !line.trim().is_empty())
        .map(|(number, line)| row(number, &line).map_err(|cause| cause.in_row(number)))
}

fn row(number: u64, line: &str) -> Result<Row, Cause> {
    if line.trim_start().starts_with('[') {
        return Err(Cause::JsonArray);
    }
    let mut parser = serde_json::Deserializer::from_str(line);
    let fields = parser
        .deserialize_map(Fields)
        .and_then(|fields| parser.end().map(|()| fields))
        .map_err(|error| Cause::NotJsonObject(error.column().max(1)))?;
    let values = Column::pick(fields)?;
    let [key, conversation, text] = Column::ALL.map(|column| match values[column as usize] {
        None => Ok(None),
        // A whole number, such as an order's, is taken as it is written.
        Some(value) if value.get().bytes().all(|byte| byte.is_ascii_digit()) => {
            Ok(Some(value.get().to_owned()))
        }
        Some(value) => serde_json::from_str(value.get()).or(Err(Cause::NotString(column.name()))),
    });
    Row::new(
        number,
        [key?, conversation?, text?]
            .each_ref()
            .map(Option::as_deref),
    )
}

/// An object's fields as a list, where a map would hide a name that is used twice.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
