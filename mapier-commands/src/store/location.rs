use std::ffi::OsStr;

use super::{LedgerError, LedgerErrorKind, Memory, Store};

/// What to do when there is no ledger at a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    /// Make one.
    Create,
    /// Fail with [`LedgerErrorKind::Missing`].
    Fail,
}

/// The built-in store for a file's path, a `postgres://` URL or `memory`. It connects when its
/// first transaction begins.
///
/// # Errors
/// Fails if the location is malformed, or needs a feature that is off.
#[cfg_attr(
    not(any(feature = "sqlite", feature = "postgres")),
    expect(unused_variables, reason = "a store in memory is never missing")
)]
pub fn open(
    location: impl AsRef<OsStr>,
    if_missing: IfMissing,
) -> Result<Box<dyn Store>, LedgerError> {
    let location = location.as_ref();
    // No message quotes the location: a mistyped URL still holds its password.
    let invalid = |problem| Err(LedgerError::new(LedgerErrorKind::InvalidLocation, problem));
    let text = location.to_string_lossy();
    let text = text.trim();
    let scheme = text
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    match scheme.as_deref() {
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => {
            Ok(Box::new(super::postgres::Postgres::new(text, if_missing)?))
        }
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => {
            invalid("PostgreSQL needs the `postgres` feature of mapier-commands")
        }
        Some(_) => invalid("its URL has an unknown scheme"),
        None if text.is_empty() => invalid("it is empty"),
        None if text == "memory" || text == ":memory:" => Ok(Box::new(Memory::default())),
        None if is_mistyped_connection(text) => {
            invalid("it looks like a database's address, but is no URL")
        }
        #[cfg(feature = "sqlite")]
        None => Ok(Box::new(super::sqlite::Sqlite::new(
            location.into(),
            if_missing,
        ))),
        #[cfg(not(feature = "sqlite"))]
        None => invalid("a file needs the `sqlite` feature of mapier-commands"),
    }
}

/// Taken for a path, such a text would make an empty ledger with a password in its name.
fn is_mistyped_connection(text: &str) -> bool {
    let has_credentials = text
        .split_once('@')
        .is_some_and(|(before, _)| before.contains(':') && !before.contains(['/', '\\']));
    has_credentials
        || text.contains("password=")
        || [
            "postgres:",
            "postgresql:",
            "postgres//",
            "postgresql//",
            "host=",
            "dbname=",
            "user=",
        ]
        .iter()
        .any(|start| text.starts_with(start))
}
