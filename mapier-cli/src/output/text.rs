//! Text for a terminal, with control characters escaped.

use std::fmt::{self, Display};
use std::io::Write;

use anstyle::{AnsiColor, Style};

pub(crate) const NAME: Style = AnsiColor::Cyan.on_default().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
/// For warnings and unknown verdicts.
pub(crate) const DOUBT: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

/// A result that is being written. Every piece is escaped, so none needs to be trusted.
#[derive(Debug)]
pub(crate) struct Text<'a> {
    to: &'a mut Vec<u8>,
    colour: bool,
}

impl<'a> Text<'a> {
    pub(super) fn new(to: &'a mut Vec<u8>, colour: bool) -> Self {
        Self { to, colour }
    }

    pub(crate) fn plain(&mut self, piece: impl Display) -> &mut Self {
        _ = fmt::write(&mut Escaper(self.to), format_args!("{piece}"));
        self
    }

    pub(crate) fn styled(&mut self, style: Style, piece: impl Display) -> &mut Self {
        let style = if self.colour { style } else { Style::new() };
        _ = write!(self.to, "{style}");
        self.plain(piece);
        _ = write!(self.to, "{style:#}");
        self
    }

    /// Text that may have several lines. They are indented, so that none looks like a result of its own.
    pub(crate) fn lines(&mut self, piece: &str) -> &mut Self {
        for (number, line) in piece.split('\n').enumerate() {
            if number > 0 {
                self.newline().plain("  ");
            }
            self.plain(line);
        }
        self
    }

    pub(crate) fn newline(&mut self) -> &mut Self {
        self.to.push(b'\n');
        self
    }
}

/// The text with an escape for each character that would act on a terminal.
pub(super) fn escaped(piece: impl Display) -> String {
    let mut escaped = Vec::new();
    Text::new(&mut escaped, false).plain(piece);
    String::from_utf8_lossy(&escaped).into_owned()
}

/// Control characters, and those that reorder the text around them.
pub(crate) fn acts_on_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

struct Escaper<'a>(&'a mut Vec<u8>);

impl fmt::Write for Escaper<'_> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some((at, found)) = text.char_indices().find(|(_, c)| acts_on_terminal(*c)) {
            _ = write!(self.0, "{}{}", &text[..at], found.escape_default());
            text = &text[at + found.len_utf8()..];
        }
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

#[cfg(test)]
mod tests;
