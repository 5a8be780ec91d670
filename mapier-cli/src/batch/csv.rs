//! CSV: finds the header and its separator, and reads the rows beneath.

use std::cmp::Reverse;

use super::columns::Column;
use super::records::{Record, Records};
use super::{Cause, ColumnNames, Found, Layout, Options, Problem, Row};
use super::{formula, identifier, swallowed, verdict_columns};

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
    /// The cell of each of [`Column::ALL`].
    places: [usize; 3],
    /// Whether it was typed with spaces round its names, which then are no part of a text either.
    padded: bool,
    /// Whether this is a results file, whose cells were escaped against formulas.
    escaped: bool,
    /// The first row's number, and how many cells it has beyond the header's: some programs end
    /// every row in a separator.
    first_row: Option<(u64, usize)>,
}

impl<'a> Header<'a> {
    /// The first record that, under any separator, names most of the three columns.
    pub(super) fn find(head: &[String], options: &'a Options) -> Option<Result<Self, Problem>> {
        let best = candidates(head)
            .map(|(record, separator)| (named_columns(&record, &options.names), record, separator))
            .filter(|(named, ..)| *named > 0)
            .min_by_key(|(named, record, _)| (Column::ALL.len() - named, record.number));
        let (_, record, separator) = best?;
        Some(Self::new(&record, separator, options).map_err(|cause| cause.in_row(record.number)))
    }

    fn new(record: &Record, separator: u8, options: &'a Options) -> Result<Self, Cause> {
        let found = options.names.pick(record.cells.iter().zip(0..))?;
        let mut places = [0; 3];
        for column in Column::ALL {
            let missing = || Cause::MissingColumn {
                column: column.name(),
                name: options.names.of(column).to_owned(),
                found: Found::new(&record.cells),
            };
            places[column as usize] = found[column as usize].ok_or_else(missing)?;
        }
        Ok(Self {
            options,
            columns: record.cells.clone(),
            number: record.number,
            separator,
            places,
            padded: !record.has_tight_cell,
            escaped: verdict_columns::find(&record.cells).is_some(),
            first_row: None,
        })
    }

    pub(super) fn layout(&self) -> Layout {
        Layout {
            rows: 0,
            columns: self.kept(&self.columns),
            separator: Some(self.separator),
        }
    }

    /// The message in a record; `None` for a title, an empty row or the header.
    fn row(&mut self, record: &Record) -> Result<Option<Row>, Cause> {
        let is_blank = |cell: &String| cell.trim().is_empty();
        let cells = self
            .places
            .map(|place| record.cells.get(place).map(String::as_str));
        if record.number < self.number {
            // Sorting a sheet can move the header among its rows, which must not pass for a title.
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
        swallowed::check(record, self.places, self.separator.into())?;
        // A separator in a bare text would cut the message short.
        let beyond = record.cells.get(self.columns.len()..).unwrap_or_default();
        let separator = self.separator.into();
        if !beyond.iter().all(is_blank) {
            return Err(Cause::CellCount {
                found: record.cells.len(),
                expected: self.columns.len(),
                separator,
            });
        }
        let (first, excess) = *self.first_row.get_or_insert((record.number, beyond.len()));
        if beyond.len() != excess {
            return Err(Cause::UnevenEnd { first, separator });
        }
        let mut row = Row::new(record.number, cells.map(|cell| Some(self.value(cell?))))?;
        row.cells = self.kept(&record.cells);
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

    fn kept(&self, cells: &[String]) -> Vec<String> {
        if !self.options.keep_cells {
            return Vec::new();
        }
        let cells = cells.iter().take(self.columns.len());
        cells.map(|cell| self.value(cell).to_owned()).collect()
    }
}

/// The problem of a file that names none of the columns, with the names that it seems to have.
pub(super) fn no_header(head: &[String], names: &ColumnNames) -> Problem {
    let filled = |record: &Record| record.cells.iter().filter(|c| !c.trim().is_empty()).count();
    let likeliest = candidates(head)
        .map(|(record, _)| record)
        .filter(|record| filled(record) >= Column::ALL.len())
        .min_by_key(|record| (record.number, Reverse(filled(record))))
        // That is a message, whose text no error may show.
        .filter(|record| !record.cells.iter().any(|cell| identifier::is_uuid(cell)));
    let [key, conversation, text] = Column::ALL.map(|column| names.of(column));
    let cause = Cause::NoHeader {
        wanted: format!("{key}, {conversation} and {text}"),
        found: Found::new(likeliest.iter().flat_map(|record| &record.cells)),
    };
    cause.in_row(likeliest.map_or(1, |record| record.number))
}

/// The first records under each separator.
fn candidates(head: &[String]) -> impl Iterator<Item = (Record, u8)> {
    SEPARATORS.into_iter().flat_map(|separator| {
        let records = Records::new(head.iter(), separator).flatten();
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
