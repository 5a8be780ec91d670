//! The text that says where a ledger is.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::{LedgerError, LedgerErrorKind};

/// Where a ledger is. It has no `Debug`, because a URL may hold a password.
pub(crate) enum Location {
    Memory,
    File(PathBuf),
    Postgres(String),
}

/// What to do when there is no ledger at a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfMissing {
    /// Make one.
    Create,
    /// Fail with [`LedgerErrorKind::Missing`].
    Fail,
}

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

impl Location {
    /// Reads a file's path, a `postgres://` URL or `memory`.
    ///
    /// Nearly any text is a valid path, and a new ledger would send everything again. So a path that
    /// looks like a mistake is refused, unless that file exists. No error quotes the text: a mistyped
    /// URL still holds its password.
    pub(crate) fn parse(location: &OsStr) -> Result<Self, LedgerError> {
        let invalid = |problem| Err(LedgerError::new(LedgerErrorKind::InvalidLocation, problem));
        let written = location.to_string_lossy();
        let text = written.trim();
        let lowercase = text.to_ascii_lowercase();
        let starts_with = |starts: &[&str]| starts.iter().any(|start| lowercase.starts_with(start));
        if text.is_empty() {
            return invalid("it is empty");
        }
        if text == "memory" || text == ":memory:" {
            return Ok(Self::Memory);
        }
        if starts_with(&["postgres://", "postgresql://"]) {
            return match location.to_str() {
                Some(_) => Ok(Self::Postgres(text.to_owned())),
                None => invalid("its URL is not UTF-8"),
            };
        }
        let is_url = text.contains("://");
        let is_address = is_mistyped_address(&lowercase);
        let path = Path::new(location);
        if !is_url && !is_address && path.is_file() {
            return Ok(Self::File(path.into()));
        }
        if text.starts_with(QUOTES) || text.ends_with(QUOTES) {
            invalid("it starts or ends with a quote, which no shell removed; leave the quotes out")
        } else if starts_with(&["sqlite:", "sqlite3:", "sqlite+", "file:", "jdbc:sqlite:"]) {
            invalid("a SQLite file is named by its path alone, with no `sqlite:` or `file:`")
        } else if is_url {
            invalid("its URL has an unknown scheme")
        } else if is_address {
            invalid("it looks like a database's address, but is no URL")
        } else if let Some(problem) = mistake_in_path(&written) {
            invalid(problem)
        } else {
            Ok(Self::File(path.into()))
        }
    }
}

/// Taken for a path, such a text would make an empty ledger, perhaps with a password in its name.
fn is_mistyped_address(text: &str) -> bool {
    let first = text.split(['/', '\\']).next().unwrap_or_default();
    let has_credentials = first
        .split_once('@')
        .is_some_and(|(before, _)| before.contains(':'));
    let has_port = first
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.len() >= 4 && port.parse::<u16>().is_ok());
    let starts = [
        "postgres:",
        "postgresql:",
        "postgres//",
        "postgresql//",
        "host=",
        "dbname=",
        "user=",
    ];
    has_credentials
        || has_port
        || text.contains("password=")
        || starts.iter().any(|start| text.starts_with(start))
}

fn mistake_in_path(path: &str) -> Option<&'static str> {
    // The names of directories that exist are no mistake, however odd.
    let existing = Path::new(path)
        .ancestors()
        .find(|directory| directory.is_absolute() && directory.is_dir());
    let new = existing
        .and_then(|directory| path.strip_prefix(directory.to_str()?))
        .unwrap_or(path);
    let names = || new.split(std::path::is_separator);
    let word = path.trim_matches(':').to_ascii_lowercase();
    Some(if new.contains(is_invisible) {
        "it holds a line break or an invisible character; remove it"
    } else if has_comment(new) {
        "it ends with a comment; put that on a line of its own"
    } else if names().any(|name| name.trim() != name) {
        "a name in it starts or ends with a space; remove the space"
    } else if path.starts_with('~') || names().any(|name| name == "~") {
        "it has a `~`, which no shell expanded; write the full path"
    } else if names().any(has_variable) {
        "it has a variable, which nothing expanded; write the full path"
    } else if names().any(|name| name.starts_with(QUOTES) || name.ends_with(QUOTES)) {
        "a name in it has quotes, which no shell removed; leave the quotes out"
    } else if path.starts_with('-') || is_assignment(path) {
        "it looks like an option or a `NAME=value` setting; write the path alone"
    } else if new
        .split_once('?')
        .is_some_and(|(_, query)| query.contains('='))
    {
        "a file's path takes no `?` parameters; remove them"
    } else if word == "memory" {
        "for a ledger in memory, write `memory` in lower case"
    } else if ["undefined", "null", "none", "nil", "true", "false"].contains(&word.as_str()) {
        "it is what a program prints for a setting that has no path in it"
    } else if cfg!(unix) && path.get(1..3) == Some(":\\") {
        "it is a Windows path"
    } else if path.ends_with(std::path::is_separator) {
        "it names a directory; add the file's name"
    } else if path.ends_with("-wal") || path.ends_with("-shm") {
        "SQLite keeps `-wal` and `-shm` files beside a database; name the database itself"
    } else {
        return None;
    })
}

/// Controls, and the zero-width and direction marks that come with pasted text.
fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'
                ..='\u{202e}' | '\u{2060}' | '\u{feff}'
        )
}

/// `sent.db #note` or `sent # note`, but not `Order #5/sent.db`.
fn has_comment(path: &str) -> bool {
    path.split_once(" #").is_some_and(|(before, after)| {
        after.starts_with(' ') || Path::new(before).extension().is_some()
    })
}

/// `$NAME`, `${NAME}`, `$(command)`, `{{name}}`, `%NAME%`, or systemd's `%h`.
fn has_variable(name: &str) -> bool {
    let starts_name = |next: char| next.is_ascii_alphabetic() || next == '_';
    let after = |sign| name.split(sign).skip(1);
    after('$').any(|rest| rest.starts_with(starts_name) || rest.starts_with(['{', '(']))
        || name.contains("{{")
        || (name.starts_with('%') && after('%').any(|rest| rest.starts_with(starts_name)))
}

/// `MAPIER_LEDGER=sent.db`, `=sent.db` or `Data Source=sent.db`.
fn is_assignment(path: &str) -> bool {
    path.split_once('=')
        .is_some_and(|(name, _)| !name.contains(std::path::is_separator))
}
