//! Runs a [`Statement`] on PostgreSQL: once, with each column of its input as an array.

use std::error::Error;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};

use bytes::BytesMut;
use foldhash::HashMap;
use futures_util::future::join;
use tokio_postgres::Client;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type as Sql, to_sql_checked};

use crate::database::statement::{Input, Statement};
use crate::database::value::{Row, Type, Value};
use crate::lock;
use crate::stamp::Stamp;

type BoxError = Box<dyn Error + Send + Sync>;

/// PostgreSQL counts microseconds from the start of 2000.
const EPOCH: i64 = 946_684_800_000_000;
/// The end of the year 9999.
const LATEST: i64 = 253_402_300_799_000_000;

/// A direct connection's prepared statements, by their SQL. The program has a fixed set of them.
pub(super) type Prepared = Mutex<HashMap<String, tokio_postgres::Statement>>;

pub(super) async fn run(
    client: &Client,
    prepared: Option<&Prepared>,
    statement: &Statement,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let arrays = statement.input.as_ref().map(arrays).unwrap_or_default();
    let positions: Vec<i64> = (0..)
        .take(statement.input.as_ref().map_or(0, Input::len))
        .collect();
    let mut parameters: Vec<(&(dyn ToSql + Sync), Sql)> = Vec::new();
    for (_, value) in &statement.parameters {
        parameters.push((value, types(value).0));
    }
    for (array, sql_type) in &arrays {
        parameters.push((array, sql_type.clone()));
    }
    if statement.input.is_some() {
        parameters.push((&positions, Sql::INT8_ARRAY));
    }

    let rows = query(client, prepared, render(statement), &parameters).await?;
    let columns = rows
        .first()
        .map(tokio_postgres::Row::columns)
        .unwrap_or_default();
    let names: Arc<[String]> = columns
        .iter()
        .map(|column| column.name().to_owned())
        .collect();
    (rows.iter())
        .map(|row| {
            let values = (0..names.len()).map(|column| row.try_get(column));
            Ok(Row::new(&names, values.collect::<Result<_, _>>()?))
        })
        .collect()
}

/// Each column of the input, with its type. The nulls at a column's end are left out: the server fills
/// a short array with nulls, which is quicker than reading them.
fn arrays(input: &Input) -> Vec<(Vec<&Value>, Sql)> {
    let width = input.names.len();
    let array = |column| {
        let mut values: Vec<_> = input.values.iter().skip(column).step_by(width).collect();
        while values.pop_if(|it| matches!(it, Value::Null(_))).is_some() {}
        (values, types(&input.values[column]).1)
    };
    (0..width).map(array).collect()
}

async fn query(
    client: &Client,
    prepared: Option<&Prepared>,
    sql: String,
    parameters: &[(&(dyn ToSql + Sync), Sql)],
) -> Result<Vec<tokio_postgres::Row>, tokio_postgres::Error> {
    let Some(prepared) = prepared else {
        return client.query_typed(&sql, parameters).await;
    };
    let (values, types): (Vec<_>, Vec<_>) = parameters.iter().cloned().unzip();
    let known = lock(prepared).get(&sql).cloned();
    if let Some(statement) = known {
        return client.query(&statement, &values).await;
    }
    // It is prepared for its next use in the same round trip as this one.
    let (rows, statement) = join(
        client.query_typed(&sql, parameters),
        client.prepare_typed(&sql, &types),
    )
    .await;
    let rows = rows?;
    lock(prepared).insert(sql, statement?);
    Ok(rows)
}

/// The parameters come first, then the input's columns, then its rows' positions.
fn render(statement: &Statement) -> String {
    let mut sql = String::new();
    if let Some(input) = &statement.input {
        // In the select list, `unnest` does not store each array in a table first, as it does in FROM.
        sql.push_str("WITH input AS (SELECT ");
        let mut number = statement.parameters.len() + 1;
        for name in &input.names {
            _ = write!(sql, "unnest(${number}) AS in_{name}, ");
            number += 1;
        }
        _ = write!(sql, "unnest(${number}) AS in_position) ");
    }
    // These two rewrites force an index look-up for each input row, whatever the statistics say.
    let mut text = (statement.sql.replace(['{', '}'], "")).replace("IN (:id)", "= ANY(ARRAY[:id])");
    if statement.input.is_some() && text.starts_with("SELECT") {
        text = format!("SELECT found.* FROM input, LATERAL ({text} OFFSET 0) found");
    }
    let mut parts = text.split(':');
    sql.extend(parts.next());
    for part in parts {
        let is_in_name = |c: char| c.is_ascii_lowercase() || c == '_';
        let (name, rest) = part.split_at(part.find(|c| !is_in_name(c)).unwrap_or(part.len()));
        _ = match statement
            .parameters
            .iter()
            .position(|(known, _)| *known == name)
        {
            Some(index) => write!(sql, "${}{rest}", index + 1),
            None => write!(sql, "input.in_{name}{rest}"),
        };
    }
    if statement.reports_changes {
        sql.push_str(" RETURNING input.in_position AS position");
    }
    sql
}

/// The type of a value, and of an array of such values.
fn types(value: &Value) -> (Sql, Sql) {
    match value {
        Value::Int(_) | Value::Null(Type::Int) => (Sql::INT8, Sql::INT8_ARRAY),
        Value::Bool(_) | Value::Null(Type::Bool) => (Sql::BOOL, Sql::BOOL_ARRAY),
        Value::Time(_) | Value::Null(Type::Time) => (Sql::TIMESTAMPTZ, Sql::TIMESTAMPTZ_ARRAY),
        Value::Text(_) | Value::Name(_) | Value::Null(Type::Text) => (Sql::TEXT, Sql::TEXT_ARRAY),
        Value::Bytes(_) | Value::Null(Type::Bytes) => (Sql::BYTEA, Sql::BYTEA_ARRAY),
    }
}

impl ToSql for Value {
    fn to_sql(&self, sql: &Sql, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match self {
            Self::Null(_) => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql(sql, out),
            Self::Bool(flag) => flag.to_sql(sql, out),
            Self::Time(stamp) => (stamp.0.clamp(0, LATEST) - EPOCH).to_sql(sql, out),
            // A text column cannot hold a NUL. What must keep one is stored as JSON or as bytes.
            Self::Text(text) if text.contains('\0') => {
                text.replace('\0', "\u{fffd}").to_sql(sql, out)
            }
            Self::Text(text) => (&**text).to_sql(sql, out),
            Self::Name(text) => text.to_sql(sql, out),
            Self::Bytes(bytes) => (&**bytes).to_sql(sql, out),
        }
    }

    fn accepts(_: &Sql) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(sql: &Sql, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(match *sql {
            Sql::INT4 => Self::Int(i32::from_sql(sql, raw)?.into()),
            Sql::INT8 => Self::Int(i64::from_sql(sql, raw)?),
            Sql::BOOL => Self::Bool(bool::from_sql(sql, raw)?),
            Sql::TIMESTAMPTZ => Self::Time(Stamp(i64::from_sql(sql, raw)?.saturating_add(EPOCH))),
            Sql::TEXT => Self::Text(<&str>::from_sql(sql, raw)?.into()),
            _ => Self::Bytes(raw.into()),
        })
    }

    fn from_sql_null(_: &Sql) -> Result<Self, BoxError> {
        Ok(Self::Null(Type::Text))
    }

    fn accepts(_: &Sql) -> bool {
        true
    }
}

/// Shows nothing, since the driver logs its parameters and one may be a message's text.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Value(..)")
    }
}
