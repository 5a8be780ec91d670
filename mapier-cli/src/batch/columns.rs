//! The three columns: how they are named, and what cannot be meant in them.

use super::Cause;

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

    /// The column with this name, or the API's name for it, in any letter case and spacing.
    pub(super) fn named(name: &str) -> Option<Self> {
        let letters = name
            .chars()
            .filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-' | '"'));
        let letters: String = letters.take(16).collect();
        match letters.to_ascii_lowercase().as_str() {
            "key" | "idempotencykey" => Some(Self::Key),
            "conversation" | "conversationid" => Some(Self::Conversation),
            "text" => Some(Self::Text),
            _ => None,
        }
    }

    /// Picks the three columns' values from named ones, in the order of [`Self::ALL`].
    pub(super) fn pick<T>(
        named: impl IntoIterator<Item = (impl AsRef<str>, T)>,
    ) -> Result<[Option<T>; 3], Cause> {
        let mut picked = [None, None, None];
        for (name, value) in named {
            if let Some(column) = Self::named(name.as_ref())
                && picked[column as usize].replace(value).is_some()
            {
                return Err(Cause::RepeatedColumn(column.name()));
            }
        }
        Ok(picked)
    }

    pub(super) fn check(self, cell: &str) -> Result<(), Cause> {
        let cell = cell.trim();
        if let Some(error) = FORMULA_ERRORS.into_iter().find(|error| *error == cell) {
            return Err(Cause::FormulaError(self.name(), error));
        }
        if self == Self::Text {
            return Ok(());
        }
        if cell.len() > MAX_IDENTIFIER_BYTES || cell.contains(char::is_control) {
            return Err(Cause::NotIdentifier(self.name()));
        }
        // Under a rounded key, a message that was sent under the whole one would be sent again.
        if cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok() {
            return Err(Cause::Rounded(self.name(), cell.to_owned()));
        }
        Ok(())
    }
}
