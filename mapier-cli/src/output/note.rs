//! Standard error: notes, warnings, errors and progress bars.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;

use anstyle::Style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::Text;
use super::text::{BAD, DOUBT, escaped};
use crate::logging;

/// Draws only where standard error is a terminal.
static PROGRESS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(crate) fn info(message: impl Display) {
    if logging::is_json() {
        tracing::info!(target: logging::NOTES, "{message}");
    } else {
        write(Style::new(), "", &message);
    }
}

/// A frequent note. It is shown on a terminal, and elsewhere only with `--verbose`.
pub(crate) fn activity(message: impl Display) {
    if std::io::stderr().is_terminal() {
        info(message);
    } else {
        tracing::debug!("{}", message.to_string().escape_debug());
    }
}

pub(crate) fn warning(message: impl Display) {
    if logging::is_json() {
        tracing::warn!(target: logging::NOTES, "{message}");
    } else {
        write(DOUBT, "warning: ", &message);
    }
}

pub(crate) fn error(message: impl Display) {
    if logging::is_json() {
        tracing::error!(target: logging::NOTES, "{message}");
    } else {
        write(BAD, "error: ", &message);
    }
}

fn write(style: Style, label: &str, message: &dyn Display) {
    let mut line = Vec::new();
    Text::new(&mut line, true)
        .styled(style, label)
        .lines(&message.to_string())
        .newline();
    // A failure to write to standard error cannot be reported anywhere.
    _ = above_progress(|| anstream::stderr().write_all(&line));
}

/// A progress bar that other lines do not garble. It is erased when dropped.
pub(crate) fn progress(total: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{bar:15.cyan/dim} {human_pos}/{human_len}  {wide_msg}")
            .expect("the template is valid");
    PROGRESS.add(ProgressBar::new(total).with_style(style))
}

/// Sets a bar's text, which may quote a server.
pub(crate) fn label(bar: &ProgressBar, message: impl Display) {
    bar.set_message(escaped(message));
}

/// Hides the progress bars while `write` runs.
pub(super) fn above_progress<T>(write: impl FnOnce() -> T) -> T {
    PROGRESS.suspend(write)
}
