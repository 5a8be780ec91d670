//! Lines to CSV records.
//!
//! The parser never fails: it drops a stray quote, and lets an unclosed one swallow the file. Either
//! would change a message, so each record is held against the lines that it came from.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::lines::MAX_ROW_BYTES;
use super::{Cause, Problem};

pub(super) struct Record {
    /// Its row in a spreadsheet: a cell of several lines is still one row.
    pub(super) number: u64,
    pub(super) cells: Vec<String>,
    raw: String,
}

impl Record {
    /// Checks that each cell was written either bare, or wholly in quotes.
    pub(super) fn check_quotes(&self) -> Result<(), Cause> {
        let mut rest = self.raw.as_str();
        for (index, cell) in self.cells.iter().enumerate() {
            let after = if rest.starts_with('"') {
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
}

impl<I: Iterator<Item: AsRef<str>>> Records<I> {
    pub(super) fn new(lines: I, separator: u8) -> Self {
        Self {
            lines: Some(lines),
            parser: ReaderBuilder::new().delimiter(separator).build(),
            number: 0,
        }
    }

    fn read(&mut self, lines: &mut I) -> Result<Option<Record>, Cause> {
        let mut raw = String::new();
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for line in lines {
            let (line, start) = (line.as_ref(), raw.len());
            if start == 0 {
                self.number += 1;
                if line.is_empty() {
                    continue;
                }
            }
            raw.extend([line, "\n"]);
            if raw.len() > MAX_ROW_BYTES + 1 {
                return Err(Cause::TooLong);
            }
            if self.parse(&raw.as_bytes()[start..], &mut bytes, &mut ends) {
                let starts = std::iter::once(&0).chain(&ends);
                let cells = starts
                    .zip(&ends)
                    .map(|(start, end)| String::from_utf8_lossy(&bytes[*start..*end]).into_owned())
                    .collect();
                let number = self.number;
                return Ok(Some(Record { number, cells, raw }));
            }
        }
        if raw.is_empty() {
            Ok(None)
        } else {
            Err(Cause::UnclosedQuote)
        }
    }

    /// Appends one line's cells, and tells whether it ends the record.
    fn parse(&mut self, line: &[u8], bytes: &mut Vec<u8>, ends: &mut Vec<usize>) -> bool {
        // A line holds no more bytes or cells than its length, so the parser never runs out of room.
        let (old_bytes, old_ends) = (bytes.len(), ends.len());
        bytes.resize(old_bytes + line.len(), 0);
        ends.resize(old_ends + line.len(), 0);
        let (result, _, new_bytes, new_ends) =
            self.parser
                .read_record(line, &mut bytes[old_bytes..], &mut ends[old_ends..]);
        bytes.truncate(old_bytes + new_bytes);
        ends.truncate(old_ends + new_ends);
        result == ReadRecordResult::Record
    }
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
