//! Values on their way into and out of a database.

use std::sync::Arc;
use std::time::Duration;

use crate::stamp::{Stamp, micros};
use crate::{LedgerError, LedgerErrorKind};

#[derive(Clone)]
pub(crate) enum Value {
    /// PostgreSQL needs the type even of a parameter that is null.
    Null(Type),
    Int(i64),
    Bool(bool),
    Time(Stamp),
    Text(Arc<str>),
    /// A text that the program holds, such as a stage's name.
    Name(&'static str),
    Bytes(Arc<[u8]>),
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Int,
    Bool,
    Time,
    Text,
    Bytes,
}

pub(crate) trait ToValue {
    const TYPE: Type;

    fn to_value(&self) -> Value;
}

pub(crate) trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! to_value {
    ($($rust:ty => $type:ident, |$it:ident| $value:expr;)*) => {$(
        impl ToValue for $rust {
            const TYPE: Type = Type::$type;

            fn to_value(&self) -> Value {
                let $it = self;
                $value
            }
        }
    )*};
}

to_value! {
    i64 => Int, |it| Value::Int(*it);
    u32 => Int, |it| Value::Int((*it).into());
    usize => Int, |it| Value::Int(i64::try_from(*it).unwrap_or(i64::MAX));
    Duration => Int, |it| Value::Int(micros(*it));
    bool => Bool, |it| Value::Bool(*it);
    Stamp => Time, |it| Value::Time(*it);
    Arc<str> => Text, |it| Value::Text(Arc::clone(it));
    String => Text, |it| Value::Text(it.as_str().into());
    &'static str => Text, |it| Value::Name(it);
    Arc<[u8]> => Bytes, |it| Value::Bytes(Arc::clone(it));
}

impl<T: ToValue> ToValue for Option<T> {
    const TYPE: Type = T::TYPE;

    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null(T::TYPE), T::to_value)
    }
}

macro_rules! from_value {
    ($($rust:ty { $($pattern:pat => $result:expr),* })*) => {$(
        impl FromValue for $rust {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    $($pattern => $result,)*
                    _ => None,
                }
            }
        }
    )*};
}

// SQLite gives booleans and times as integers.
from_value! {
    i64 { Value::Int(it) => Some(it) }
    u32 { Value::Int(it) => it.try_into().ok() }
    u64 { Value::Int(it) => it.try_into().ok() }
    usize { Value::Int(it) => it.try_into().ok() }
    Duration { Value::Int(it) => it.try_into().ok().map(Duration::from_micros) }
    bool { Value::Bool(it) => Some(it), Value::Int(it) => Some(it != 0) }
    Stamp { Value::Time(it) => Some(it), Value::Int(it) => Some(Stamp(it)) }
    Arc<str> { Value::Text(it) => Some(it) }
    String { Value::Text(it) => Some(it.to_string()) }
    Arc<[u8]> { Value::Bytes(it) => Some(it) }
}

impl FromValue for Value {
    fn from_value(value: Value) -> Option<Self> {
        Some(value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Null(_) => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

/// One row of a result.
pub(crate) struct Row {
    names: Arc<[String]>,
    values: Vec<Value>,
    /// Where the search for a name starts: columns are mostly read in order.
    next: usize,
}

impl Row {
    pub(super) fn new(names: &Arc<[String]>, values: Vec<Value>) -> Self {
        Self {
            names: Arc::clone(names),
            values,
            next: 0,
        }
    }

    /// Fails if the column holds something other than a `T`.
    pub(crate) fn take<T: FromValue>(&mut self, name: &str) -> Result<T, LedgerError> {
        let mut order = (self.next..self.names.len()).chain(0..self.next);
        let index = order.find(|index| self.names[*index] == name);
        self.next = index.map_or(0, |index| index + 1);
        (index.and_then(|index| T::from_value(self.values[index].clone())))
            .ok_or_else(|| unreadable(name))
    }
}

pub(crate) fn unreadable(column: &str) -> LedgerError {
    LedgerError::new(
        LedgerErrorKind::UnreadableRecord,
        format_args!("the column {column} of a row cannot be read"),
    )
}
