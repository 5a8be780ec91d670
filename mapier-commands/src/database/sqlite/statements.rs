//! Runs a [`Statement`] on SQLite: once, or once for each input row.

use std::sync::Arc;

use rusqlite::types::{Null, ValueRef};
use rusqlite::{Connection, Error};

use crate::database::statement::Statement;
use crate::database::value::{Row, ToValue, Type, Value};

pub(super) fn run(connection: &Connection, statement: &Statement) -> Result<Vec<Row>, Error> {
    let mut prepared = connection.prepare_cached(&without_braces(&statement.sql))?;
    // Pairs of a parameter's index and the input column that it takes.
    let mut from_input = Vec::new();
    for index in 1..=prepared.parameter_count() {
        let name = prepared
            .parameter_name(index)
            .unwrap_or_default()
            .trim_start_matches(':');
        let column =
            (statement.input.as_ref()).and_then(|it| it.names.iter().position(|it| *it == name));
        if let Some(column) = column {
            from_input.push((index, column));
        } else {
            let parameter = statement
                .parameters
                .iter()
                .find(|(known, _)| *known == name);
            let (_, value) =
                parameter.ok_or_else(|| Error::InvalidParameterName(name.to_owned()))?;
            bind(&mut prepared, index, value)?;
        }
    }
    let names: Arc<[String]> = if statement.reports_changes {
        ["position".to_owned()].into()
    } else {
        (0..prepared.column_count())
            .map(|index| prepared.column_name(index).map(str::to_owned))
            .collect::<Result<_, _>>()?
    };

    let input: Vec<&[Value]> = match &statement.input {
        Some(input) => input.values.chunks(input.names.len().max(1)).collect(),
        None => vec![&[]],
    };
    let mut results = Vec::new();
    for (position, fields) in input.into_iter().enumerate() {
        for (index, column) in &from_input {
            bind(&mut prepared, *index, &fields[*column])?;
        }
        if statement.reports_changes {
            let has_changed = prepared.raw_execute()? > 0;
            results.extend(has_changed.then(|| Row::new(&names, vec![position.to_value()])));
            continue;
        }
        let mut rows = prepared.raw_query();
        while let Some(row) = rows.next()? {
            let values = (0..names.len()).map(|column| row.get_ref(column).map(read));
            results.push(Row::new(&names, values.collect::<Result<_, _>>()?));
        }
    }
    Ok(results)
}

fn without_braces(sql: &str) -> String {
    sql.split(['{', '}']).step_by(2).collect()
}

/// Any column can hold any type, so what is of none that the ledger uses comes as bytes.
fn read(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null(Type::Text),
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Real(number) => Value::Bytes(number.to_be_bytes().into()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or_else(
            |_| Value::Bytes(bytes.into()),
            |text| Value::Text(text.into()),
        ),
    }
}

fn bind(prepared: &mut rusqlite::Statement<'_>, index: usize, value: &Value) -> Result<(), Error> {
    match value {
        Value::Null(_) => prepared.raw_bind_parameter(index, Null),
        Value::Int(number) => prepared.raw_bind_parameter(index, number),
        Value::Bool(flag) => prepared.raw_bind_parameter(index, flag),
        Value::Time(stamp) => prepared.raw_bind_parameter(index, stamp.0),
        Value::Text(text) => prepared.raw_bind_parameter(index, &**text),
        Value::Name(text) => prepared.raw_bind_parameter(index, text),
        Value::Bytes(bytes) => prepared.raw_bind_parameter(index, &**bytes),
    }
}
