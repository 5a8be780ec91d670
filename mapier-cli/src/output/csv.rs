//! CSV for a spreadsheet, in which no cell can become a formula.

use std::io::{self, Write};

use crate::batch::formula;

/// Without it, Excel reads the file in the system's legacy encoding.
pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Every cell is quoted, so that no separator or line break in one can start another.
pub(crate) fn write_record(
    to: &mut impl Write,
    separator: &str,
    cells: impl IntoIterator<Item = impl AsRef<str>>,
) -> io::Result<()> {
    for (place, cell) in cells.into_iter().enumerate() {
        let (before, cell) = (if place == 0 { "" } else { separator }, cell.as_ref());
        let escape = formula::escape_for(cell);
        write!(to, "{before}\"{escape}{}\"", cell.replace('"', "\"\""))?;
    }
    to.write_all(b"\r\n")
}
