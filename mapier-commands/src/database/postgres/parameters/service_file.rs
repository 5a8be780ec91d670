//! libpq's service file: named sets of parameters, as `[name]` and then lines of `key=value`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Environment, invalid};
use crate::LedgerError;

/// The service's parameters, from the user's file or else the system's.
pub(super) fn read(
    service: &str,
    home: Option<&Path>,
    environment: Environment<'_>,
) -> Result<Vec<(String, String)>, LedgerError> {
    let own = environment("PGSERVICEFILE").map(PathBuf::from);
    let own = own.or_else(|| Some(home?.join(".pg_service.conf")));
    let system = environment("PGSYSCONFDIR").unwrap_or_else(|| "/etc/postgresql-common".to_owned());
    let heading = format!("[{service}]");
    for path in own
        .into_iter()
        .chain([Path::new(&system).join("pg_service.conf")])
    {
        let contents = match std::fs::read_to_string(&path) {
            Ok(contents) => contents,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => return Err(invalid(format_args!("{}: {error}", path.display()))),
        };
        let mut lines = contents.lines().map(str::trim).zip(1..);
        if !lines.any(|(line, _)| line.starts_with(&heading)) {
            continue;
        }
        return lines
            .take_while(|(line, _)| !line.starts_with('['))
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, number)| match line.split_once('=') {
                Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
                None => Err(invalid(format_args!(
                    "line {number} of {} is not `key=value`",
                    path.display()
                ))),
            })
            .collect();
    }
    Err(invalid(format_args!(
        "no service file defines `{service}`; check `service`, PGSERVICE and PGSERVICEFILE"
    )))
}
