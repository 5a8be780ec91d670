//! CSV: finds the header and its separator, and reads the rows beneath.

use std::cmp::Reverse;

use super::columns::Column;
use super::records::{Record, Records};
use super::{Cause, ColumnNames, FoundNames, Layout, Options, Problem, Row};
use super::{formula, identifier, stray_quotes, verdict_columns};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The rows beneath the header, given all the lines of the file.
pub(super) fn rows(
    mut header: Header<'_>,
    lines: impl Iterator<Item = String>,
) -> impl Iterator<Item = Result<Row, Problem>> {
    Records::new(lines, header.separator).filter_map(move |record| {
        let row = record.and_then(|record| {
            let row = header.row(&record);
            row.map_err(|cause| cause.in_row(record.number))
        });
        row.transpose()
    })
}

pub(super) struct Header<'a> {
    options: &'a Options,
    columns: Vec<String>,
    number: u64,
    separator: u8,
    /// The index of the cell for each of [`Column::ALL`].
    indexes: [usize; 3],
    /// Whether each separator in it is followed by a space. Then the cells of all rows are trimmed.
    padded: bool,
    /// Whether this is a results file, whose cells were escaped against formulas.
    escaped: bool,
    /// The first row's number, and how many cells it has beyond the header's: some programs end
    /// every row in a separator.
    first_row: Option<(u64, usize)>,
}

impl<'a> Header<'a> {
    /// Tries each separator, and takes the first record that names the most of the three columns.
    pub(super) fn find(
        first_lines: &[String],
        options: &'a Options,
    ) -> Option<Result<Self, Problem>> {
        let best = candidates(first_lines)
            .map(|(record, separator)| (named_columns(&record, &options.names), record, separator))
            .filter(|(named, ..)| *named > 0)
            .min_by_key(|(named, record, _)| (Column::ALL.len() - named, record.number));
        let (_, record, separator) = best?;
        Some(Self::new(&record, separator, options).map_err(|cause| cause.in_row(record.number)))
    }

    fn new(record: &Record, separator: u8, options: &'a Options) -> Result<Self, Cause> {
        let found = options.names.pick(record.cells.iter().zip(0..))?;
        let mut indexes = [0; 3];
        for column in Column::ALL {
            let missing = || Cause::MissingColumn {
                column: column.name(),
                name: options.names.name_of(column).to_owned(),
                found: FoundNames::new(&record.cells),
            };
            indexes[column as usize] = found[column as usize].ok_or_else(missing)?;
        }
        Ok(Self {
            options,
            columns: record.cells.clone(),
            number: record.number,
            separator,
            indexes,
            padded: !record.has_unspaced_separator,
            escaped: verdict_columns::find(&record.cells).is_some(),
            first_row: None,
        })
    }

    pub(super) fn layout(&self) -> Layout {
        Layout {
            rows: 0,
            columns: self.cells_to_keep(&self.columns),
            separator: Some(self.separator),
        }
    }

    /// The message in a record; `None` for a title, an empty row or the header.
    fn row(&mut self, record: &Record) -> Result<Option<Row>, Cause> {
        let is_blank = |cell: &String| cell.trim().is_empty();
        let cells = self
            .indexes
            .map(|index| record.cells.get(index).map(String::as_str));
        if record.number < self.number {
            // Sorting a sheet can move the header among its rows, and a row above it is no title.
            let conversation = cells[Column::Conversation as usize].unwrap_or_default();
            if identifier::is_uuid(conversation) {
                return Err(Cause::AboveHeader);
            }
            return Ok(None);
        }
        let named = cells.iter().map(|cell| self.options.names.column((*cell)?));
        let is_header = named.eq(Column::ALL.map(Some));
        if is_header || record.cells.iter().all(is_blank) {
            return Ok(None);
        }

        record.check_quotes()?;
        stray_quotes::check(record, self.indexes, self.separator.into())?;
        // Extra cells come from a separator in an unquoted text, which would cut the message short.
        let extra_cells = record.cells.get(self.columns.len()..).unwrap_or_default();
        let separator = self.separator.into();
        if !extra_cells.iter().all(is_blank) {
            return Err(Cause::CellCount {
                found: record.cells.len(),
                expected: self.columns.len(),
                separator,
            });
        }
        let (first, excess) = *self
            .first_row
            .get_or_insert((record.number, extra_cells.len()));
        if extra_cells.len() != excess {
            return Err(Cause::UnevenEnd { first, separator });
        }
        let mut row = Row::new(record.number, cells.map(|cell| Some(self.value(cell?))))?;
        row.cells = self.cells_to_keep(&record.cells);
        Ok(Some(row))
    }

    fn value<'c>(&self, cell: &'c str) -> &'c str {
        let cell = if self.padded { cell.trim() } else { cell };
        if self.escaped {
            formula::unescape(cell)
        } else {
            cell
        }
    }

    fn cells_to_keep(&self, cells: &[String]) -> Vec<String> {
        if !self.options.keep_cells {
            return Vec::new();
        }
        let cells = cells.iter().take(self.columns.len());
        cells.map(|cell| self.value(cell).to_owned()).collect()
    }
}

/// The problem of a file that names none of the columns, with the names that it seems to have.
pub(super) fn no_header(first_lines: &[String], names: &ColumnNames) -> Problem {
    let non_empty = |record: &Record| record.cells.iter().filter(|c| !c.trim().is_empty()).count();
    let likely_header = candidates(first_lines)
        .map(|(record, _)| record)
        .filter(|record| non_empty(record) >= Column::ALL.len())
        .min_by_key(|record| (record.number, Reverse(non_empty(record))))
        // A record with an id is a message and no header, and errors must not show its text.
        .filter(|record| !record.cells.iter().any(|cell| identifier::is_uuid(cell)));
    let [key, conversation, text] = Column::ALL.map(|column| names.name_of(column));
    let cause = Cause::NoHeader {
        wanted: format!("{key}, {conversation} and {text}"),
        found: FoundNames::new(likely_header.iter().flat_map(|record| &record.cells)),
    };
    cause.in_row(likely_header.map_or(1, |record| record.number))
}

/// The records of the first lines, parsed once with each separator.
fn candidates(first_lines: &[String]) -> impl Iterator<Item = (Record, u8)> {
    SEPARATORS.into_iter().flat_map(|separator| {
        let records = Records::new(first_lines.iter(), separator).flatten();
        records.map(move |record| (record, separator))
    })
}

fn named_columns(record: &Record, names: &ColumnNames) -> usize {
    let found: Vec<_> = record
        .cells
        .iter()
        .filter_map(|c| names.column(c))
        .collect();
    Column::ALL.iter().filter(|c| found.contains(c)).count()
}
