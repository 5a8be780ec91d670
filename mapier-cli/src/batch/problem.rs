//! Why a batch file is refused. No message holds the text of a row.

use std::{fmt, io};

use super::json_lines::MAX_FIELDS;
use super::lines::MAX_ROW_BYTES;
use super::{HEADER_SEARCH_LINES, MAX_PROBLEMS, MAX_ROWS};

/// Why a batch file is refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// This line holds a NUL.
    #[error(
        "line {0} holds a NUL byte; remove it or, if the file is UTF-16, add --encoding utf-16le"
    )]
    Nul(u64),
    /// The file is a zip archive, as workbooks are.
    #[error("it is a workbook or another zip archive, not text; save the sheet as \"CSV UTF-8\"")]
    Workbook,
    /// This line is over the size limit.
    #[error("line {0} is longer than {MAX_ROW_BYTES} bytes, the limit for one row")]
    LineTooLong(u64),
    /// The file has more rows than the limit.
    #[error("it has more than {MAX_ROWS} rows; split it")]
    TooManyRows,
    /// The first problems, in the order of the file.
    #[error("{}", list(.0))]
    Rows(Vec<Problem>),
}

fn list(problems: &[Problem]) -> String {
    let mut lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
    if problems.len() > 1 {
        lines.insert(0, "several rows are wrong".to_owned());
    }
    if problems.len() == MAX_PROBLEMS {
        lines.push("the rows after these were not checked".to_owned());
    }
    lines.join("\n")
}

/// What is wrong with one row.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("row {row}: {cause}")]
#[non_exhaustive]
pub struct Problem {
    /// The row's number.
    pub row: u64,
    /// What is wrong.
    pub cause: Cause,
}

/// What can be wrong with a row.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
#[non_exhaustive]
pub enum Cause {
    #[error(
        "no header: none of the first {HEADER_SEARCH_LINES} lines names the columns {wanted}; add one, or give \
         yours with --column, as in --column text=Message{found}"
    )]
    NoHeader { wanted: String, found: FoundNames },
    #[error(
        "the header has no column named {name}; say which holds the {column} with --column \
         {column}=NAME{found}"
    )]
    MissingColumn {
        column: &'static str,
        name: String,
        found: FoundNames,
    },
    #[error(
        "its {column} is missing: it has no field named {name}; add one, or name another with \
         --column {column}=NAME{found}"
    )]
    MissingField {
        column: &'static str,
        name: String,
        found: FoundNames,
    },
    #[error(
        "with it, the file has more field names than --results can keep ({MAX_FIELDS}, or \
         {MAX_ROW_BYTES} bytes); remove the fields that you do not need"
    )]
    TooManyFields,
    #[error("{0} is named twice; remove one, or rename it")]
    RepeatedColumn(String),
    #[error("this looks like a message, but stands above the header; move the header to the top")]
    AboveHeader,
    #[error(
        "it has {found} cells where {expected} were expected; put a text that holds {separator:?} \
         in double quotes"
    )]
    CellCount {
        found: usize,
        expected: usize,
        separator: char,
    },
    #[error(
        "only one of it and row {first} ends in a spare {separator:?}; remove that or, if it \
         belongs to the text, put the text in double quotes"
    )]
    UnevenEnd { first: u64, separator: char },
    #[error("a double quote opens a cell and never closes; close it, or write it twice")]
    UnclosedQuote,
    #[error(
        "cell {0} is only partly in double quotes; put all of it in quotes, and write each quote \
         inside it twice"
    )]
    PartlyQuoted(usize),
    #[error(
        "the double quote that opens cell {cell} on line {opens} closes on line {closes}, and line \
         {line} reads as a row of its own; put a cell that begins with a quote in quotes, and write \
         each quote inside it twice. If these lines are one text, use JSON Lines"
    )]
    StrayQuotes {
        cell: usize,
        opens: u64,
        closes: u64,
        line: u64,
    },
    #[error("it is longer than {MAX_ROW_BYTES} bytes; look for a double quote that is not closed")]
    TooLong,
    #[error("this is a JSON array, not JSON Lines; `jq -c '.[]'` converts it")]
    JsonArray,
    #[error("it is not one whole JSON object (at column {0}); JSON Lines has one on each line")]
    NotJsonObject(usize),
    #[error("its {0} must be a JSON string")]
    NotString(&'static str),
    #[error("its {0} is missing or empty")]
    Missing(&'static str),
    #[error("its {0} is the spreadsheet error {1}; fix the formula")]
    FormulaError(&'static str, &'static str),
    #[error("its {0} is {1}, a number that a spreadsheet has rounded; format the column as text")]
    Rounded(&'static str, String),
    #[error("its {0} holds a line break or another control character, or is over 255 bytes long")]
    NotIdentifier(&'static str),
    #[error(
        "its {0} is not valid UTF-8 (or what --encoding names), or holds the U+FFFD that a wrong \
         encoding leaves behind; name the file's encoding, as in --encoding windows-1252 for \
         Excel's plain CSV, or save it as \"CSV UTF-8\""
    )]
    BadEncoding(&'static str),
    #[error("its {0} holds a NUL (\\u0000); remove it")]
    Nul(&'static str),
    #[error("its {column} holds the invisible character U+{:04X}; remove it", u32::from(*.character))]
    Invisible {
        column: &'static str,
        character: char,
    },
    #[error("its conversation is {0}, not a conversation's id; use the UUID that Mapier gave it")]
    NotConversation(&'static str),
    #[error(
        "its key begins with the ' that a results file adds, and would pass for a new key; remove \
         the ', or keep the results file's verdict columns"
    )]
    EscapedKey,
    #[error("the key {key:?} is used twice, first in row {first}; give each message its own key")]
    RepeatedKey { key: String, first: u64 },
}

impl Cause {
    pub(super) fn in_row(self, row: u64) -> Problem {
        Problem { row, cause: self }
    }
}

/// The column names in a file, for the error about a missing one.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FoundNames(Vec<String>);

impl FoundNames {
    const MAX_NAMES: usize = 50;
    const MAX_CHARS: usize = 60;

    pub(super) fn new<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let names = names.into_iter().map(|name| name.trim());
        let shortened = (names.filter(|name| !name.is_empty()))
            .map(|name| name.chars().take(Self::MAX_CHARS).collect());
        Self(shortened.collect())
    }
}

impl fmt::Display for FoundNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, name) in self.0.iter().take(Self::MAX_NAMES).enumerate() {
            let before = if index == 0 { ". Columns found:" } else { "," };
            write!(f, "{before} {name:?}")?;
        }
        if self.0.len() > Self::MAX_NAMES {
            write!(f, " and {} more", self.0.len() - Self::MAX_NAMES)?;
        }
        if (self.0.iter()).any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            f.write_str(". Some are garbled: name the file's encoding with --encoding")?;
        }
        Ok(())
    }
}
