//! A file's lines as text, each of bounded length.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::Error;

pub(super) const MAX_ROW_BYTES: usize = 1 << 20;

/// Lines without their ends, which are LF, CRLF or CR. A byte that the encoding lacks becomes
/// U+FFFD. An error ends the iterator, and [`finish`](Self::finish) returns it.
pub(super) struct Lines<R> {
    text: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    number: u64,
    after_cr: bool,
    failure: Option<Error>,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(file: R, encoding: &'static Encoding) -> Self {
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding))
            .bom_override(true)
            .build(file);
        Self {
            text: BufReader::new(text),
            number: 0,
            after_cr: false,
            failure: None,
        }
    }

    pub(super) fn finish(self) -> Result<(), Error> {
        self.failure.map_or(Ok(()), Err)
    }

    fn read_line(&mut self) -> Result<Option<String>, Error> {
        self.number += 1;
        if std::mem::take(&mut self.after_cr) && self.text.fill_buf()?.starts_with(b"\n") {
            self.text.consume(1);
        }
        let mut line = Vec::new();
        loop {
            let bytes = self.text.fill_buf()?;
            if bytes.is_empty() && line.is_empty() {
                return Ok(None);
            }
            let end = bytes.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let is_whole = end.is_some() || bytes.is_empty();
            let consumed = end.map_or(bytes.len(), |end| end + 1);
            line.extend_from_slice(&bytes[..end.unwrap_or(consumed)]);
            self.after_cr = end.is_some_and(|end| bytes[end] == b'\r');
            self.text.consume(consumed);
            if line.len() > MAX_ROW_BYTES {
                return Err(Error::LineTooLong(self.number));
            }
            if is_whole {
                return self.checked(&String::from_utf8_lossy(&line)).map(Some);
            }
        }
    }

    fn checked(&self, line: &str) -> Result<String, Error> {
        if self.number == 1 && line.starts_with("PK\x03\x04") {
            return Err(Error::Workbook);
        }
        // UTF-16 without a byte order mark has NUL bytes when it is read as UTF-8.
        if line.contains('\0') {
            return Err(Error::Nul(self.number));
        }
        // Concatenated files have a byte order mark at the start of each part.
        Ok(line.trim_start_matches('\u{feff}').to_owned())
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        if self.failure.is_some() {
            return None;
        }
        self.read_line().unwrap_or_else(|failure| {
            self.failure = Some(failure);
            None
        })
    }
}
