//! Runs a [`Statement`] on PostgreSQL: once, with each column of its input as an array.

use std::error::Error;
use std::fmt::{self, Write};
use std::sync::Arc;

use bytes::BytesMut;
use tokio_postgres::Client;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type as Sql, to_sql_checked};

use crate::database::statement::Statement;
use crate::database::value::{Row, Type, Value};
use crate::stamp::Stamp;

type BoxError = Box<dyn Error + Send + Sync>;

/// PostgreSQL counts microseconds from the start of 2000.
const EPOCH: i64 = 946_684_800_000_000;
/// The end of the year 9999.
const LATEST: i64 = 253_402_300_799_000_000;

pub(super) async fn run(
    client: &Client,
    statement: &Statement,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let columns: Vec<Vec<&Value>> = statement
        .input
        .iter()
        .flat_map(|input| {
            let width = input.names.len();
            (0..width).map(move |column| input.values.iter().skip(column).step_by(width).collect())
        })
        .collect();
    let scalars = (statement.parameters.iter())
        .map(|(_, value)| (value as &(dyn ToSql + Sync), types(value).0));
    let arrays = (columns.iter()).map(|column| (column as &(dyn ToSql + Sync), types(column[0]).1));
    let parameters: Vec<_> = scalars.chain(arrays).collect();

    let rows = client.query_typed(&render(statement), &parameters).await?;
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

/// The parameters come first, then the input's columns.
fn render(statement: &Statement) -> String {
    let mut sql = String::new();
    let names = statement
        .input
        .as_ref()
        .map_or(&[][..], |input| &input.names);
    if !names.is_empty() {
        let first = statement.parameters.len() + 1;
        let arrays: Vec<_> = (first..first + names.len())
            .map(|number| format!("${number}"))
            .collect();
        _ = write!(
            sql,
            "WITH input AS (SELECT * FROM unnest({}) WITH ORDINALITY AS input(in_{}, in_ordinal)) ",
            arrays.join(", "),
            names.join(", in_"),
        );
    }
    // Both forms leave the planner one way, an index probe for each input row, whatever its statistics.
    let mut text = (statement.sql.replace(['{', '}'], "")).replace("IN (:id)", "= ANY(ARRAY[:id])");
    if !names.is_empty() && text.starts_with("SELECT") {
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
        sql.push_str(" RETURNING input.in_ordinal - 1 AS position");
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
