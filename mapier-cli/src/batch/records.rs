//! Lines to CSV records.
//!
//! `csv_core` never fails: it drops a stray quote, and reads an unclosed one to the end of the file.
//! Either would change a message, so each record is compared with the lines that it came from.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::lines::MAX_ROW_BYTES;
use super::{Cause, Problem};

#[derive(Default)]
pub(super) struct Record {
    /// Its row in a spreadsheet: a cell of several lines is still one row.
    pub(super) number: u64,
    /// The line of the file on which it begins.
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
    /// Whether some separator has no space after it.
    pub(super) has_unspaced_separator: bool,
    raw: String,
}

impl Record {
    /// Checks that each cell was written either without quotes, or wholly in quotes.
    pub(super) fn check_quotes(&self) -> Result<(), Cause> {
        let mut rest = self.raw.as_str();
        for (index, cell) in self.cells.iter().enumerate() {
            let after = if let Some(rest) = quoted(rest) {
                rest.strip_prefix(&format!("\"{}\"", cell.replace('"', "\"\"")))
            } else {
                rest.strip_prefix(cell)
            };
            // Then comes the separator or the line's end, one byte either way.
            rest = after
                .and_then(|after| after.get(1..))
                .ok_or(Cause::PartlyQuoted(index + 1))?;
        }
        Ok(())
    }
}

/// The records of some lines, without the blank ones. They end at the first problem.
pub(super) struct Records<I> {
    lines: Option<I>,
    parser: Reader,
    number: u64,
    line: u64,
}

impl<I: Iterator<Item: AsRef<str>>> Records<I> {
    pub(super) fn new(lines: I, separator: u8) -> Self {
        Self {
            lines: Some(lines),
            parser: ReaderBuilder::new().delimiter(separator).build(),
            number: 0,
            line: 0,
        }
    }

    fn read(&mut self, lines: &mut I) -> Result<Option<Record>, Cause> {
        let mut record = Record::default();
        let mut cell = Vec::new();
        for line in lines {
            let (line, start) = (line.as_ref(), record.raw.len());
            self.line += 1;
            if start == 0 {
                self.number += 1;
                record.line = self.line;
                if line.is_empty() {
                    continue;
                }
            }
            record.raw.extend([line, "\n"]);
            if record.raw.len() > MAX_ROW_BYTES + 1 {
                return Err(Cause::TooLong);
            }
            if self.parse(&mut record, start, &mut cell) {
                record.number = self.number;
                return Ok(Some(record));
            }
        }
        if record.raw.is_empty() {
            Ok(None)
        } else {
            Err(Cause::UnclosedQuote)
        }
    }

    /// Adds the cells of the line at `start`, and tells whether it ends the record. If not, `cell`
    /// holds the beginning of one that goes on in the next line.
    fn parse(&mut self, record: &mut Record, start: usize, cell: &mut Vec<u8>) -> bool {
        let mut rest = &record.raw[start..];
        // No cell is longer than its line, so the parser never runs out of room.
        let mut buffer = vec![0; rest.len()];
        let mut opens_cell = start == 0;
        loop {
            if opens_cell {
                record.has_unspaced_separator |= !record.cells.is_empty() && !rest.starts_with(' ');
                rest = quoted(rest).unwrap_or(rest);
            }
            let (result, read, written) = self.parser.read_field(rest.as_bytes(), &mut buffer);
            cell.extend_from_slice(&buffer[..written]);
            let ReadFieldResult::Field { record_end } = result else {
                return false;
            };
            record
                .cells
                .push(String::from_utf8_lossy(cell).into_owned());
            cell.clear();
            if record_end {
                return true;
            }
            (rest, opens_cell) = (&rest[read..], true);
        }
    }
}

/// The text from its opening quote on. People who type a file put spaces before that quote.
fn quoted(text: &str) -> Option<&str> {
    Some(text.trim_start_matches(' ')).filter(|text| text.starts_with('"'))
}

impl<I: Iterator<Item: AsRef<str>>> Iterator for Records<I> {
    type Item = Result<Record, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut lines = self.lines.take()?;
        match self.read(&mut lines).transpose()? {
            Ok(record) => {
                self.lines = Some(lines);
                Some(Ok(record))
            }
            Err(cause) => Some(Err(cause.in_row(self.number))),
        }
    }
}
