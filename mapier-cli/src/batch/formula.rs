//! Keeps a spreadsheet from running a cell as a formula, in a way that can be undone.

/// The full-width signs start a formula in East Asian editions of Excel.
const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// What to write before `cell`: an apostrophe, or nothing.
pub(crate) fn escape_for(cell: &str) -> &'static str {
    // A cell that already looks escaped is escaped again, so that `unescape` restores it.
    let cell = cell.trim_start_matches('\'');
    let is_formula = cell.starts_with(['\t', '\r', '\n']) || cell.trim_start().starts_with(SIGNS);
    if is_formula { "'" } else { "" }
}

/// The cell as it was before it was escaped.
pub(super) fn unescape(cell: &str) -> &str {
    (cell.strip_prefix('\''))
        .filter(|rest| !escape_for(rest).is_empty())
        .unwrap_or(cell)
}
