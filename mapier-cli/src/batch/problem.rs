//! Why a batch file is refused. No message holds the text of a row.

use std::io;

use super::lines::MAX_ROW_BYTES;
use super::{MAX_HEAD, MAX_PROBLEMS, MAX_ROWS};

/// Why a batch file is refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The bytes of this line are no text in a known encoding.
    #[error(
        "line {0} is not valid UTF-8, or holds the U+FFFD that a wrong encoding leaves behind; save \
         it as \"CSV UTF-8\", or as UTF-16 with a byte order mark"
    )]
    Encoding(u64),
    /// This line holds a NUL.
    #[error(
        "line {0} holds a NUL byte; remove it or, if that is the file's encoding, save it as \"CSV UTF-8\""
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
        "no header: none of the first {MAX_HEAD} lines names the columns key, conversation and text"
    )]
    NoHeader,
    #[error("the header has no column named {0}; it needs key, conversation and text")]
    MissingColumn(&'static str),
    #[error("{0} is named twice; remove one, or rename it")]
    RepeatedColumn(&'static str),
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
    #[error("the key {key:?} is used twice, first in row {first}; give each message its own key")]
    RepeatedKey { key: String, first: u64 },
}

impl Cause {
    pub(super) fn in_row(self, row: u64) -> Problem {
        Problem { row, cause: self }
    }
}
