//! Batch files: CSV as spreadsheets save it, or JSON Lines.
//!
//! ```
//! let file = "Reminders\r\nText;Key;Conversation\r\nSee you at 5;visit-1;c-17\r\n";
//! let mut rows = Vec::new();
//! mapier_cli::batch::read(file.as_bytes(), |row| Ok(rows.push(row)))?;
//! assert_eq!((rows[0].number, rows[0].text.as_str()), (3, "See you at 5"));
//! # Ok::<(), mapier_cli::batch::Error>(())
//! ```

mod columns;
mod csv;
pub(crate) mod formula;
pub(crate) mod identifier;
mod json_lines;
mod lines;
mod problem;
mod records;
mod stray_quotes;
pub(crate) mod verdict_columns;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::iter::once;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use columns::Column;
pub use columns::{ColumnNames, MappingError};
use lines::Lines;
pub use problem::{Cause, Error, FoundNames, Problem};

/// The most rows in one file.
const MAX_ROWS: usize = 5_000_000;
/// The most problems that one error lists.
const MAX_PROBLEMS: usize = 10;
/// How many lines from the top are searched for the header.
const HEADER_SEARCH_LINES: usize = 100;

/// One message to send.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// Its row number as a spreadsheet or an editor shows it, from 1.
    pub number: u64,
    /// Its idempotency key, which no other row has.
    pub key: String,
    /// The conversation to send it to.
    pub conversation: String,
    /// What to say.
    pub text: String,
    /// With [`Options::keep_cells`], its cells under [`Layout::columns`]. Empty ones at the end may
    /// be left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<String>,
}

/// How to read a batch.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// What the file calls its key, conversation and text.
    pub names: ColumnNames,
    /// The encoding of a file without a byte order mark; UTF-8 if none is given.
    pub encoding: Option<&'static Encoding>,
    /// Whether to keep the columns that are not sent, too.
    pub keep_cells: bool,
}

/// The shape of a file that was read.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// How many rows it has.
    pub rows: usize,
    /// With [`Options::keep_cells`]: the header, or the JSON fields in the order of their first use.
    pub columns: Vec<String>,
    /// What separates its cells, if it is CSV.
    pub separator: Option<u8>,
}

/// Reads a whole batch with the default [`Options`], and returns how many rows it has.
///
/// # Errors
/// As for [`read_with`].
pub fn read(file: impl Read, each: impl FnMut(Row) -> io::Result<()>) -> Result<usize, Error> {
    Ok(read_with(file, &Options::default(), each)?.rows)
}

/// Reads a whole batch, and hands each row to `each`.
///
/// A later row may still turn out bad, so act on none before this returns. Memory grows only by a
/// hash of each key.
///
/// # Errors
/// Fails if the file cannot be read or `each` fails, and with the first problems of a file that
/// could be misread.
pub fn read_with(
    file: impl Read,
    options: &Options,
    mut each: impl FnMut(Row) -> io::Result<()>,
) -> Result<Layout, Error> {
    let mut lines = Lines::new(file, options.encoding.unwrap_or(encoding_rs::UTF_8));
    let first_lines: Vec<String> = lines.by_ref().take(HEADER_SEARCH_LINES).collect();

    let mut layout = Layout::default();
    let mut keys = SeenKeys::default();
    let mut problems = Vec::new();
    for row in rows(first_lines, &mut lines, options, &mut layout) {
        match row.and_then(|row| keys.insert_unique(row)) {
            Ok(row) => each(row)?,
            Err(problem) => {
                // These concern the whole file. Every further row would repeat them.
                let is_first = keys.rows.is_empty() && problems.is_empty();
                let is_fatal = match problem.cause {
                    Cause::JsonArray | Cause::MissingField { .. } => is_first,
                    Cause::BadEncoding(_) | Cause::TooManyFields => true,
                    _ => false,
                };
                problems.push(problem);
                if is_fatal || problems.len() == MAX_PROBLEMS {
                    break;
                }
            }
        }
        if keys.rows.len() > MAX_ROWS {
            return Err(Error::TooManyRows);
        }
    }
    // Report a read error first, because a file that was cut short also looks malformed.
    lines.finish()?;
    if !problems.is_empty() {
        return Err(Error::Rows(problems));
    }
    layout.rows = keys.rows.len();
    Ok(layout)
}

/// Detects the format from the first lines, and reads the whole file in that format.
fn rows<'a>(
    first_lines: Vec<String>,
    rest: impl Iterator<Item = String> + 'a,
    options: &'a Options,
    layout: &'a mut Layout,
) -> Box<dyn Iterator<Item = Result<Row, Problem>> + 'a> {
    let is_json = |line: &str| line.starts_with(['{', '[']) && line.contains('"') || line == "{";
    let mut non_empty = first_lines
        .iter()
        .map(|line| line.trim())
        .filter(|l| !l.is_empty());
    let starts_as_json = non_empty.clone().next().is_none_or(is_json);
    let has_json = starts_as_json || non_empty.any(is_json);
    let header = (!starts_as_json).then(|| csv::Header::find(&first_lines, options));
    match header.flatten() {
        Some(Ok(header)) => {
            *layout = header.layout();
            Box::new(csv::rows(header, first_lines.into_iter().chain(rest)))
        }
        Some(Err(problem)) => Box::new(once(Err(problem))),
        None if has_json => {
            let lines = first_lines.into_iter().chain(rest);
            Box::new(json_lines::rows(lines, options, &mut layout.columns))
        }
        None => Box::new(once(Err(csv::no_header(&first_lines, &options.names)))),
    }
}

impl Row {
    /// Checks the cells of one row, in the order of [`Column::ALL`].
    fn new(number: u64, cells: [Option<&str>; 3]) -> Result<Self, Cause> {
        let cell = |column: Column| match cells[column as usize] {
            Some(cell) if !cell.trim().is_empty() => column.check(cell).map(|()| cell),
            _ => Err(Cause::Missing(column.name())),
        };
        Ok(Self {
            number,
            key: cell(Column::Key)?.trim().to_owned(),
            conversation: cell(Column::Conversation)?.trim().to_owned(),
            text: cell(Column::Text)?.to_owned(),
            cells: Vec::new(),
        })
    }
}

/// The keys seen so far, as 128-bit hashes, each with its row.
#[derive(Default)]
struct SeenKeys {
    hasher: RandomState,
    rows: HashMap<[u64; 2], u64>,
}

impl SeenKeys {
    fn insert_unique(&mut self, row: Row) -> Result<Row, Problem> {
        let hash = [0_u8, 1].map(|half| self.hasher.hash_one((half, &row.key)));
        let first = *self.rows.entry(hash).or_insert(row.number);
        if first == row.number {
            Ok(row)
        } else {
            let key = row.key;
            Err(Cause::RepeatedKey { key, first }.in_row(row.number))
        }
    }
}
