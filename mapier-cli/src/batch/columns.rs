//! The three columns: their names, and the values that are refused in them.

use super::{Cause, formula, identifier};

const MAX_IDENTIFIER_BYTES: usize = 255;
const FORMULA_ERRORS: [&str; 9] = [
    "#DIV/0!", "#ERROR!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Key,
    Conversation,
    Text,
}

impl Column {
    pub(super) const ALL: [Self; 3] = [Self::Key, Self::Conversation, Self::Text];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Conversation => "conversation",
            Self::Text => "text",
        }
    }

    /// The column with this name, or the API's name for it.
    fn named(name: &str) -> Option<Self> {
        let known = [
            ("key", Self::Key),
            ("idempotencykey", Self::Key),
            ("conversation", Self::Conversation),
            ("conversationid", Self::Conversation),
            ("text", Self::Text),
        ];
        (known.into_iter())
            .find_map(|(known, column)| normalize(name).eq(known.chars()).then_some(column))
    }

    pub(super) fn check(self, cell: &str) -> Result<(), Cause> {
        let cell = cell.trim();
        if let Some(error) = FORMULA_ERRORS.into_iter().find(|error| *error == cell) {
            return Err(Cause::FormulaError(self.name(), error));
        }
        // The decoder replaces each invalid byte with this character.
        if cell.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Cause::BadEncoding(self.name()));
        }
        // `Lines` refuses a raw NUL, so this one came from a JSON escape.
        if cell.contains('\0') {
            return Err(Cause::Nul(self.name()));
        }
        if self == Self::Text {
            return Ok(());
        }
        if cell.len() > MAX_IDENTIFIER_BYTES || cell.contains(char::is_control) {
            return Err(Cause::NotIdentifier(self.name()));
        }
        // A key that a spreadsheet has rounded is a new key, so its message would be sent again.
        if cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok() {
            return Err(Cause::Rounded(self.name(), cell.to_owned()));
        }
        if self == Self::Conversation
            && let Some(kind) = identifier::mistaken_for_conversation(cell)
        {
            return Err(Cause::NotConversation(kind));
        }
        if let Some(character) = cell.chars().find(|c| identifier::is_invisible(*c)) {
            let column = self.name();
            return Err(Cause::Invisible { column, character });
        }
        if self == Self::Key && formula::unescape(cell) != cell {
            return Err(Cause::EscapedKey);
        }
        Ok(())
    }
}

/// What a file calls the three columns. An unmapped column has its default name.
#[derive(Debug, Clone, Default)]
pub struct ColumnNames([Option<String>; 3]);

/// Why [`ColumnNames::set`] refuses a mapping.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
#[non_exhaustive]
pub enum MappingError {
    #[error("write key=NAME, conversation=NAME or text=NAME, where NAME is a column of the file")]
    Malformed,
    #[error("the {0} was given a column already; remove one of the two")]
    Repeated(&'static str),
    #[error("that column holds the {0} already; each of the three needs its own")]
    Taken(&'static str),
}

impl ColumnNames {
    /// Takes a mapping such as `text=Message`.
    ///
    /// # Errors
    /// Fails if it is malformed, or either side was used before.
    pub fn set(&mut self, mapping: &str) -> Result<(), MappingError> {
        let (column, name) = (mapping.split_once('='))
            .and_then(|(column, name)| Some((Column::named(column)?, name.trim())))
            .filter(|(_, name)| normalize(name).next().is_some())
            .ok_or(MappingError::Malformed)?;
        if self.0[column as usize].is_some() {
            return Err(MappingError::Repeated(column.name()));
        }
        if let Some(other) = self.mapped(name) {
            return Err(MappingError::Taken(other.name()));
        }
        self.0[column as usize] = Some(name.to_owned());
        Ok(())
    }

    /// The name to look for in the file's header.
    pub(super) fn name_of(&self, column: Column) -> &str {
        self.0[column as usize].as_deref().unwrap_or(column.name())
    }

    /// The column that a file's name stands for.
    pub(super) fn column(&self, name: &str) -> Option<Column> {
        let unmapped = || Column::named(name).filter(|column| self.0[*column as usize].is_none());
        self.mapped(name).or_else(unmapped)
    }

    fn mapped(&self, name: &str) -> Option<Column> {
        Column::ALL.into_iter().find(|column| {
            (self.0[*column as usize].as_ref()).is_some_and(|given| is_same_name(given, name))
        })
    }

    /// Picks the three columns' values from named ones, in the order of [`Column::ALL`].
    pub(super) fn pick<T>(
        &self,
        named: impl IntoIterator<Item = (impl AsRef<str>, T)>,
    ) -> Result<[Option<T>; 3], Cause> {
        let mut picked = [None, None, None];
        for (name, value) in named {
            if let Some(column) = self.column(name.as_ref())
                && picked[column as usize].replace(value).is_some()
            {
                return Err(Cause::RepeatedColumn(self.name_of(column).to_owned()));
            }
        }
        Ok(picked)
    }
}

/// Whether two names differ only in letter case and spacing.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    normalize(one).eq(normalize(other))
}

fn normalize(name: &str) -> impl Iterator<Item = char> {
    let is_spacing = |c| matches!(c, ' ' | '_' | '-' | '"' | '\'') || identifier::is_invisible(c);
    (name.chars().filter(move |c| !is_spacing(*c))).flat_map(char::to_lowercase)
}
