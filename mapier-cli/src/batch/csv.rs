//! CSV: finds the header and its separator, and reads the rows beneath.

use super::columns::Column;
use super::records::{Record, Records};
use super::{Cause, Problem, Row};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The rows beneath the header, given all the lines of the file.
pub(super) fn rows(
    mut header: Header,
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

pub(super) struct Header {
    number: u64,
    separator: u8,
    /// The cell of each of [`Column::ALL`].
    places: [usize; 3],
    width: usize,
    /// Whether it was typed with spaces round its names, which then are no part of a text either.
    padded: bool,
    /// The first row's number, and how many cells it has beyond the header's: some programs end
    /// every row in a separator.
    first_row: Option<(u64, usize)>,
}

impl Header {
    /// The first record that, under any separator, names most of the three columns.
    pub(super) fn find(head: &[String]) -> Option<Result<Self, Problem>> {
        let candidates = SEPARATORS.into_iter().flat_map(|separator| {
            let records = Records::new(head.iter(), separator).flatten();
            records.map(move |record| (named_columns(&record), record, separator))
        });
        let best = candidates
            .filter(|(named, ..)| *named > 0)
            .min_by_key(|(named, record, _)| (Column::ALL.len() - named, record.number));
        let (_, record, separator) = best?;
        Some(Self::new(&record, separator).map_err(|cause| cause.in_row(record.number)))
    }

    fn new(record: &Record, separator: u8) -> Result<Self, Cause> {
        let found = Column::pick(record.cells.iter().zip(0..))?;
        let mut places = [0; 3];
        for column in Column::ALL {
            let place = found[column as usize];
            places[column as usize] = place.ok_or(Cause::MissingColumn(column.name()))?;
        }
        Ok(Self {
            number: record.number,
            separator,
            places,
            width: record.cells.len(),
            padded: !record.has_tight_cell,
            first_row: None,
        })
    }

    /// The message in a record; `None` for a title, an empty row or the header.
    fn row(&mut self, record: &Record) -> Result<Option<Row>, Cause> {
        let is_blank = |cell: &String| cell.trim().is_empty();
        let mut cells = self
            .places
            .map(|place| record.cells.get(place).map(String::as_str));
        if record.number < self.number {
            // Sorting a sheet can move the header among its rows, which must not pass for a title.
            let conversation = cells[Column::Conversation as usize].unwrap_or_default();
            return match uuid::Uuid::try_parse(conversation.trim()) {
                Ok(_) => Err(Cause::AboveHeader),
                Err(_) => Ok(None),
            };
        }
        let is_header = cells.map(|cell| Column::named(cell?)) == Column::ALL.map(Some);
        if is_header || record.cells.iter().all(is_blank) {
            return Ok(None);
        }

        record.check_quotes()?;
        // A separator in a bare text would cut the message short.
        let beyond = record.cells.get(self.width..).unwrap_or_default();
        let separator = self.separator.into();
        if !beyond.iter().all(is_blank) {
            return Err(Cause::CellCount {
                found: record.cells.len(),
                expected: self.width,
                separator,
            });
        }
        let (first, excess) = *self.first_row.get_or_insert((record.number, beyond.len()));
        if beyond.len() != excess {
            return Err(Cause::UnevenEnd { first, separator });
        }
        if self.padded {
            cells = cells.map(|cell| cell.map(str::trim));
        }
        Row::new(record.number, cells).map(Some)
    }
}

fn named_columns(record: &Record) -> usize {
    let named: Vec<_> = record
        .cells
        .iter()
        .filter_map(|c| Column::named(c))
        .collect();
    Column::ALL.iter().filter(|c| named.contains(c)).count()
}
