//! A statement with its parameters and its input rows.

use std::borrow::Cow;

use super::value::Value;

/// Named values, as in `fields! { id: record.id, owner: worker }`.
macro_rules! fields {
    ($($name:ident: $value:expr),* $(,)?) => {
        [$((stringify!($name), $crate::database::ToValue::to_value(&$value))),*]
    };
}
pub(crate) use fields;

/// One SQL statement, written once for both databases.
///
/// - `:name` is a parameter, or a field of the input row.
/// - `{...}` is for PostgreSQL alone.
/// - With input rows, SQLite runs the statement once for each. PostgreSQL runs it once, with the
///   rows as the table `input`, which a write names in braces: `{FROM input}`.
/// - A write with input finds its row by `id IN (:id)`. `+ 0` and `|| ''` keep its other conditions
///   from an index that a planner with stale statistics would scan whole.
///
/// ```sql
/// UPDATE mapier_items SET due_at = :due_at {FROM input} WHERE id IN (:id) AND worker = :worker
/// ```
pub(crate) struct Statement {
    pub(super) sql: Cow<'static, str>,
    pub(super) parameters: Vec<(&'static str, Value)>,
    pub(super) input: Option<Input>,
    pub(super) reports_changes: bool,
    pub(super) needs_sync: bool,
}

#[derive(Default)]
pub(super) struct Input {
    pub(super) names: Vec<&'static str>,
    /// Row after row.
    pub(super) values: Vec<Value>,
}

impl Input {
    /// How many rows it has.
    pub(super) fn len(&self) -> usize {
        self.values.len() / self.names.len().max(1)
    }
}

impl Statement {
    pub(crate) fn new(
        sql: impl Into<Cow<'static, str>>,
        parameters: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        Self {
            sql: sql.into(),
            parameters: parameters.into_iter().collect(),
            input: None,
            reports_changes: false,
            needs_sync: true,
        }
    }

    /// Sets the input rows, which must all have the same fields.
    pub(crate) fn for_each<R: IntoIterator<Item = (&'static str, Value)>>(
        mut self,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let input = self.input.insert(Input::default());
        let mut rows = rows.into_iter();
        (input.names, input.values) = rows.next().into_iter().flatten().unzip();
        input.values.reserve(input.names.len() * rows.size_hint().0);
        for row in rows {
            input.values.extend(row.into_iter().map(|(_, value)| value));
        }
        self
    }

    /// Makes an `UPDATE` give, as `position`, the index of each input row that changed something.
    pub(crate) fn reporting_changes(mut self) -> Self {
        self.reports_changes = true;
        self
    }

    /// Marks a write that a crash of the database may undo without harm. PostgreSQL does not wait for
    /// its disk if a transaction has only such writes.
    pub(crate) fn without_sync(mut self) -> Self {
        self.needs_sync = false;
        self
    }

    pub(super) fn has_work(&self) -> bool {
        (self.input.as_ref()).is_none_or(|input| input.len() > 0)
    }
}
